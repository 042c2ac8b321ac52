#include "tests/shadow/runner/runner_front_end.h"

static void a_new_queue_starts_at_the_plain_groups_offset_and_follows_the_log(void **state)
{
    (void)state;
    fake.plain.offset = 1;
    produce("abc");
    start();
    on_runner(open_queue);
    expect_deliveries("bc");
    assert_int_equal(fake.mirror.offset, 1);
    produce("d");
    expect_deliveries("d");
    assert_int_equal(fake.plain.commits, 0);
}

static void a_missing_topic_leaves_no_trace_and_is_served_once_it_exists(void **state)
{
    (void)state;
    fake.source.exists = false;
    start();
    on_runner(open_queue);
    expect_down(RUNNER_NO_TOPIC, "does not exist");
    assert_int_equal(fake.last_token, 0);
    produce("a");
    fake.source.exists = true;
    expect_deliveries("a");
}

static void an_acknowledgement_is_confirmed_only_once_its_commit_is_durable(void **state)
{
    (void)state;
    serve("ab");
    fake.store_is_slow = true;
    acknowledge(QUEUE_ACCEPT);
    await(fake.commits_waiting > 0);
    assert_int_equal(show().stats.totals[QUEUE_TOTAL_ACCEPTED], 1);
    assert_int_equal(t.sync, SYNC_PENDING);
    fake.store_is_slow = false;
    expect_sync(SYNC_DURABLE);
}

static void a_stop_mirrors_the_start_offset_and_a_restart_finds_the_queue(void **state)
{
    (void)state;
    serve("ab");
    assert_contains(fake.mirror.metadata, "serving=1");
    acknowledge(QUEUE_ACCEPT);
    stop();
    assert_int_equal(fake.mirror.offset, 1);
    assert_contains(fake.mirror.metadata, "serving=0");
    start();
    assert_true(runner_knows_group(t.runner, slice_of(GROUP)));
    on_runner(open_queue);
    expect_deliveries("b");
    assert_int_equal(show().stats.totals[QUEUE_TOTAL_ACCEPTED], 1);
}

static void a_failed_commit_fails_the_acknowledgement_and_the_record_comes_again(void **state)
{
    (void)state;
    serve("ab");
    fake.store_is_slow = true;
    acknowledge(QUEUE_ACCEPT);
    fake.store_is_down = true;
    fake.store_is_slow = false;
    expect_sync(SYNC_FAILED);
    expect_down(RUNNER_UNAVAILABLE, "the store is down");
    command(QUEUE_COMMAND_PAUSE, COMMAND_UNAVAILABLE);
    fake.store_is_down = false;
    expect_deliveries("ab");
}

static void a_queue_whose_store_is_lost_resumes_at_its_mirror(void **state)
{
    (void)state;
    serve("abc");
    acknowledge(QUEUE_ACCEPT);
    stop();
    fake_replace_store("second");
    start();
    on_runner(open_queue);
    expect_deliveries("bc");
    assert_contains(fake.mirror.metadata, "store=second");
}

static void write_as_other_store(struct fake_group *group, int64_t age_ms)
{
    struct mirror_metadata other = {
        {{1}}, "other", .written_ms = clock_unix_ms() - age_ms, .is_serving = true};
    struct slice text = mirror_metadata_format(&other, &fake.arena);
    memcpy(group->metadata, text.data, text.size);
    group->offset = 0;
}

static void a_queue_that_another_store_serves_is_refused(void **state)
{
    (void)state;
    write_as_other_store(&fake.mirror, 0);
    start();
    on_runner(open_queue);
    expect_down(RUNNER_REFUSED, "with store other");
    assert_int_equal(fake.mirror.commits + (int)fake.last_token, 0);
}

static void an_idle_queue_is_refused_while_its_stores_heartbeat_goes_on(void **state)
{
    (void)state;
    write_as_other_store(&fake.mirror, MIRROR_REFRESH_MS);
    write_as_other_store(&fake.heartbeat, 0);
    start();
    on_runner(open_queue);
    expect_down(RUNNER_REFUSED, "with store other");
    assert_int_equal(fake.mirror.commits + (int)fake.last_token, 0);
}

