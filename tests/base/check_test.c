#include "base/check.h"

#include "tests/support/aborts.h"
#include "tests/support/unit.h"

static void break_an_invariant(void)
{
    volatile int owed = -1;
    CHECK(owed >= 0);
}

static void a_broken_invariant_aborts_and_says_which(void **state)
{
    (void)state;
    assert_aborts(break_an_invariant, "broken invariant: owed >= 0");
    assert_aborts(break_an_invariant, "check_test.c:");
}

static void a_condition_is_evaluated_once(void **state)
{
    (void)state;
    int calls = 0;
    CHECK(++calls > 0);
    assert_int_equal(calls, 1);
}

static void a_member_leads_back_to_its_container(void **state)
{
    (void)state;
    struct pair {
        char first;
        long second;
    } pair;
    assert_ptr_equal(CONTAINER_OF(&pair.second, struct pair, second), &pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broken_invariant_aborts_and_says_which),
        cmocka_unit_test(a_condition_is_evaluated_once),
        cmocka_unit_test(a_member_leads_back_to_its_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
