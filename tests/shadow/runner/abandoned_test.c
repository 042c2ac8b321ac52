/* Queues that have no worker, or no topic; and what workers are told of one that is down. */
#include "shadow/runner/runner_row.h"
#include "tests/shadow/runner/runner_front_end.h"

static bool is_unloaded(void)
{
    struct queue_summary summary = show();
    return summary.is_abandoned && summary.stats.memory_bytes == 0;
}

static void abandon_soon(void)
{
    t.abandon_after_ms = 50;
    configure(TIMEOUT_MS);
    on_runner(close_queue);
}

static void an_abandoned_queue_fetches_nothing_and_keeps_its_state_through_a_restart(void **state)
{
    (void)state;
    serve("a");
    acknowledge(QUEUE_ACCEPT);
    abandon_soon();
    await(is_unloaded());
    assert_int_equal(fake.mirror.offset, 1);
    assert_contains(fake.mirror.metadata, "serving=0");
    assert_int_equal(command(QUEUE_COMMAND_SHOW, COMMAND_OK).partition_count, 1);
    stop();

    fake.fetches = 0;
    int mirrors = fake.mirror.commits;
    t.abandon_after_ms = TIMEOUT_MS;
    configure(TIMEOUT_MS);
    start();
    await(is_unloaded());
    assert_true(show().is_up);
    assert_true(fake.mirror.commits > mirrors);
    assert_int_equal(fake.fetches, 0);

    produce("b");
    on_runner(open_queue);
    expect_deliveries("b");
    assert_false(show().is_abandoned);
    assert_int_equal(show().stats.totals[QUEUE_TOTAL_ACCEPTED], 1);
}

static void a_command_loads_an_abandoned_queue(void **state)
{
    (void)state;
    serve("a");
    acknowledge(QUEUE_ACCEPT);
    abandon_soon();
    await(is_unloaded());
    assert_int_equal(command(QUEUE_COMMAND_REPLAY, COMMAND_OK).count, 1);
    await(show().is_abandoned);
    command(QUEUE_COMMAND_DELETE, COMMAND_OK);
    assert_int_equal(fake.row_count, 0);
    await(!runner_knows_group(t.runner, slice_of(GROUP)));
}

static void a_queue_is_not_abandoned_before_its_dead_letters_are_written(void **state)
{
    (void)state;
    serve("a");
    fake.producer_fails = true;
    acknowledge(QUEUE_REJECT);
    abandon_soon();
    await(fake.produce_failures > 1);
    assert_false(show().is_abandoned);
    fake.producer_fails = false;
    await(is_unloaded());
    assert_int_equal(fake.dlq.end, 1);
}

static void retire(void)
{
    serve("a");
    on_runner(close_queue);
    fake.source.exists = false;
    await(show().is_retired);
}

static void a_retired_queue_warns_of_its_backlog_and_works_a_restored_topic_whole(void **state)
{
    (void)state;
    retire();
    stop();
    start();
    await(show().is_retired);
    assert_non_null(show().alarms[ALARM_RETIRED]);
    assert_null(show().alarms[ALARM_DOWN]);
    fake_recreate(&fake.source);
    fake.age_ms = INT64_C(72) * 3600 * 1000;
    produce("xy");
    fake.mirror.offset = -1;
    fake.source.exists = true;
    on_runner(open_queue);
    expect_deliveries("xy");
    assert_null(show().alarms[ALARM_RETIRED]);
}

static void a_queue_that_has_been_retired_for_a_week_is_deleted(void **state)
{
    (void)state;
    retire();
    stop();
    struct queue_rows rows = {0};
    int64_t long_ago_ms = clock_unix_ms() - INT64_C(8) * 24 * 3600 * 1000;
    runner_row_add(&(struct runner_row){.retired_ms = long_ago_ms}, &rows);
    fake_apply_change(rows.items[0]);
    queue_rows_fini(&rows);
    start();
    await(!runner_knows_group(t.runner, slice_of(GROUP)));
    assert_int_equal(fake.row_count, 0);
}

static void note_trouble(void)
{
    t.trouble = runner_trouble(t.queue, NULL);
}

static enum runner_trouble trouble(void)
{
    on_runner(note_trouble);
    return t.trouble;
}

static void a_damaged_row_refuses_the_queue_and_workers_are_told_once_that_lasts(void **state)
{
    (void)state;
    serve("a");
    stop();
    fake_apply_change((struct store_change){slice_of(RUNNER_ROW_KEY), slice_of("1 0")});
    start();
    uint64_t opened_ms = clock_monotonic_ms();
    on_runner(open_queue);
    await(trouble() != RUNNER_TROUBLE_NONE);
    assert_int_equal(t.trouble, RUNNER_TROUBLE_REFUSED);
    assert_true(clock_monotonic_ms() - opened_ms > 2500);
    expect_down(RUNNER_REFUSED, "corrupt");
    pthread_mutex_lock(&fake_lock);
    fake_apply_change((struct store_change){slice_of(RUNNER_ROW_KEY), SLICE_NULL});
    pthread_mutex_unlock(&fake_lock);
    expect_deliveries("a");
    assert_int_equal(trouble(), RUNNER_TROUBLE_NONE);
}

static void write_mirror_as_another_store(int64_t written_ms)
{
    struct mirror_metadata other = {{{1}}, "other", .written_ms = written_ms, .is_serving = true};
    pthread_mutex_lock(&fake_lock);
    struct slice text = mirror_metadata_format(&other, &fake.arena);
    snprintf(fake.mirror.metadata, sizeof fake.mirror.metadata, "%.*s", SLICE_ARGS(text));
    fake.mirror.offset = 0;
    pthread_mutex_unlock(&fake_lock);
}

static void workers_are_told_of_another_store_only_once_it_is_seen_to_write(void **state)
{
    (void)state;
    int64_t unix_ms = clock_unix_ms();
    write_mirror_as_another_store(unix_ms);
    start();
    on_runner(open_queue);
    await(t.downs >= 5); /* which takes longer than any other refusal is kept from them */
    assert_int_equal(trouble(), RUNNER_TROUBLE_NONE);
    write_mirror_as_another_store(unix_ms + 1);
    await(trouble() == RUNNER_TROUBLE_REFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_abandoned_queue_fetches_nothing_and_keeps_its_state_through_a_restart),
        TEST(a_command_loads_an_abandoned_queue),
        TEST(a_queue_is_not_abandoned_before_its_dead_letters_are_written),
        TEST(a_retired_queue_warns_of_its_backlog_and_works_a_restored_topic_whole),
        TEST(a_queue_that_has_been_retired_for_a_week_is_deleted),
        TEST(a_damaged_row_refuses_the_queue_and_workers_are_told_once_that_lasts),
        TEST(workers_are_told_of_another_store_only_once_it_is_seen_to_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