static void an_idle_queue_is_taken_over_once_the_heartbeat_has_ended(void **state)
{
    (void)state;
    write_as_other_store(&fake.mirror, MIRROR_REFRESH_MS);
    write_as_other_store(&fake.heartbeat, MIRROR_FRESH_MS);
    serve("a");
    assert_int_equal(t.downs, 0);
}

static void a_heartbeat_does_not_keep_a_queue_that_its_store_has_forgotten(void **state)
{
    (void)state;
    write_as_other_store(&fake.mirror, MIRROR_AGE_MS_MAX);
    write_as_other_store(&fake.heartbeat, 0);
    serve("a");
    assert_int_equal(t.downs, 0);
}

static void a_replaced_topic_is_read_from_its_start(void **state)
{
    (void)state;
    serve("ab");
    acknowledge(QUEUE_ACCEPT);
    expect_sync(SYNC_DURABLE);
    fake_recreate(&fake.source);
    expect_down(RUNNER_UNAVAILABLE, "replaced");
    produce("xyz");
    expect_deliveries("xyz");
    assert_int_equal(show().stats.totals[QUEUE_TOTAL_REWINDS], 1);
}

static void an_expired_lease_is_reported_and_its_record_is_delivered_again(void **state)
{
    (void)state;
    configure(20);
    serve("a");
    await(t.expiries > 0);
    on_runner(leave);
    expect_deliveries("a");
    assert_int_equal(show().stats.totals[QUEUE_TOTAL_FAILURES], 1);
}

static void a_rejected_record_is_unfinished_until_it_is_written_and_can_be_redriven(void **state)
{
    (void)state;
    serve("a");
    fake.producer_fails = true;
    acknowledge(QUEUE_REJECT);
    await(fake.produce_failures > 0);
    assert_int_equal(show().stats.dying, 1);
    assert_non_null(show().alarms[ALARM_DEAD_LETTERS]);
    fake.producer_fails = false;
    await(show().stats.unfinished == 0);
    assert_int_equal(fake.dlq.end, 1);
    assert_slice_is(record_header(fake.dlq.records[0], "holdfast-cause")->value, "rejected");

    assert_int_equal(command(QUEUE_COMMAND_LIST_LETTERS, COMMAND_OK).job_count, 1);
    assert_int_equal(command(QUEUE_COMMAND_REDRIVE, COMMAND_OK).count, 1);
    expect_deliveries("a");
    assert_int_equal(show().dead_letters, 0);
}

static void nothing_is_committed_after_the_owner_epoch_has_ended(void **state)
{
    (void)state;
    t.owner_epoch = 1;
    serve("ab");
    acknowledge(QUEUE_RENEW);
    expect_sync(SYNC_DURABLE);
    uint64_t last_token = fake.last_token;
    t.ack_type = QUEUE_ACCEPT;
    on_runner(lose_group_and_acknowledge);
    expect_sync(SYNC_FAILED);
    expect_down(RUNNER_UNAVAILABLE, "another instance");
    assert_int_equal(fake.last_token, last_token);
    t.owner_epoch = 2;
    on_runner(recheck_ownership);
    expect_deliveries("ab");
}

static void a_commit_checks_the_owner_epoch_again_just_before_the_store(void **state)
{
    (void)state;
    t.owner_epoch = 1;
    serve("a");
    acknowledge(QUEUE_RENEW);
    expect_sync(SYNC_DURABLE);
    t.loses_group_before_jobs = true;
    acknowledge(QUEUE_ACCEPT);
    expect_sync(SYNC_FAILED);
    expect_down(RUNNER_UNAVAILABLE, "no longer owns");
}

static void a_commit_of_another_owner_fences_this_one_out(void **state)
{
    (void)state;
    serve("a");
    fake.store_is_slow = true;
    acknowledge(QUEUE_ACCEPT);
    pthread_mutex_lock(&fake_lock);
    fake.version.token = ++fake.last_token;
    pthread_mutex_unlock(&fake_lock);
    fake.store_is_slow = false;
    expect_sync(SYNC_FAILED);
    expect_down(RUNNER_UNAVAILABLE, "taken over");
}

