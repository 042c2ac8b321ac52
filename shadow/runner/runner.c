/* The runner's thread: its life, its loop and its timers. */
#include <poll.h>
#include <utlist.h>

#include "base/clock.h"
#include "shadow/runner/dead_letters.h"
#include "shadow/runner/topic_lookup.h"

enum {
    SLEEP_MAX_MS = 500,      /* a stall within a sleep goes unnoticed, so sleeps are short */
    EXCUSED_STALL_MS = 2000, /* after a longer stall, workers may have given up on us */
    ROUND_GAP_MS = 1000,
};

struct runner_timer {
    struct runner *runner;
    void (*fire)(void *context);
    void *context;
    struct heap_node node;
};

static struct time_reading read_clocks(void)
{
    return (struct time_reading){clock_monotonic_ms(), clock_unix_ms()};
}

static void keep_time(struct runner *runner, uint64_t slept_ms)
{
    bool doubted = runner->time.doubts_wall_clock;
    queue_clock_update(&runner->time, read_clocks(), slept_ms);
    if (runner->time.doubts_wall_clock && !doubted) {
        log_warn(runner->env->log, "the wall clock jumped; for five minutes, queues go by the "
                                   "earlier of the old and the new time");
    }
}

uint64_t runner_now_ms(struct runner *runner)
{
    keep_time(runner, 0);
    return runner->time.now_ms;
}

uint64_t runner_recent_ms(const struct runner *runner)
{
    return runner->time.now_ms;
}

uint64_t runner_next_round_ms(uint64_t last_ms, uint64_t interval_ms)
{
    return (last_ms + ROUND_GAP_MS + interval_ms - 1) / interval_ms * interval_ms;
}

struct runner_timer *runner_timer_new(struct runner *runner, void (*fire)(void *context),
                                      void *context)
{
    struct runner_timer *timer = mem_alloc(sizeof *timer);
    *timer = (struct runner_timer){.runner = runner, .fire = fire, .context = context};
    return timer;
}

void runner_timer_set(struct runner_timer *timer, uint64_t delay_ms)
{
    uint64_t now_ms = runner_now_ms(timer->runner);
    heap_set(&timer->runner->timers, &timer->node,
             delay_ms < UINT64_MAX - now_ms ? now_ms + delay_ms : UINT64_MAX);
}

void runner_timer_cancel(struct runner_timer *timer)
{
    heap_remove(&timer->runner->timers, &timer->node);
}

void runner_timer_free(struct runner_timer *timer)
{
    if (timer != NULL) {
        runner_timer_cancel(timer);
        free(timer);
    }
}

/* The count is bounded, so that a timer that keeps setting itself cannot starve the tasks. */
static void fire_timers(struct runner *runner)
{
    uint64_t now_ms = runner->time.now_ms;
    for (size_t left = runner->timers.count; left > 0 && heap_first_key(&runner->timers) <= now_ms;
         left--) {
        struct runner_timer *timer =
            CONTAINER_OF(heap_first(&runner->timers), struct runner_timer, node);
        runner_timer_cancel(timer);
        timer->fire(timer->context);
    }
}

void runner_wake(void *context)
{
    struct runner *runner = context;
    runner->has_client_events = true;
    executor_wake(runner->executor);
}

static void excuse_stall(struct runner *runner)
{
    uint64_t stalled_ms = runner->time.stalled_ms;
    runner->time.stalled_ms = 0;
    if (stalled_ms < EXCUSED_STALL_MS || runner->loaded_count == 0) {
        return;
    }
    log_warn(runner->env->log, "queues were stalled; that counts against no record",
             log_number("ms", (int64_t)stalled_ms));
    for (struct queue_instance *s = runner->instances; s != NULL; s = s->hh.next) {
        if (s->queue != NULL) {
            queue_excuse_stall(s->queue, queue_instance_now_ms(s));
        }
    }
}

static void adopt_settings(struct runner *runner, const struct settings *settings)
{
    settings_release(runner->settings);
    runner->settings = settings;
    payload_cache_set_limits(runner->cache, settings->queues.disk_cache_bytes,
                             settings->queues.memory_bytes / CACHE_MEMORY_PART);
}

