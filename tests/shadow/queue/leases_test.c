/* Verbs, leases, retries and blame. */
#include "tests/shadow/queue/trace.h"

static void a_stuck_record_holds_the_start_offset_and_nothing_else(void **state)
{
    struct world *w = *state;
    struct trace_worker stuck, busy;
    join_worker(&stuck, w);
    join_worker(&busy, w);
    produce(w, "stuck");
    assert_takes(&stuck, 1, "stuck");
    for (int i = 0; i < 5000; i++) {
        produce(w, "job");
        acknowledge(&busy, QUEUE_ACCEPT, take(&busy, 1));
    }
    world_commit(w);
    assert_total(w, ACCEPTED, 5000);
    assert_int_equal(queue_position(w->queue, 0).start_offset, 0);
    assert_in_range(queue_stats(w->queue).memory_bytes, 1, 9500); /* one slab */
    assert_int_equal(w->store.count, 4); /* the head, two partitions and one page */

    acknowledge(&stuck, QUEUE_ACCEPT, "stuck");
    assert_int_equal(queue_position(w->queue, 0).start_offset, 5001);
}

static void back_off_doubles_until_the_record_is_dead_lettered(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "job");
    acknowledge(&a, QUEUE_RELEASE, take(&a, 1));
    for (uint64_t wait_ms = 1000; wait_ms <= 2000; wait_ms *= 2) {
        world_pass(w, wait_ms - 1);
        assert_takes(&a, 1, "");
        world_pass(w, wait_ms / 4 + 1);
        assert_takes(&a, 1, "job");
        acknowledge(&a, QUEUE_RELEASE, "job");
    }
    expect_letter(w, "job", QUEUE_CAUSE_RELEASED, true);
    assert_figure(w, unfinished, 0);
}

static void jitter_spreads_records_that_failed_together(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    for (int i = 0; i < 200; i++) {
        produce(w, "job");
        acknowledge(&a, QUEUE_RELEASE, take(&a, 1));
    }
    world_pass(w, 1125);
    assert_in_range(queue_stats(w->queue).waiting, 60, 140);
}

static void a_back_off_survives_a_restart_and_a_clock_that_was_set_back(void **state)
{
    struct world *w = *state;
    w->config.rule.backoff_first_ms = 60000;
    reconfigure(w);
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "job");
    acknowledge(&a, QUEUE_RELEASE, take(&a, 1));
    world_pass(w, 20000);
    restart(w);
    world_pass(w, 39999);
    assert_figure(w, waiting, 1);

    w->time.unix_ms -= 86400000;
    world_restart(w, NULL);
    world_pass(w, 60000);
    join_worker(&a, w);
    assert_takes(&a, 1, "job");
    assert_int_equal(a.held[0].deliveries, 2);
}

static void a_lease_grows_with_the_batch_and_restarts_with_progress(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "0 1 2 3 4 5 6 7 8 9");
    take(&a, 10);
    for (char job[] = "0"; job[0] <= '8'; job[0]++) {
        world_pass(w, 15000);
        assert_null(queue_take_expired(w->queue, w->time.now_ms));
        acknowledge(&a, QUEUE_ACCEPT, job);
    }
    world_pass(w, 29999);
    acknowledge(&a, QUEUE_RENEW, "9");
    world_pass(w, 29999);
    assert_null(queue_take_expired(w->queue, w->time.now_ms));
    world_pass(w, 1);
    assert_ptr_equal(queue_take_expired(w->queue, w->time.now_ms), &a);
}

static void an_ack_at_the_moment_of_expiry_has_one_outcome(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "job");
    take(&a, 1);
    world_commit(w);
    world_pass(w, 30000);
    assert_ptr_equal(queue_take_expired(w->queue, w->time.now_ms), &a);
    acknowledge(&a, QUEUE_ACCEPT, "job");
    leave_and_rejoin(&a, QUEUE_EXPIRED);
    assert_figure(w, unfinished, 0);
    assert_total(w, FAILURES, 0);

    /* Had the store's write failed, the record would be free again. */
    world_restart(w, NULL);
    join_worker(&a, w);
    assert_takes(&a, 1, "job");
}

static void only_the_record_that_kills_alone_is_charged(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "a poison b");
    assert_takes(&a, 9, "a poison b");
    assert_false(queue_is_isolated(a.consumer));
    leave_and_rejoin(&a, QUEUE_DIED);
    assert_total(w, FAILURES, 0);

    assert_takes(&a, 9, "a");
    assert_true(queue_is_isolated(a.consumer));
    acknowledge(&a, QUEUE_ACCEPT, "a");
    assert_takes(&a, 9, "poison");
    leave_and_rejoin(&a, QUEUE_DIED);
    assert_takes(&a, 9, "b");
    acknowledge(&a, QUEUE_ACCEPT, "b");
    for (int i = 0; i < 2; i++) {
        world_pass(w, 3000);
        assert_takes(&a, 9, "poison");
        leave_and_rejoin(&a, QUEUE_DIED);
    }
    expect_letter(w, "poison", QUEUE_CAUSE_WORKER_DIED, true);
}

static void a_recall_and_an_excused_death_count_against_nothing(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "job");
    for (int i = 0; i < 5; i++) {
        assert_takes(&a, 1, "job");
        leave_and_rejoin(&a, QUEUE_RECALLED);
        assert_takes(&a, 1, "job");
        queue_excuse_stall(w->queue, w->time.now_ms);
        leave_and_rejoin(&a, QUEUE_DIED);
    }
    assert_total(w, FAILURES, 0);
}

