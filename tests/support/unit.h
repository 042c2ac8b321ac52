/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/slice.h"

void assert_slice_is(struct slice actual, const char *expected);
void assert_slices_equal(struct slice actual, struct slice expected);
void assert_contains(const char *text, const char *part);
