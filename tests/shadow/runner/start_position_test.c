#include "shadow/runner/start_position.h"

#include "tests/shadow/runner/runner_front_end.h"

#define HOUR_MS (INT64_C(3600) * 1000)

/* "a" is three days old, and "b" two hours. */
static void produce_history(void)
{
    fake.age_ms = 72 * HOUR_MS;
    produce("a");
    fake.age_ms = 2 * HOUR_MS;
    produce("b");
    fake.age_ms = 0;
}

static void open_as_share_group(void)
{
    open_queue();
    runner_use_group_config(t.queue);
}

static void choose_latest_if_asked(void)
{
    if (runner_start_state(t.queue) == RUNNER_START_ASK) {
        t.was_asked = true;
        runner_choose_start(t.queue, (struct queue_start){.kind = QUEUE_START_LATEST});
    }
}

/* As a worker whose auto.offset.reset is latest. */
static bool is_ready(void)
{
    on_runner(choose_latest_if_asked);
    return t.is_ready;
}

/* Once it is ready, "z" is produced. */
static void expect_start(void (*open)(void), const char *values, uint64_t skipped)
{
    start();
    on_runner(open);
    await(is_ready());
    produce("z");
    expect_deliveries(values);
    assert_int_equal(show().stats.totals[QUEUE_TOTAL_SKIPPED], skipped);
    assert_int_equal(show().skipped_at_start, skipped);
}

static void a_young_topic_is_worked_from_its_start_and_nobody_is_asked(void **state)
{
    (void)state;
    fake.age_ms = 23 * HOUR_MS;
    produce("a");
    expect_start(open_queue, "az", 0);
    assert_false(t.was_asked);
}

static void on_an_old_topic_the_worker_decides_and_a_replay_ends_the_note(void **state)
{
    (void)state;
    produce_history();
    expect_start(open_queue, "z", 2);
    assert_int_equal(fake.mirror.offset, 2);
    stop();
    start();
    await(show().skipped_at_start == 2);
    command(QUEUE_COMMAND_REPLAY, COMMAND_OK);
    stop();
    start();
    on_runner(open_queue);
    expect_deliveries("abz");
    assert_int_equal(show().skipped_at_start, 0);
}

static void latest_as_a_setting_passes_over_a_young_topic_too(void **state)
{
    (void)state;
    t.start_setting.kind = QUEUE_START_LATEST;
    configure(TIMEOUT_MS);
    produce("a");
    expect_start(open_queue, "z", 1);
}

static void a_time_as_a_setting_outranks_the_share_groups_own(void **state)
{
    (void)state;
    t.start_setting =
        (struct queue_start){QUEUE_START_TIME, .unix_ms = clock_unix_ms() - 3 * HOUR_MS};
    configure(TIMEOUT_MS);
    fake.share_reset = "latest";
    produce_history();
    expect_start(open_as_share_group, "bz", 1);
}

static void a_share_group_starts_at_the_end_of_an_old_topic(void **state)
{
    (void)state;
    produce_history();
    expect_start(open_as_share_group, "z", 2);
    assert_false(t.was_asked);
}

static void a_brokers_default_is_not_the_share_groups_own_setting(void **state)
{
    (void)state;
    produce("a");
    expect_start(open_as_share_group, "az", 0);
}

static void a_share_group_may_go_back_by_a_duration(void **state)
{
    (void)state;
    fake.share_reset = "by_duration:PT3H";
    produce_history();
    expect_start(open_as_share_group, "bz", 1);
}

static void the_plain_groups_offset_outranks_the_setting(void **state)
{
    (void)state;
    t.start_setting.kind = QUEUE_START_LATEST;
    configure(TIMEOUT_MS);
    fake.plain.offset = 1;
    produce_history();
    expect_start(open_queue, "bz", 0);
}

static void what_comes_while_the_store_delays_the_start_is_not_skipped(void **state)
{
    (void)state;
    produce_history();
    start();
    fake.store_is_down = true;
    on_runner(open_queue);
    expect_down(RUNNER_UNAVAILABLE, "the store is down");
    produce("c");
    fake.store_is_down = false;
    await(is_ready());
    expect_deliveries("c");
}

static void a_queue_whose_store_is_lost_is_not_taken_for_a_new_one(void **state)
{
    (void)state;
    produce_history();
    expect_start(open_queue, "z", 2);
    stop();
    fake_replace_store("second");
    expect_start(open_queue, "zz", 0);
}

static void nor_is_one_whose_mirror_is_of_another_log(void **state)
{
    (void)state;
    serve("x");
    stop();
    fake_replace_store("second");
    fake_recreate(&fake.source);
    produce_history();
    expect_start(open_queue, "abz", 0);
}

static void nor_one_that_loses_its_store_and_its_mirror_while_it_runs(void **state)
{
    (void)state;
    produce_history();
    expect_start(open_queue, "z", 2);
    fake.store_is_down = true;
    acknowledge(QUEUE_ACCEPT);
    expect_sync(SYNC_FAILED);
    await(t.downs > 1);
    fake.mirror.offset = -1;
    fake_replace_store("second");
    int downs = t.downs;
    await(t.downs > downs + 1); /* so the next load has not seen the mirror */
    fake.store_is_down = false;
    await(is_ready());
    expect_deliveries("abz");
}

static void durations_are_read_as_java_reads_them(void **state)
{
    (void)state;
    start();
    static const struct {
        const char *text;
        int64_t ms; /* -1 if it is refused */
    } cases[] = {
        {"P2D", 48 * HOUR_MS},
        {"pt1h", HOUR_MS},
        {"+PT+90M", 90 * INT64_C(60000)},
        {"PT0S", 0},
        {"PT1,25S", 1250},
        {"P1DT1H1M1.000999S", 25 * HOUR_MS + 61000},
        {"", -1},
        {"P", -1},
        {"P1DT", -1},
        {"P1H", -1},
        {"PT1S1M", -1},
        {"PT1.5H", -1},
        {"-PT1H", -1},
        {"PT1Hx", -1},
        {"P99999999999999999999D", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t ms = 0;
        assert_int_equal(start_parse_duration(slice_of(cases[i].text), &ms) ? (int64_t)ms : -1,
                         cases[i].ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_young_topic_is_worked_from_its_start_and_nobody_is_asked),
        TEST(on_an_old_topic_the_worker_decides_and_a_replay_ends_the_note),
        TEST(latest_as_a_setting_passes_over_a_young_topic_too),
        TEST(a_time_as_a_setting_outranks_the_share_groups_own),
        TEST(a_share_group_starts_at_the_end_of_an_old_topic),
        TEST(a_brokers_default_is_not_the_share_groups_own_setting),
        TEST(a_share_group_may_go_back_by_a_duration),
        TEST(the_plain_groups_offset_outranks_the_setting),
        TEST(what_comes_while_the_store_delays_the_start_is_not_skipped),
        TEST(a_queue_whose_store_is_lost_is_not_taken_for_a_new_one),
        TEST(nor_is_one_whose_mirror_is_of_another_log),
        TEST(nor_one_that_loses_its_store_and_its_mirror_while_it_runs),
        TEST(durations_are_read_as_java_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
