/* The runner with its real threads, driven through its public headers as a front end drives it. */
#include "shadow/runner/runner.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/executor.h"
#include "shadow/runner/commands.h"
#include "shadow/runner/mirror_metadata.h"
#include "shadow/runner/owner_epoch.h"
#include "tests/shadow/runner/runner_fakes.h"
#include "tests/support/unit.h"

enum {
    TIMEOUT_MS = 60000
};

#define await(condition)                                                       \
    for (uint64_t end_ms = clock_monotonic_ms() + TIMEOUT_MS; !(condition);) { \
        if (clock_monotonic_ms() > end_ms) {                                   \
            fail_msg("timed out: " #condition);                                \
        }                                                                      \
        (void)poll(NULL, 0, 1);                                                \
    }

enum sync_result {
    SYNC_PENDING,
    SYNC_DURABLE,
    SYNC_FAILED,
};

/* A front end with one worker. A record's value is one character. */
static struct front_end {
    struct context env;
    int log_fd;
    struct fake_client client;
    struct runner *runner;
    _Atomic uint64_t owner_epoch;
    atomic_bool loses_group_before_jobs; /* only the runner's own thread still sees the epoch */
    pthread_t runner_thread;

    struct runner_queue *queue;
    struct runner_consumer *consumer;
    struct queue_entry *inflight[FAKE_ITEMS_MAX];
    char acquired[FAKE_ITEMS_MAX + 1]; /* the values of those */
    enum queue_ack_type ack_type;
    _Atomic enum sync_result sync;
    atomic_bool is_ready;
    atomic_int expiries;
    atomic_int downs;
    enum runner_error error_kind; /* of the first `down` */
    struct failure cause;
} t; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables): like the fakes */

/* On the runner's thread. */

static void on_expired(void *context)
{
    (void)context;
    t.expiries++;
}

static void on_ready(void *context)
{
    (void)context;
    t.is_ready = true;
}

static void leave(void)
{
    if (t.consumer != NULL) {
        runner_leave(t.consumer, t.expiries > 0 ? QUEUE_EXPIRED : QUEUE_RECALLED);
        t.consumer = NULL;
    }
}

static void on_down(void *context, enum runner_error error_kind, const char *cause)
{
    (void)context;
    t.is_ready = false;
    leave();
    if (t.downs == 0) {
        t.error_kind = error_kind;
        failure_set(&t.cause, "%s", cause);
    }
    t.downs++;
}

static void on_work(void *context)
{
    (void)context;
}

static void on_synced(void *context, bool is_durable)
{
    (void)context;
    t.sync = is_durable ? SYNC_DURABLE : SYNC_FAILED;
}

static void open_queue(void)
{
    static const struct runner_queue_events events = {on_ready, on_down, on_work};
    t.runner_thread = pthread_self();
    t.queue = runner_open(t.runner, GROUP, TOPIC, &events, NULL);
}

static void close_queue(void)
{
    leave();
    if (t.queue != NULL) {
        runner_close(t.queue);
    }
    t.queue = NULL;
    t.is_ready = false;
}

static void acquire_all(void)
{
    if (t.consumer == NULL && t.is_ready) {
        t.consumer = runner_join(t.queue, (struct queue_lease_shape){0, 1}, on_expired, NULL);
    }
    struct queue_delivery delivery;
    while (t.consumer != NULL && runner_acquire(t.consumer, SIZE_MAX, &delivery)) {
        size_t count = strlen(t.acquired);
        t.inflight[count] = delivery.entry;
        t.acquired[count] = (char)delivery.record->value.data[0];
    }
}

static void acknowledge_first(void)
{
    runner_acknowledge(t.consumer, t.inflight[0], t.ack_type);
    t.sync = SYNC_PENDING;
    runner_sync(t.queue, on_synced, NULL);
}

static void lose_group_and_acknowledge(void)
{
    t.owner_epoch = 0;
    acknowledge_first();
}

static void recheck_ownership(void)
{
    runner_recheck_ownership(t.runner, GROUP);
}

/* On the test's thread. */

struct runner_step {
    struct task task;
    void (*run)(void);
    struct completion completion;
};

static void run_step(struct task *task)
{
    struct runner_step *step = CONTAINER_OF(task, struct runner_step, task);
    step->run();
    completion_signal(&step->completion);
}

static void on_runner(void (*run)(void))
{
    struct runner_step step = {.run = run};
    completion_init(&step.completion);
    mailbox_post(runner_mailbox(t.runner), &step.task, run_step);
    completion_wait(&step.completion);
}