static size_t fetch_bytes(const struct settings *settings)
{
    return settings->queues.memory_bytes / FETCH_MEMORY_PART;
}

/* A reload may have changed the credentials, so the clients are opened afresh. */
static void follow_settings(struct runner *runner)
{
    const struct settings *newest = settings_acquire(runner->env->settings);
    if (settings_as_configured(newest) != settings_as_configured(runner->settings) ||
        newest->failover.serial != runner->settings->failover.serial) {
        dlq_producers_retire(runner);
        consumer_pool_reconfigure(runner->fetch_pool, fetch_bytes(newest));
    }
    if (newest != runner->settings) {
        for (struct queue_instance *s = runner->instances; s != NULL; s = s->hh.next) {
            queue_instance_schedule(s);
        }
    }
    adopt_settings(runner, newest);
}

void runner_await_settings(struct runner *runner, bool awaits)
{
    runner->awaits_settings = awaits;
}

static void step_queue_instances(struct runner *runner)
{
    size_t count = 0;
    struct queue_instance *s;
    DL_COUNT2(runner->scheduled, s, count, scheduled_next);
    while (count-- > 0 && runner->scheduled != NULL) {
        queue_instance_step(runner->scheduled);
    }
}

static int sleep_ms(struct runner *runner)
{
    uint64_t now_ms = runner_now_ms(runner);
    uint64_t due_ms = heap_first_key(&runner->timers);
    if (runner->scheduled != NULL || due_ms <= now_ms) {
        return 0;
    }
    if (runner->timers.count == 0) {
        return -1;
    }
    return due_ms - now_ms < SLEEP_MAX_MS ? (int)(due_ms - now_ms) : SLEEP_MAX_MS;
}

static bool has_ended(const struct runner *runner)
{
    if (!runner->is_stopping || runner->jobs > 0 || runner->scheduled != NULL) {
        return false;
    }
    for (const struct queue_instance *s = runner->instances; s != NULL; s = s->hh.next) {
        if (s->queue != NULL && !s->commit.has_final_commit) {
            return false;
        }
    }
    return true;
}

static int tick(void *context)
{
    struct runner *runner = context;
    if (atomic_exchange(&runner->has_client_events, false)) {
        queue_instances_schedule_woken(runner);
        dlq_producers_poll(runner);
    }
    fire_timers(runner);
    step_queue_instances(runner);
    batchers_flush(runner);
    return sleep_ms(runner);
}

/* Brings the clock and the settings up to date before any task runs. */
static void await_work(void *context, int fd, int timeout_ms)
{
    struct runner *runner = context;
    (void)poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms);
    keep_time(runner, timeout_ms < 0 ? UINT64_MAX : (uint64_t)timeout_ms);
    excuse_stall(runner);
    follow_settings(runner);
}

static void begin_to_stop(struct runner *runner)
{
    runner->stop_began_ms = clock_monotonic_ms();
    runner->is_stopping = true;
    runner_timer_cancel(runner->discovery);
    for (struct queue_instance *s = runner->instances; s != NULL; s = s->hh.next) {
        queue_instance_schedule(s);
    }
}

/* Runs on until every queue has made its last commit and every job has ended. */
static void drain(void *context)
{
    struct runner *runner = context;
    begin_to_stop(runner);
    for (int timeout_ms = tick(runner); !has_ended(runner); timeout_ms = tick(runner)) {
        executor_run_once(runner->executor, timeout_ms);
    }
}

