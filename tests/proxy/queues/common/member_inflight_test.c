#include "proxy/queues/common/member_inflight.h"

#include "tests/support/unit.h"

enum {
    LEASE_MS = 1000,
    MOST = 8,
};

static void add(struct queue_inflight *inflight, size_t count)
{
    while (count-- > 0) {
        queue_inflight_add(inflight, 1, false);
    }
}

static void one_lane_is_treated_as_its_queue_sees_it(void **state)
{
    (void)state;
    struct member_inflight member = {0};
    struct queue_inflight only = {.member = &member};
    add(&only, 3);
    queue_inflight_remove(&only, 2);
    assert_true(queue_inflight_has_expired(&only, LEASE_MS, MOST, 0));
    assert_int_equal(queue_inflight_leave_reason(&only, QUEUE_DIED), QUEUE_DIED);
    assert_int_equal(queue_inflight_leave_reason(&only, QUEUE_EXPIRED), QUEUE_EXPIRED);
}

static void a_lease_grows_with_the_jobs_of_other_lanes_up_to_a_limit(void **state)
{
    (void)state;
    struct member_inflight member = {0};
    struct queue_inflight waiting = {.member = &member}, busy = waiting;
    add(&waiting, 1);
    add(&busy, 3);
    queue_inflight_remove(&busy, 2);
    assert_false(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 100));
    assert_false(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 3099));
    assert_true(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 3100));

    queue_inflight_restart_lease(&waiting);
    assert_false(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 9000));
    assert_true(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 10000));
    add(&busy, 1000);
    assert_false(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 16999));
    assert_true(queue_inflight_has_expired(&waiting, LEASE_MS, MOST, 17000));
}

static void neither_of_two_lone_records_is_blamed(void **state)
{
    (void)state;
    struct member_inflight member = {0};
    struct queue_inflight first = {.member = &member}, second = first;
    add(&first, 1);
    add(&second, 1);
    assert_int_equal(queue_inflight_leave_reason(&first, QUEUE_RECALLED), QUEUE_RECALLED);
    assert_int_equal(queue_inflight_leave_reason(&first, QUEUE_DIED), QUEUE_LEFT);
    queue_inflight_remove(&first, 1);
    assert_int_equal(queue_inflight_leave_reason(&second, QUEUE_DIED), QUEUE_LEFT);
}

static void an_isolated_record_closes_the_other_lanes_and_is_blamed(void **state)
{
    (void)state;
    struct member_inflight member = {0};
    struct queue_inflight trying = {.member = &member}, other = trying;
    add(&other, 1);
    queue_inflight_add(&trying, 1, true);
    assert_false(queue_inflight_may_grow(&other));
    assert_int_equal(queue_inflight_leave_reason(&trying, QUEUE_DIED), QUEUE_DIED);
    queue_inflight_remove(&trying, 1);
    assert_true(queue_inflight_may_grow(&other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_lane_is_treated_as_its_queue_sees_it),
        cmocka_unit_test(a_lease_grows_with_the_jobs_of_other_lanes_up_to_a_limit),
        cmocka_unit_test(neither_of_two_lone_records_is_blamed),
        cmocka_unit_test(an_isolated_record_closes_the_other_lanes_and_is_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
