#include "base/net/iobuf.h"
#include "tests/support/unit.h"

enum {
    EIGHTH = 100 * 1000
};

static int set_up(void **state)
{
    *state = metrics_new();
    return 0;
}

static int tear_down(void **state)
{
    metrics_free(*state);
    return 0;
}

static void large_requests_wait_first_and_answers_last(void **state)
{
    struct budget budget;
    budget_init(&budget, *state);
    budget_set_limit(&budget, 8 * EIGHTH);
    assert_true(budget_admit(&budget, CLAIM_LARGE_REQUEST, 4 * EIGHTH));
    assert_false(budget_is_tight(&budget));
    assert_true(budget_admit(&budget, CLAIM_LARGE_REQUEST, 2 * EIGHTH));
    assert_true(budget_is_tight(&budget));
    assert_false(budget_admit(&budget, CLAIM_LARGE_REQUEST, EIGHTH));
    assert_true(budget_admit(&budget, CLAIM_SMALL_REQUEST, EIGHTH));
    assert_false(budget_admit(&budget, CLAIM_SMALL_REQUEST, EIGHTH));
    assert_true(budget_admit(&budget, CLAIM_RESPONSE, EIGHTH));
    assert_false(budget_admit(&budget, CLAIM_RESPONSE, BUDGET_ALLOWANCE_BYTES + 1));
    assert_true(budget_admit(&budget, CLAIM_SMALL_REQUEST, BUDGET_ALLOWANCE_BYTES));
}

static void a_backlog_is_charged_until_its_last_byte_goes(void **state)
{
    struct budget budget;
    budget_init(&budget, *state);
    struct iobuf backlog = {0};
    iobuf_append(&backlog, &budget, slice_of("first "));
    iobuf_consume(&backlog, &budget, 2);
    iobuf_append(&backlog, &budget, slice_of("second"));
    assert_slice_is(iobuf_slice(&backlog), "rst second");
    assert_int_equal(budget.used_bytes->value, backlog.capacity);

    iobuf_consume(&backlog, &budget, iobuf_size(&backlog));
    assert_null(backlog.data);
    assert_int_equal(budget.used_bytes->value, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(large_requests_wait_first_and_answers_last, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_backlog_is_charged_until_its_last_byte_goes, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
