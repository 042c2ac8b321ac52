/*
 * failure: why something did not work, in words for an operator.
 *
 * A function that can fail returns false or NULL and fills in the caller's failure. Whoever
 * decides what to do about it logs it, once.
 */
#pragma once

#include <stdbool.h>

#include "base/check.h"

struct failure {
    char cause[512];
};

/* Both return false, for `return failure_set(...)`. */
PRINTF_LIKE(2) bool failure_set(struct failure *f, const char *format, ...);

/* Puts "<context>: " before the cause that is already there. */
PRINTF_LIKE(2) bool failure_wrap(struct failure *f, const char *format, ...);
