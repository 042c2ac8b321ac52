#include "base/failure.h"

#include <stdarg.h>
#include <stdio.h>

bool failure_set(struct failure *f, const char *format, ...)
{
    struct failure next; /* an argument may point into `f` */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(next.cause, sizeof next.cause, format, arguments);
    va_end(arguments);
    *f = next;
    return false;
}

bool failure_wrap(struct failure *f, const char *format, ...)
{
    struct failure context;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context.cause, sizeof context.cause, format, arguments);
    va_end(arguments);
    return failure_set(f, "%s: %s", context.cause, f->cause);
}