static void a_dead_letter_is_unfinished_until_it_is_written(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "bad good");
    acknowledge(&a, QUEUE_REJECT, take(&a, 1));
    expect_letter(w, "bad", QUEUE_CAUSE_REJECTED, false);
    assert_takes(&a, 9, "good");
    restart(w);
    assert_int_equal(queue_position(w->queue, 0).start_offset, 0);
    expect_letter(w, "bad", QUEUE_CAUSE_REJECTED, true);
    assert_int_equal(queue_position(w->queue, 0).start_offset, 1);
}

static void a_greedy_worker_leaves_room_for_the_others(void **state)
{
    struct world *w = *state;
    produce(w, "0 1 2 3 4 5 6 7 8 9");
    w->config.limits.held_bytes = 8 * world_log(w, 0)->records[0]->size;
    reconfigure(w);
    struct trace_worker greedy, modest;
    join_worker(&greedy, w);
    join_worker(&modest, w);
    assert_takes(&greedy, 10, "0 1 2 3");
    assert_takes(&modest, 10, "4 5 6");
}

static void retries_beyond_the_cache_are_read_again(void **state)
{
    struct world *w = *state;
    produce(w, "0 1 2 3");
    size_t size = w->config.limits.cache_bytes = 2 * world_log(w, 0)->records[0]->size;
    reconfigure(w);
    struct trace_worker a;
    join_worker(&a, w);
    take(&a, 4);
    leave_and_rejoin(&a, QUEUE_RECALLED);
    assert_figure(w, payload_bytes, size);
    assert_takes(&a, 4, "0 1");
    assert_takes(&a, 4, "2 3");
}

static void a_pause_is_stored_and_lets_workers_finish(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "a b");
    take(&a, 1);
    queue_pause(w->queue, true);
    acknowledge(&a, QUEUE_ACCEPT, "a");
    restart(w);
    join_worker(&a, w);
    assert_takes(&a, 1, "");
    assert_false(queue_take_new_work(w->queue));
    queue_pause(w->queue, false);
    assert_true(queue_take_new_work(w->queue));
    assert_takes(&a, 1, "b");
}

static bool is_odd(void *context, const struct record *record)
{
    (void)context;
    return record->offset % 2 == 1;
}

static void a_filter_steps_over_records_up_to_its_limit_and_leaves_them_in_order(void **state)
{
    struct world *w = *state;
    struct trace_worker picky, other;
    struct queue_filter filter = {.wants = is_odd, .skips_left = 2};
    struct queue_delivery taken;
    join_worker(&picky, w);
    join_worker(&other, w);
    produce(w, "a b c d e f");
    world_settle(w);
    for (int64_t offset = 1; offset <= 3; offset += 2) {
        assert_true(queue_acquire(picky.consumer, &filter, ONE_RECORD, w->time.now_ms, &taken));
        assert_int_equal(taken.record->offset, offset);
    }
    assert_false(queue_acquire(picky.consumer, &filter, ONE_RECORD, w->time.now_ms, &taken));
    assert_takes(&other, 9, "a c e f");
}

static bool is_of_partition_0(void *context, const struct record *record)
{
    (void)context;
    return record->partition == 0;
}

static void a_filter_finds_its_partition_behind_any_number_of_other_records(void **state)
{
    (void)state;
    struct world w;
    world_init(&w, 2, world_config());
    for (int i = 0; i < 1200; i++) {
        world_append(&w, 1, NULL, "another broker's", NULL);
    }
    world_settle(&w);
    for (int i = 0; i < 1200; i++) {
        world_append(&w, 0, NULL, "x", i % 400 == 0 ? NULL : "holdfast-deliver-at=1830000000");
    }
    struct trace_worker a;
    join_worker(&a, &w);
    world_settle(&w);

    const int32_t partitions[] = {-5, 0, 7};
    struct queue_filter filter = {is_of_partition_0, .partitions = partitions,
                                  .partition_count = 3};
    struct queue_delivery taken;
    for (int64_t offset = 0; offset < 1200; offset += 400) {
        assert_true(queue_acquire(a.consumer, &filter, ONE_RECORD, w.time.now_ms, &taken));
        assert_int_equal(taken.record->offset, offset);
    }
    assert_false(queue_acquire(a.consumer, &filter, ONE_RECORD, w.time.now_ms, &taken));
    assert_figure(&w, ready, 1200);
    world_fini(&w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(a_filter_steps_over_records_up_to_its_limit_and_leaves_them_in_order),
        TRACE(a_stuck_record_holds_the_start_offset_and_nothing_else),
        TRACE(back_off_doubles_until_the_record_is_dead_lettered),
        TRACE(jitter_spreads_records_that_failed_together),
        TRACE(a_back_off_survives_a_restart_and_a_clock_that_was_set_back),
        TRACE(a_lease_grows_with_the_batch_and_restarts_with_progress),
        TRACE(an_ack_at_the_moment_of_expiry_has_one_outcome),
        TRACE(only_the_record_that_kills_alone_is_charged),
        TRACE(a_recall_and_an_excused_death_count_against_nothing),
        TRACE(a_dead_letter_is_unfinished_until_it_is_written),
        TRACE(a_greedy_worker_leaves_room_for_the_others),
        TRACE(retries_beyond_the_cache_are_read_again),
        TRACE(a_pause_is_stored_and_lets_workers_finish),
        cmocka_unit_test(a_filter_finds_its_partition_behind_any_number_of_other_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
