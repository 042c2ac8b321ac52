/* Reading the log, and noticing that it has changed. */
#include "tests/shadow/queue/trace.h"

static void finish(struct world *w, const char *words)
{
    struct trace_worker worker;
    join_worker(&worker, w);
    assert_takes(&worker, TRACE_HELD_MAX, words);
    acknowledge(&worker, QUEUE_ACCEPT, words);
    queue_leave(worker.consumer, QUEUE_LEFT, w->time.now_ms);
}

static void reading_waits_at_each_limit_and_goes_on(void **state)
{
    struct world *w = *state;
    produce(w, "0 1 2 3 4 5 6");
    w->config.limits.read_ahead_bytes = 4 * world_log(w, 0)->records[0]->size;
    reconfigure(w);
    finish(w, "0 1 2 3");
    w->config.limits.unfinished = 2;
    reconfigure(w);
    world_settle(w);
    assert_true(queue_stats(w->queue).table_is_full);
    finish(w, "4 5");
    finish(w, "6");
}

static void a_record_is_gone_only_when_a_read_steps_over_it(void **state)
{
    struct world *w = *state;
    produce(w, "a b c");
    world_settle(w);
    restart(w);
    world_compact(w, 0, 1);
    while (world_answer_doubt(w, 0)) {
    }
    for (int i = 0; i < 10; i++) {
        queue_advance(w->queue, w->time.now_ms);
        queue_stream_started(w->queue, 0, queue_stream_wanted(w->queue, 0));
        queue_stream_stopped(w->queue, 0);
    }
    assert_total(w, GONE, 0);
    finish(w, "a c");
    assert_total(w, GONE, 1);
}

static void what_compaction_took_unread_is_counted_once_and_markers_are_not(void **state)
{
    struct world *w = *state;
    produce(w, "a b");
    world_append_marker(w, 0);
    produce(w, "c d");
    world_append_marker(w, 0);
    world_compact(w, 0, 0);
    world_compact(w, 0, 1);
    world_compact(w, 0, 4);
    finish(w, "c");
    assert_total(w, GONE, 3);
    restart(w);
    produce(w, "e");
    finish(w, "e");
    assert_total(w, GONE, 3);
}

static void retention_takes_the_unfinished_and_the_unread_and_both_are_counted(void **state)
{
    struct world *w = *state;
    produce(w, "a b");
    world_settle(w);
    restart(w);
    produce(w, "c d e");
    world_delete_below(w, 0, 4);
    finish(w, "e");
    assert_total(w, GONE, 4);
}

static void a_clean_election_repeats_nothing(void **state)
{
    struct world *w = *state;
    produce(w, "a b");
    finish(w, "a b");
    world_elect(w, 0, 2);
    produce(w, "c");
    finish(w, "c");
    restart(w);
    world_survey(w, 0);
    finish(w, "");
    assert_int_equal(queue_position(w->queue, 0).leader_epoch, 1);
}

static void a_clean_election_repeats_nothing_while_the_last_record_is_new(void **state)
{
    struct world *w = *state;
    produce(w, "a b");
    world_restart(w, &(struct queue_position){.start_offset = 1});
    finish(w, "b");
    world_elect(w, 0, 2);
    produce(w, "c");
    finish(w, "c");
    world_survey(w, 0);
    finish(w, "");
    assert_total(w, REWINDS, 0);
}

static void a_log_that_was_truncated_and_has_regrown_is_read_from_the_fork(void **state)
{
    struct world *w = *state;
    produce(w, "a b c");
    finish(w, "a b c");
    restart(w);
    world_elect(w, 0, 1);
    produce(w, "x y z");
    finish(w, "x y z");
    assert_total(w, REWINDS, 1);
}

static void a_gap_above_the_last_record_is_read_again(void **state)
{
    struct world *w = *state;
    produce(w, "a");
    world_append_marker(w, 0);
    finish(w, "a");
    world_elect(w, 0, 1);
    produce(w, "x y");
    finish(w, "x y");
}

static void a_last_record_with_none_before_it_does_not_vouch_for_the_log(void **state)
{
    struct world *w = *state;
    produce(w, "a b c");
    world_restart(w, &(struct queue_position){.start_offset = 3, .leader_epoch = 0});
    while (world_answer_doubt(w, 0)) {
    }
    world_elect(w, 0, 1);
    produce(w, "x y z");
    finish(w, "x y z");
    world_survey(w, 0);
    finish(w, "");
}

static void a_replay_goes_back_but_never_forward_and_forgets_ids(void **state)
{
    struct world *w = *state;
    produce(w, "a");
    world_append(w, 0, NULL, "b", "holdfast-id=1");
    finish(w, "a b");
    produce(w, "c");
    world_stop_stream(w, 0);
    queue_replay(w->queue, 0, 3);
    assert_int_equal(queue_replay_epoch(w->queue), 0);
    queue_replay(w->queue, 0, 1);
    restart(w);
    assert_int_equal(queue_replay_epoch(w->queue), 1);
    finish(w, "b c");
}

static void a_seek_goes_either_way_and_counts_what_it_skips(void **state)
{
    struct world *w = *state;
    produce(w, "a b");
    world_settle(w);
    produce(w, "c d");
    world_stop_stream(w, 0);
    queue_seek(w->queue, 0, 3);
    restart(w);
    assert_total(w, SKIPPED, 3);
    assert_int_equal(queue_replay_epoch(w->queue), 1);
    finish(w, "d");
    world_stop_stream(w, 0);
    queue_seek(w->queue, 0, 2);
    assert_total(w, SKIPPED, 3);
    finish(w, "c d");
}

