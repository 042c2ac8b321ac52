/* units: durations and sizes, as people write them. */
#pragma once

#include <stdint.h>

#include "base/failure.h"

enum {
    UNITS_TEXT_SIZE = 48
};

/* Reads "30s", "1.5h" or "1h30m", in ms, s, m, h, d and w. Only zero needs no unit. */
MUST_USE bool units_parse_duration(const char *text, uint64_t *ms, struct failure *failure);

/* Reads "4096", "10MiB" or "1.5GB". KiB, MiB, GiB and TiB count in 1,024s; kB to TB in 1,000s. */
MUST_USE bool units_parse_size(const char *text, uint64_t *bytes, struct failure *failure);

/* Exact, in the largest unit that fits, and in a form that the parsers read. They return `text`. */
const char *units_format_duration(uint64_t ms, char text[UNITS_TEXT_SIZE]);
const char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE]);

/* Rounded down to its two largest units, such as "3d4h" or "12s", for ages. */
const char *units_format_age(uint64_t ms, char text[UNITS_TEXT_SIZE]);

/* "100/s", "600/m" or "10/h"; a bare number is for a second. */
MUST_USE bool units_parse_rate(const char *text, uint64_t *count, uint64_t *period_ms,
                               struct failure *failure);
const char *units_format_rate(uint64_t count, uint64_t period_ms, char text[UNITS_TEXT_SIZE]);
