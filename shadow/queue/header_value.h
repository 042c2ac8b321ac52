/*
 * header_value: reads the values of control headers, as producers in any language spell them.
 *
 * A value is read only when it has one sensible meaning. A time without a zone has not, nor has a
 * number so small that it is more likely a duration. Spaces and quotes around a value are ignored.
 */
#pragma once

#include "base/slice.h"

#define CONTROL_HEADERS_TIME_MAX INT64_C(253402300799999) /* the end of the year 9999 */

/* Reads Unix seconds, milliseconds, microseconds or nanoseconds, told apart by their size; or an
 * ISO 8601, HTTP, JavaScript or Java date with its offset from UTC. It rounds a finer time up. */
MUST_USE bool header_value_time(struct slice text, int64_t *unix_ms);

/* Whether the value is a bare number, and not a date. */
bool header_value_is_number(struct slice text);

/* Reads a whole number from 0 to `most`. */
MUST_USE bool header_value_integer(struct slice text, uint64_t most, uint64_t *value);
