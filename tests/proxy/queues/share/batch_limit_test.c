#include "proxy/queues/share/batch_limit.h"

#include <stdbool.h>

#include "tests/support/unit.h"

/* The limit after so many batches, of a consumer that asks for 500. */
static size_t after(struct batch_limit *limit, int batches, uint64_t job_ms, bool is_parallel)
{
    for (uint64_t now_ms = 0; batches > 0; batches--) {
        size_t count = batch_limit_records(limit) < 500 ? batch_limit_records(limit) : 500;
        batch_limit_sent(limit, count, now_ms);
        now_ms += is_parallel ? job_ms : count * job_ms;
        while (count-- > 0) {
            batch_limit_settled(limit, 1, now_ms);
        }
    }
    return batch_limit_records(limit);
}

static void a_consumer_gets_a_minutes_work_or_two_jobs(void **state)
{
    (void)state;
    assert_int_equal(after(&(struct batch_limit){0}, 0, 1, false), 1);
    assert_true(after(&(struct batch_limit){0}, 1, 10, false) >= 500);
    assert_int_equal(after(&(struct batch_limit){0}, 9, 2000, false), 30);
    assert_int_equal(after(&(struct batch_limit){0}, 9, 120000, false), 2);
    assert_int_equal(after(&(struct batch_limit){0}, 9, 120000, true), 512);
}

static void a_consumer_that_slows_down_gets_less(void **state)
{
    (void)state;
    struct batch_limit limit = {0};
    after(&limit, 3, 1, false);
    assert_int_equal(after(&limit, 1, 200000, false), 1);
    assert_int_equal(after(&limit, 3, 200000, false), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_consumer_gets_a_minutes_work_or_two_jobs),
        cmocka_unit_test(a_consumer_that_slows_down_gets_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
