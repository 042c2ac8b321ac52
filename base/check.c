#include "base/check.h"

#include <stdio.h>
#include <stdlib.h>

void check_fail(const char *condition, const char *file, int line)
{
    (void)fprintf(stderr, "holdfast: %s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}
