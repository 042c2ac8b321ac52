/* format: printf into an arena, and into a failure from another function's arguments. */
#pragma once

#include <stdarg.h>

#include "base/arena.h"
#include "base/failure.h"

MEM_RESULT PRINTF_LIKE(2) char *arena_format(struct arena *a, const char *format, ...);
MEM_RESULT __attribute__((format(printf, 2, 0))) char *
arena_vformat(struct arena *a, const char *format, va_list arguments);

__attribute__((format(printf, 1, 0))) struct failure failure_of(const char *format,
                                                                va_list arguments);