static void a_redrive_takes_its_own_letters_once_and_survives_a_restart(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "first");
    world_append(w, 0, NULL, "second", "holdfast-id=1,holdfast-expires-at=1800000000500");
    world_append(w, QUEUE_REDRIVE, NULL, "stranger", NULL);
    acknowledge(&a, QUEUE_REJECT, take(&a, 2));
    expect_letter(w, "first", QUEUE_CAUSE_REJECTED, true);
    expect_letter(w, "second", QUEUE_CAUSE_REJECTED, true);
    world_delete_below(w, 0, 2);
    world_pass(w, 1000);

    world_redrive(w, 3);
    assert_takes(&a, 9, "first second");
    assert_int_equal(a.held[1].record->offset, 1);
    assert_int_equal(a.held[1].record->header_count, 2);
    acknowledge(&a, QUEUE_REJECT, "first");
    expect_letter(w, "first", QUEUE_CAUSE_REJECTED, true);
    restart(w);
    finish(w, "second");
    assert_false(queue_is_redriving(w->queue));
}

static void starting_over_leaves_no_old_row(void **state)
{
    struct world *w = *state;
    world_append(w, 0, NULL, "a", "holdfast-id=1");
    world_settle(w);
    restart(w);
    world_fail_over(w);
    restart(w);
    assert_int_equal(w->store.count, 3);
    assert_string_equal(queue_identity(w->queue)->cluster_id, "standby");
}

static void rows_of_the_first_format_load(void **state)
{
    struct world *w = *state;
    produce(w, "a b c");
    struct trace_worker worker;
    join_worker(&worker, w);
    take(&worker, 2);
    acknowledge(&worker, QUEUE_ACCEPT, "a");
    acknowledge(&worker, QUEUE_RELEASE, "b");
    world_commit(w);
    for (size_t i = 0; i < w->store.count; i++) {
        struct slice *value = &w->store.items[i].value;
        ((uint8_t *)value->data)[0] = 1;
        size_t size = 0;
        for (int numbers = 0; w->store.items[i].key.data[0] == 'p' && numbers < 5; size++) {
            numbers += value->data[size] < 0x80;
        }
        value->size = size > 0 ? size : value->size;
    }
    world_restart(w, NULL);
    assert_figure(w, waiting, 1);
    assert_total(w, ACCEPTED, 1);
    world_fail_over(w);
    finish(w, "a b c");
    assert_total(w, GONE, 0);
}

static void expect_refusal(const struct world *w, const struct queue_rows *rows, const char *cause)
{
    struct failure failure;
    assert_null(queue_load(rows, &w->config, 1, w->time, &failure));
    assert_contains(failure.cause, cause);
}

static void a_damaged_key_that_repeats_a_transactions_id_is_refused(void **state)
{
    struct world *w = *state;
    world_commit(w);
    static const uint8_t key[] = {'v', 0, 0, 0, 0, 0, 0, 0, 1, 'x'};
    queue_rows_add(&w->store, (struct slice){key, sizeof key - 1}, slice_of("\2\1"));
    queue_rows_add(&w->store, (struct slice){key, sizeof key}, slice_of("\2\2"));
    expect_refusal(w, &w->store, "its key is malformed");
}

static void damaged_or_newer_state_is_refused(void **state)
{
    struct world *w = *state;
    produce(w, "a");
    world_settle(w);
    world_commit(w);
    for (size_t i = 0; i < w->store.count; i++) {
        struct slice *value = &w->store.items[i].value;
        struct slice whole = *value;
        for (value->size = 0; value->size < whole.size; value->size++) {
            expect_refusal(w, &w->store, "corrupt");
        }
        *value = slice_of("\x03");
        expect_refusal(w, &w->store, "upgrade holdfast");
        *value = whole;
    }
    expect_refusal(w, &(struct queue_rows){.items = w->store.items, .count = 2},
                   "rows are missing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(reading_waits_at_each_limit_and_goes_on),
        TRACE(a_record_is_gone_only_when_a_read_steps_over_it),
        TRACE(what_compaction_took_unread_is_counted_once_and_markers_are_not),
        TRACE(retention_takes_the_unfinished_and_the_unread_and_both_are_counted),
        TRACE(a_clean_election_repeats_nothing),
        TRACE(a_clean_election_repeats_nothing_while_the_last_record_is_new),
        TRACE(a_log_that_was_truncated_and_has_regrown_is_read_from_the_fork),
        TRACE(a_gap_above_the_last_record_is_read_again),
        TRACE(a_last_record_with_none_before_it_does_not_vouch_for_the_log),
        TRACE(a_replay_goes_back_but_never_forward_and_forgets_ids),
        TRACE(a_seek_goes_either_way_and_counts_what_it_skips),
        TRACE(a_redrive_takes_its_own_letters_once_and_survives_a_restart),
        TRACE(starting_over_leaves_no_old_row),
        TRACE(rows_of_the_first_format_load),
        TRACE(a_damaged_key_that_repeats_a_transactions_id_is_refused),
        TRACE(damaged_or_newer_state_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
