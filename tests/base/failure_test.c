#include "base/failure.h"

#include "tests/support/unit.h"

static void context_goes_before_the_cause(void **state)
{
    (void)state;
    struct failure f;
    assert_false(failure_set(&f, "port %d is 100%% busy", 9092));
    assert_false(failure_wrap(&f, "broker %d", 1));
    assert_string_equal(f.cause, "broker 1: port 9092 is 100% busy");
}

static void a_cause_may_quote_itself(void **state)
{
    (void)state;
    struct failure f;
    failure_set(&f, "full");
    failure_set(&f, "the disk is %s, still %s", f.cause, f.cause);
    assert_string_equal(f.cause, "the disk is full, still full");
}

static void a_long_cause_is_cut(void **state)
{
    (void)state;
    struct failure f;
    failure_set(&f, "%2000s", "x");
    failure_wrap(&f, "reading");
    assert_int_equal(strlen(f.cause), sizeof f.cause - 1);
    assert_true(slice_starts_with(slice_of(f.cause), slice_of("reading: ")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_before_the_cause),
        cmocka_unit_test(a_cause_may_quote_itself),
        cmocka_unit_test(a_long_cause_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
