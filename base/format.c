#include "base/format.h"

#include <stdio.h>

char *arena_vformat(struct arena *a, const char *format, va_list arguments)
{
    char *text = NULL;
    CHECK(vasprintf(&text, format, arguments) >= 0);
    char *copy = arena_string(a, slice_of(text));
    free(text);
    return copy;
}

char *arena_format(struct arena *a, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(a, format, arguments);
    va_end(arguments);
    return text;
}

struct failure failure_of(const char *format, va_list arguments)
{
    struct failure failure;
    (void)vsnprintf(failure.cause, sizeof failure.cause, format, arguments);
    return failure;
}
