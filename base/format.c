#include "base/format.h"

#include <stdio.h>

char *arena_format(struct arena *a, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    CHECK(size >= 0);
    char *copy = arena_string(a, slice_of(text));
    free(text);
    return copy;
}

struct failure failure_of(const char *format, va_list arguments)
{
    struct failure failure;
    (void)vsnprintf(failure.cause, sizeof failure.cause, format, arguments);
    return failure;
}
