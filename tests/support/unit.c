#include "tests/support/unit.h"

#include <string.h>

void assert_slice_is(struct slice actual, const char *expected)
{
    if (!slice_is(actual, expected)) {
        fail_msg("\"%.*s\" is not \"%s\"", SLICE_ARGS(actual), expected);
    }
}

void assert_slices_equal(struct slice actual, struct slice expected)
{
    assert_int_equal(actual.size, expected.size);
    assert_memory_equal(actual.data, expected.data, actual.size);
}

void assert_contains(const char *text, const char *part)
{
    if (text == NULL || strstr(text, part) == NULL) {
        fail_msg("\"%s\" lacks \"%s\"", text != NULL ? text : "(null)", part);
    }
}
