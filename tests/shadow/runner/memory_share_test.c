#include "shadow/runner/memory_share.h"

#include "tests/support/unit.h"

enum {
    MEMORY_BYTES = 1 << 30,
    REST_BYTES = MEMORY_BYTES / 2 - MEMORY_BYTES / FETCH_MEMORY_PART,
    QUEUES = 5000,
};

static const struct queue_rule rule = {.read_ahead_bytes = 8 << 20};

static struct queue_limits limits_among(size_t queues, struct memory_use total, bool has_workers)
{
    return memory_share_limits(MEMORY_BYTES, queues, total, (struct memory_use){0}, has_workers,
                               &rule);
}

static void idle_queues_take_little_from_a_busy_one(void **state)
{
    (void)state;
    struct queue_limits alone = limits_among(1, (struct memory_use){0}, true);
    struct queue_limits among = limits_among(QUEUES, (struct memory_use){0}, true);
    assert_int_equal(among.read_ahead_bytes, rule.read_ahead_bytes);
    assert_int_equal(among.ids, alone.ids);
    assert_in_range(among.held_bytes, alone.held_bytes / 4 * 3, alone.held_bytes);
}

static void busy_queues_share_evenly(void **state)
{
    (void)state;
    struct memory_use others = {.payload_bytes = 99 << 20, .working_queues = 99, .id_queues = 9};
    struct queue_limits even = queue_limits_within(0, REST_BYTES / 100, &rule);
    struct queue_limits limits = limits_among(QUEUES, others, true);
    assert_int_equal(limits.read_ahead_bytes, even.read_ahead_bytes);
    assert_int_equal(limits.held_bytes, even.held_bytes);
    assert_int_equal(limits.ids, queue_limits_within(0, REST_BYTES / 10, &rule).ids);
}

static void a_queues_own_use_does_not_count_against_it(void **state)
{
    (void)state;
    struct memory_use own = {MEMORY_BYTES / 4, REST_BYTES / 2, 1, 1};
    struct queue_limits fresh = limits_among(2, (struct memory_use){0}, true);
    struct queue_limits full = memory_share_limits(MEMORY_BYTES, 2, own, own, true, &rule);
    assert_int_equal(full.unfinished, fresh.unfinished);
    assert_int_equal(full.held_bytes, fresh.held_bytes);
    assert_int_equal(full.ids, fresh.ids);
}

/* The worst order: each takes all that it may while few are busy, and gives nothing back. */
static void queues_that_fill_one_by_one_stay_within_the_limit_and_none_gets_nothing(void **state)
{
    (void)state;
    for (size_t with_workers = 0; with_workers <= QUEUES; with_workers += QUEUES / 2) {
        struct memory_use total = {0};
        for (size_t i = 0; i < QUEUES; i++) {
            struct queue_limits limits = limits_among(QUEUES, total, i < with_workers);
            assert_true(limits.read_ahead_bytes >= 4096 && limits.held_bytes >= 4096);
            struct queue_stats stats = {.payload_bytes = limits.read_ahead_bytes +
                                                         limits.held_bytes +
                                                         4 * limits.cache_bytes};
            memory_use_update(&total, &(struct memory_use){0},
                              memory_use_of(&stats, i < with_workers));
        }
        assert_in_range(total.payload_bytes, REST_BYTES / 2, REST_BYTES / 4 * 3);
    }
}

static void scans_leave_room_for_other_queues(void **state)
{
    (void)state;
    size_t alone = limits_among(1, (struct memory_use){0}, true).table_bytes;
    struct memory_use total = {0};
    for (size_t i = 0; i < QUEUES; i++) {
        total.table_bytes += limits_among(QUEUES, total, true).first_scan_bytes;
    }
    assert_in_range(total.table_bytes, alone / 8, alone / 4);
    for (size_t i = 0; i < QUEUES; i++) {
        total.table_bytes += limits_among(QUEUES, total, true).scan_bytes;
    }
    assert_int_equal(limits_among(QUEUES, total, true).table_bytes, alone / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(idle_queues_take_little_from_a_busy_one),
        cmocka_unit_test(busy_queues_share_evenly),
        cmocka_unit_test(a_queues_own_use_does_not_count_against_it),
        cmocka_unit_test(queues_that_fill_one_by_one_stay_within_the_limit_and_none_gets_nothing),
        cmocka_unit_test(scans_leave_room_for_other_queues),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
