/* runner_front_end: drives the runner with its real threads through its public headers. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "base/executor.h"
#include "shadow/runner/commands.h"
#include "shadow/runner/mirror_metadata.h"
#include "shadow/runner/owner_epoch.h"
#include "shadow/runner/runner.h"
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

    struct queue_start start_setting; /* these two take effect with configure() */
    uint64_t abandon_after_ms;

    struct runner_queue *queue;
    struct runner_consumer *consumer;
    struct queue_entry *inflight[FAKE_ITEMS_MAX];
    char acquired[FAKE_ITEMS_MAX + 1]; /* the values of those */
    enum queue_ack_type ack_type;
    _Atomic enum sync_result sync;
    atomic_bool is_ready;
    bool was_asked; /* where to start */
    enum runner_trouble trouble;
    atomic_int expiries;
    atomic_int downs;
    enum runner_error error_kind; /* of the first `down` */
    struct failure cause;
} t; /* NOLINT(cppcoreguidelines-avoid-non-const-global-variables): like the fakes */

/* On the runner's thread. */

static inline void on_expired(void *context)
{
    (void)context;
    t.expiries++;
}

static inline void on_ready(void *context)
{
    (void)context;
    t.is_ready = true;
}

static inline void leave(void)
{
    if (t.consumer != NULL) {
        runner_leave(t.consumer, t.expiries > 0 ? QUEUE_EXPIRED : QUEUE_RECALLED);
        t.consumer = NULL;
    }
}

static inline void on_down(void *context, enum runner_error error_kind, const char *cause)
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

static inline void on_work(void *context)
{
    (void)context;
}

static inline void on_synced(void *context, bool is_durable)
{
    (void)context;
    t.sync = is_durable ? SYNC_DURABLE : SYNC_FAILED;
}

static inline void open_queue(void)
{
    static const struct runner_queue_events events = {on_ready, on_down, on_work};
    t.runner_thread = pthread_self();
    t.queue = runner_open(t.runner, GROUP, TOPIC, &events, NULL);
}

static inline void close_queue(void)
{
    leave();
    if (t.queue != NULL) {
        runner_close(t.queue);
    }
    t.queue = NULL;
    t.is_ready = false;
}

static inline void acquire_all(void)
{
    if (t.consumer == NULL && t.is_ready) {
        t.consumer = runner_join(t.queue, (struct queue_lease_shape){0, 1}, on_expired, NULL);
    }
    struct queue_delivery delivery;
    const struct queue_room one = {.records = 1, .takes_one = true};
    while (t.consumer != NULL && runner_acquire(t.consumer, NULL, one, &delivery)) {
        size_t count = strlen(t.acquired);
        t.inflight[count] = delivery.entry;
        t.acquired[count] = (char)delivery.record->value.data[0];
    }
}

static inline void acknowledge_first(void)
{
    runner_acknowledge(t.consumer, t.inflight[0], t.ack_type);
    t.sync = SYNC_PENDING;
    runner_sync(t.queue, on_synced, NULL);
}

static inline void lose_group_and_acknowledge(void)
{
    t.owner_epoch = 0;
    acknowledge_first();
}

static inline void recheck_ownership(void)
{
    runner_recheck_ownership(t.runner, GROUP);
}

/* On the test's thread. */

struct runner_step {
    struct task task;
    void (*run)(void);
    struct completion completion;
};

static inline void run_step(struct task *task)
{
    struct runner_step *step = CONTAINER_OF(task, struct runner_step, task);
    step->run();
    completion_signal(&step->completion);
}

static inline void on_runner(void (*run)(void))
{
    struct runner_step step = {.run = run};
    completion_init(&step.completion);
    mailbox_post(runner_mailbox(t.runner), &step.task, run_step);
    completion_wait(&step.completion);
}

static inline void configure(uint64_t lease_ms)
{
    struct settings *settings = settings_new();
    settings->state_dir = "."; /* nothing is written there, since the payload cache is off */
    settings->queues = (struct queue_settings){
        .defaults = {.lease_ms = lease_ms, .max_deliveries = 3, .read_ahead_bytes = 1 << 20},
        .count_max = 10,
        .abandon_after_ms = t.abandon_after_ms,
        .memory_bytes = 1 << 28,
    };
    settings->queues.defaults.start = t.start_setting;
    if (t.env.settings == NULL) {
        t.env.settings = settings_source_new(settings);
    } else {
        settings_publish(t.env.settings, settings);
    }
}

static inline struct group_epoch epoch_of(void *context, const char *group)
{
    (void)context, (void)group;
    bool is_lost = t.loses_group_before_jobs && !pthread_equal(pthread_self(), t.runner_thread);
    return (struct group_epoch){.number = is_lost ? 0 : t.owner_epoch};
}

static inline void start(void)
{
    t.runner = runner_new(&t.env);
    runner_set_gate(t.runner, (struct gate *)&fake);
    if (t.owner_epoch != 0) {
        runner_set_ownership(t.runner, (struct owner_epoch_source){.epoch_of = epoch_of});
    }
    runner_start(t.runner, fake_client_of(&t.client));
    await(runner_has_discovered(t.runner));
}

static inline void stop(void)
{
    runner_stop(t.runner);
    close_queue();
    runner_free(t.runner);
}

static inline void produce(const char *values)
{
    for (; *values != '\0'; values++) {
        fake_append(&fake.source, (struct record){.value = {(const uint8_t *)values, 1}});
    }
}

static inline size_t acquired_count(void)
{
    on_runner(acquire_all);
    return strlen(t.acquired);
}

static inline void expect_deliveries(const char *values)
{
    memset(t.acquired, 0, sizeof t.acquired);
    await(acquired_count() >= strlen(values));
    assert_string_equal(t.acquired, values);
}

static inline void serve(const char *values)
{
    produce(values);
    start();
    on_runner(open_queue);
    expect_deliveries(values);
}

/* Acknowledges the first record of the last deliveries. */
static inline void acknowledge(enum queue_ack_type ack_type)
{
    t.ack_type = ack_type;
    on_runner(acknowledge_first);
}

static inline void expect_sync(enum sync_result result)
{
    await(t.sync != SYNC_PENDING);
    assert_int_equal(t.sync, result);
}

static inline void expect_down(enum runner_error error_kind, const char *cause)
{
    await(t.downs > 0);
    assert_int_equal(t.error_kind, error_kind);
    assert_contains(t.cause.cause, cause);
}

static inline void on_command_done(struct command *command)
{
    completion_signal(command->context);
}

/* Only the result's numbers may be read: its arena is gone. */
static inline struct queue_command command(enum queue_command_kind kind, enum command_status status)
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

static inline struct queue_summary show(void)
{
    return command(QUEUE_COMMAND_SHOW, COMMAND_OK).summary;
}

static inline int set_up(void **state)
{
    (void)state;
    t = (struct front_end){.log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC)};
    t.env = (struct context){.log = log_new(t.log_fd), .metrics = metrics_new()};
    configure(TIMEOUT_MS);
    fakes_init(&t.client);
    return 0;
}

static inline int tear_down(void **state)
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

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