static void a_queue_that_the_gate_holds_is_down_until_it_opens(void **state)
{
    (void)state;
    serve("a");
    fake.gate_holds = true;
    expect_down(RUNNER_UNAVAILABLE, "the recovery gate holds it");
    fake.gate_holds = false;
    expect_deliveries("a");
}

static void while_the_cluster_is_in_doubt_only_acknowledgements_go_on(void **state)
{
    (void)state;
    serve("a");
    fake.cluster_is_in_doubt = true;
    acknowledge(QUEUE_REJECT);
    expect_sync(SYNC_DURABLE);
    produce("b");
    await(show().alarms[ALARM_CLUSTER] !=
          NULL); /* which takes longer than a log check's interval */
    assert_int_equal(acquired_count(), 1);
    assert_int_equal(show().unread, 0);
    command(QUEUE_COMMAND_REDRIVE, COMMAND_UNAVAILABLE);
    int mirrors = fake.mirror.commits;
    stop();
    assert_int_equal(fake.mirror.commits, mirrors);
    assert_false(fake.dlq.exists);

    start();
    on_runner(open_queue);
    await(show().is_up);
    assert_false(t.is_ready);
    fake.cluster_is_in_doubt = false;
    expect_deliveries("b");
    await(fake.dlq.end == 1);
}

static void a_pause_is_stored_and_a_replay_delivers_again(void **state)
{
    (void)state;
    serve("ab");
    acknowledge(QUEUE_ACCEPT);
    command(QUEUE_COMMAND_PAUSE, COMMAND_OK);
    stop();
    start();
    on_runner(open_queue);
    await(t.is_ready);
    assert_true(show().stats.is_paused);
    assert_int_equal(command(QUEUE_COMMAND_REPLAY, COMMAND_OK).count, 2);
    assert_int_equal(fake.mirror.offset, 0);
    command(QUEUE_COMMAND_RESUME, COMMAND_OK);
    expect_deliveries("ab");
}

static void an_eject_refuses_workers_and_gives_the_plain_group_its_offset(void **state)
{
    (void)state;
    serve("ab");
    acknowledge(QUEUE_ACCEPT);
    command(QUEUE_COMMAND_EJECT, COMMAND_CONFLICT);
    on_runner(close_queue);
    command(QUEUE_COMMAND_EJECT, COMMAND_OK);
    assert_int_equal(fake.plain.offset, 1);
    assert_int_equal(fake.mirror.offset, -1);
    assert_int_equal(fake.row_count, 0);
    await(!runner_knows_group(t.runner, slice_of(GROUP)));
    command(QUEUE_COMMAND_SHOW, COMMAND_NOT_FOUND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_new_queue_starts_at_the_plain_groups_offset_and_follows_the_log),
        TEST(a_missing_topic_leaves_no_trace_and_is_served_once_it_exists),
        TEST(an_acknowledgement_is_confirmed_only_once_its_commit_is_durable),
        TEST(a_stop_mirrors_the_start_offset_and_a_restart_finds_the_queue),
        TEST(a_failed_commit_fails_the_acknowledgement_and_the_record_comes_again),
        TEST(a_queue_whose_store_is_lost_resumes_at_its_mirror),
        TEST(a_queue_that_another_store_serves_is_refused),
        TEST(an_idle_queue_is_refused_while_its_stores_heartbeat_goes_on),
        TEST(an_idle_queue_is_taken_over_once_the_heartbeat_has_ended),
        TEST(a_heartbeat_does_not_keep_a_queue_that_its_store_has_forgotten),
        TEST(a_replaced_topic_is_read_from_its_start),
        TEST(an_expired_lease_is_reported_and_its_record_is_delivered_again),
        TEST(a_rejected_record_is_unfinished_until_it_is_written_and_can_be_redriven),
        TEST(nothing_is_committed_after_the_owner_epoch_has_ended),
        TEST(a_commit_checks_the_owner_epoch_again_just_before_the_store),
        TEST(a_commit_of_another_owner_fences_this_one_out),
        TEST(a_queue_that_the_gate_holds_is_down_until_it_opens),
        TEST(while_the_cluster_is_in_doubt_only_acknowledgements_go_on),
        TEST(a_pause_is_stored_and_a_replay_delivers_again),
        TEST(an_eject_refuses_workers_and_gives_the_plain_group_its_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