struct runner *runner_new(const struct context *env)
{
    struct runner *runner = mem_alloc(sizeof *runner);
    runner->env = env;
    metrics_limit(env->metrics, "queue_limits.count");
    metrics_limit(env->metrics, "queue_limits.memory");
    runner->executor = executor_new((struct executor_config){
        .name = "queues", .context = runner, .tick = tick, .wait = await_work, .finish = drain});
    runner->store_executor = executor_new((struct executor_config){.name = "queue-store"});
    runner->commits = (struct batcher){commit_write_all, .executor = runner->store_executor};
    heartbeat_init(runner);
    runner->dlq_executor = executor_new((struct executor_config){.name = "queue-dlq"});
    for (size_t i = 0; i < CLUSTER_EXECUTORS; i++) {
        runner->cluster_executors[i] =
            executor_new((struct executor_config){.name = "queue-cluster"});
    }
    runner->producers = dlq_producers_new();
    runner->lookups = topic_lookups_new();
    runner->group_configs.work = group_config_describe_all;
    runner->cache_file = cache_file_new(env->log, cache_file_free_space);
    runner->cache = payload_cache_new(runner->cache_file, env->metrics);
    runner->discovery = runner_timer_new(runner, load_discover, runner);
    pthread_mutex_init(&runner->lock, NULL);
    pthread_mutex_init(&runner->wake_lock, NULL);
    queue_clock_init(&runner->time, read_clocks());
    adopt_settings(runner, settings_acquire(env->settings));
    return runner;
}

struct mailbox *runner_mailbox(struct runner *runner)
{
    return executor_mailbox(runner->executor);
}

void runner_set_gate(struct runner *runner, struct gate *gate)
{
    runner->gate = gate;
}

void runner_start(struct runner *runner, const struct client *client)
{
    runner->client = client;
    queue_clock_init(&runner->time, read_clocks());
    adopt_settings(runner, settings_acquire(runner->env->settings));
    runner->fetch_pool =
        consumer_pool_new(runner->env, client, fetch_bytes(runner->settings),
                          metrics_limit(runner->env->metrics, "queue_limits.memory"));
    if (!runner->is_discovered) {
        runner_timer_set(runner->discovery, 0);
    }
    runner->initial_lags = initial_lags_new(runner);
    executor_start(runner->store_executor);
    executor_start(runner->dlq_executor);
    cache_file_start(runner->cache_file, runner->settings->state_dir);
    for (size_t i = 0; i < CLUSTER_EXECUTORS; i++) {
        executor_start(runner->cluster_executors[i]);
    }
    executor_start(runner->executor);
}

uint64_t runner_stopping_ms(struct runner *runner)
{
    return runner->is_stopping ? clock_monotonic_ms() - runner->stop_began_ms : 0;
}

/* With no thread left, refuses the commands that have come since. */
static void run_leftovers(struct runner *runner)
{
    while (mailbox_run(runner_mailbox(runner)) > 0 || runner->scheduled != NULL) {
        step_queue_instances(runner);
    }
}

void runner_stop(struct runner *runner)
{
    executor_stop(runner->executor);
    if (!runner->is_stopping) { /* it was never started */
        begin_to_stop(runner);
    }
    executor_stop(runner->store_executor);
    executor_stop(runner->dlq_executor);
    cache_file_stop(runner->cache_file);
    for (size_t i = 0; i < CLUSTER_EXECUTORS; i++) {
        executor_stop(runner->cluster_executors[i]);
    }
    consumer_pool_stop(runner->fetch_pool);
    runner->has_stopped = true;
    run_leftovers(runner);
}

void runner_free(struct runner *runner)
{
    runner->has_stopped = true; /* even if it was neither started nor stopped */
    run_leftovers(runner);
    while (runner->instances != NULL) {
        queue_instance_free(runner->instances);
    }
    consumer_pool_free(runner->fetch_pool);
    dlq_producers_free(runner->producers);
    batchers_fini(&runner->batchers);
    topic_lookups_free(runner->lookups);
    payload_cache_free(runner->cache);
    cache_file_free(runner->cache_file);
    store_close(runner->store);
    initial_lags_free(runner->initial_lags);
    runner_timer_free(runner->discovery);
    heap_fini(&runner->timers);
    quota_table_fini(&runner->quotas.table);
    settings_release(runner->settings);
    pthread_mutex_destroy(&runner->lock);
    pthread_mutex_destroy(&runner->wake_lock);
    for (size_t i = 0; i < CLUSTER_EXECUTORS; i++) {
        executor_free(runner->cluster_executors[i]);
    }
    executor_free(runner->dlq_executor);
    executor_free(runner->store_executor);
    executor_free(runner->executor);
    free(runner);
}
