/*
 * check: assertions that stay in release builds, and a few compiler helpers.
 *
 * CHECK is for our own invariants. A peer's bytes are never asserted on.
 */
#pragma once

#include <stddef.h>

#define CHECK(condition) ((condition) ? (void)0 : check_fail(#condition, __FILE__, __LINE__))

#define MUST_USE __attribute__((warn_unused_result))
/* For a loop over every record: what it calls is compiled into it, less the parts that it ignores.
 */
#define INLINES_ALL __attribute__((flatten))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

_Noreturn void check_fail(const char *condition, const char *file, int line);