static void configure(uint64_t lease_ms)
{
    struct settings *settings = settings_new();
    settings->queues = (struct queue_settings){
        .defaults = {.lease_ms = lease_ms, .max_deliveries = 3, .read_ahead_bytes = 1 << 20},
        .count_max = 10,
        .memory_bytes = 1 << 28,
    };
    if (t.env.settings == NULL) {
        t.env.settings = settings_source_new(settings);
    } else {
        settings_publish(t.env.settings, settings);
    }
}

static struct group_epoch epoch_of(void *context, const char *group)
{
    (void)context, (void)group;
    bool is_lost = t.loses_group_before_jobs && !pthread_equal(pthread_self(), t.runner_thread);
    return (struct group_epoch){.number = is_lost ? 0 : t.owner_epoch};
}

static void start(void)
{
    t.runner = runner_new(&t.env);
    runner_set_gate(t.runner, (struct gate *)&fake);
    if (t.owner_epoch != 0) {
        runner_set_ownership(t.runner, (struct owner_epoch_source){.epoch_of = epoch_of});
    }
    runner_start(t.runner, fake_client_of(&t.client));
    await(runner_has_discovered(t.runner));
}

static void stop(void)
{
    runner_stop(t.runner);
    close_queue();
    runner_free(t.runner);
}

static void produce(const char *values)
{
    for (; *values != '\0'; values++) {
        fake_append(&fake.source, (struct record){.value = {(const uint8_t *)values, 1}});
    }
}

static size_t acquired_count(void)
{
    on_runner(acquire_all);
    return strlen(t.acquired);
}

static void expect_deliveries(const char *values)
{
    memset(t.acquired, 0, sizeof t.acquired);
    await(acquired_count() >= strlen(values));
    assert_string_equal(t.acquired, values);
}

static void serve(const char *values)
{
    produce(values);
    start();
    on_runner(open_queue);
    expect_deliveries(values);
}

/* Acknowledges the first record of the last deliveries. */
static void acknowledge(enum queue_ack_type ack_type)
{
    t.ack_type = ack_type;
    on_runner(acknowledge_first);
}

static void expect_sync(enum sync_result result)
{
    await(t.sync != SYNC_PENDING);
    assert_int_equal(t.sync, result);
}

static void expect_down(enum runner_error error_kind, const char *cause)
{
    await(t.downs > 0);
    assert_int_equal(t.error_kind, error_kind);
    assert_contains(t.cause.cause, cause);
}

static void on_command_done(struct command *command)
{
    completion_signal(command->context);
}

/* Only the result's numbers may be read: its arena is gone. */
static struct queue_command command(enum queue_command_kind kind, enum command_status status)
{
    struct completion completion;
    completion_init(&completion);
    struct queue_command cmd = {.kind = kind, .group = GROUP, .time_ms = -1, .limit = 10};
    cmd.command = (struct command){.peer = "test", .done = on_command_done, .context = &completion};
    runner_submit_command(t.runner, &cmd);
    completion_wait(&completion);
    arena_fini(&cmd.arena);
    assert_int_equal(cmd.command.status, status);
    return cmd;
}

static struct queue_summary show(void)
{
    return command(QUEUE_COMMAND_SHOW, COMMAND_OK).summary;
}

static int set_up(void **state)
{
    (void)state;
    t = (struct front_end){.log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC)};
    t.env = (struct context){.log = log_new(t.log_fd), .metrics = metrics_new()};
    configure(TIMEOUT_MS);
    fakes_init(&t.client);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    fake.store_is_slow = false;
    stop();
    fakes_fini();
    settings_source_free(t.env.settings);
    metrics_free(t.env.metrics);
    log_free(t.env.log);
    return close(t.log_fd);
}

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

static void a_queue_that_another_store_serves_is_refused(void **state)
{
    (void)state;
    struct mirror_metadata other = {
        {{1}}, "other", .written_ms = clock_unix_ms(), .is_serving = true};
    struct slice text = mirror_metadata_format(&other, &fake.arena);
    memcpy(fake.mirror.metadata, text.data, text.size);
    fake.mirror.offset = 0;
    start();
    on_runner(open_queue);
    expect_down(RUNNER_REFUSED, "with store other");
    assert_int_equal(fake.mirror.commits + (int)fake.last_token, 0);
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

    assert_int_equal(command(QUEUE_COMMAND_LIST_LETTERS, COMMAND_OK).letter_count, 1);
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
    await(show().is_loaded);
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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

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
