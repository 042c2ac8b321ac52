/* The runner's thread: its life, its loop and its timers. */
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "shadow/runner/dead_letters.h"

enum {
    NAP_MAX_MS = 500, /* a stall that falls within a sleep goes unnoticed, so they are short */
    EXCUSED_STALL_MS = 2000, /* after a longer one, workers may have given up on us */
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

/* Counted, so that a timer that keeps setting itself cannot shut out the mailbox. */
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

void runner_wake(void *runner)
{
    (void)eventfd_write(((struct runner *)runner)->wake_fd, 1);
}

static void take_arrivals(struct runner *runner)
{
    eventfd_t count = 0;
    (void)eventfd_read(runner->wake_fd, &count);
    for (struct queue_instance *s = runner->queue_instances; s != NULL; s = s->hh.next) {
        if (atomic_exchange(&s->reading.has_news, false)) {
            queue_instance_stir(s);
        }
    }
    outboxes_poll(runner);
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
    for (struct queue_instance *s = runner->queue_instances; s != NULL; s = s->hh.next) {
        if (s->queue != NULL) {
            queue_excuse(s->queue, queue_instance_now_ms(s));
        }
    }
}

static void adopt_settings(struct runner *runner, const struct settings *settings)
{
    settings_release(runner->settings);
    runner->settings = settings;
    runner->feeds.limit_bytes = settings->queues.memory_bytes / FEEDS_MEMORY_PART;
}

/* A reload may have changed the credentials, so the clients are opened afresh. */
static void follow_settings(struct runner *runner)
{
    const struct settings *newest = settings_acquire(runner->env->settings);
    if (newest != runner->settings) {
        outboxes_retire(runner);
        for (struct queue_instance *s = runner->queue_instances; s != NULL; s = s->hh.next) {
            reading_close(s);
            queue_instance_stir(s);
        }
    }
    adopt_settings(runner, newest);
}

static void step_queue_instances(struct runner *runner)
{
    size_t count = 0;
    struct queue_instance *s;
    DL_COUNT2(runner->stirred, s, count, stirred_next);
    while (count-- > 0 && runner->stirred != NULL) {
        queue_instance_step(runner->stirred);
    }
}

static int sleep_ms(struct runner *runner)
{
    uint64_t now_ms = runner_now_ms(runner);
    uint64_t due_ms = heap_first_key(&runner->timers);
    if (runner->stirred != NULL || due_ms <= now_ms) {
        return 0;
    }
    if (runner->timers.count == 0) {
        return -1;
    }
    return due_ms - now_ms < NAP_MAX_MS ? (int)(due_ms - now_ms) : NAP_MAX_MS;
}

static bool has_ended(const struct runner *runner)
{
    if (!runner->is_stopping || runner->jobs > 0 || runner->stirred != NULL) {
        return false;
    }
    for (const struct queue_instance *s = runner->queue_instances; s != NULL; s = s->hh.next) {
        if (s->queue != NULL && !s->saving.has_parted) {
            return false;
        }
    }
    return true;
}

static void *run(void *context)
{
    struct runner *runner = context;
    pthread_setname_np(pthread_self(), "queues");
    queue_clock_init(&runner->time, read_clocks());
    if (!runner->is_discovered) {
        runner_timer_set(runner->discovery, 0);
    }
    runner->forecasts = initial_lags_new(runner);
    while (!has_ended(runner)) {
        struct pollfd fds[] = {{.fd = mailbox_fd(runner->mailbox), .events = POLLIN},
                               {.fd = runner->wake_fd, .events = POLLIN}};
        int timeout_ms = sleep_ms(runner);
        (void)poll(fds, COUNT_OF(fds), timeout_ms);
        keep_time(runner, timeout_ms < 0 ? UINT64_MAX : (uint64_t)timeout_ms);
        excuse_stall(runner);
        follow_settings(runner);
        mailbox_run(runner->mailbox);
        if (fds[1].revents != 0) {
            take_arrivals(runner);
        }
        fire_timers(runner);
        step_queue_instances(runner);
    }
    return NULL;
}

struct runner *runner_new(const struct context *env)
{
    struct runner *runner = mem_alloc(sizeof *runner);
    runner->env = env;
    metrics_limit(env->metrics, "queue_limits.count");
    runner->mailbox = mailbox_new();
    runner->outboxes = outboxes_new();
    runner->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    CHECK(runner->wake_fd >= 0);
    runner->discovery = runner_timer_new(runner, load_discover, runner);
    pthread_mutex_init(&runner->lock, NULL);
    queue_clock_init(&runner->time, read_clocks());
    runner->feeds.cut_fetches = metrics_limit(env->metrics, "queue_limits.memory");
    adopt_settings(runner, settings_acquire(env->settings));
    return runner;
}

struct mailbox *runner_mailbox(struct runner *runner)
{
    return runner->mailbox;
}

static void stop_crews(struct runner *runner)
{
    executor_stop(&runner->store_executor);
    executor_stop(&runner->letter_executor);
    for (size_t i = 0; i < CLUSTER_CREWS; i++) {
        executor_stop(&runner->cluster_crews[i]);
    }
}

void runner_obey(struct runner *runner, struct gate *gate)
{
    runner->gate = gate;
}

bool runner_start(struct runner *runner, const struct topology *topology, struct failure *failure)
{
    runner->topology = topology;
    executor_start(&runner->store_executor, "queue-store");
    executor_start(&runner->letter_executor, "queue-letters");
    for (size_t i = 0; i < CLUSTER_CREWS; i++) {
        executor_start(&runner->cluster_crews[i], "queue-cluster");
    }
    int error = pthread_create(&runner->thread, NULL, run, runner);
    if (error != 0) {
        stop_crews(runner);
        return failure_set(failure, "cannot start the queues' thread: %s", strerror(error));
    }
    runner->is_started = true;
    return true;
}

uint64_t runner_stopping_ms(struct runner *runner)
{
    return runner->is_stopping ? clock_monotonic_ms() - runner->stop_began_ms : 0;
}

static void begin_to_stop(struct task *task)
{
    struct runner *runner = CONTAINER_OF(task, struct runner, stop_task);
    runner->stop_began_ms = clock_monotonic_ms();
    runner->is_stopping = true;
    runner_timer_cancel(runner->discovery);
    for (struct queue_instance *s = runner->queue_instances; s != NULL; s = s->hh.next) {
        queue_instance_stir(s);
    }
}

/* With no thread left, refuses the orders that have come since. */
static void run_leftovers(struct runner *runner)
{
    while (mailbox_run(runner->mailbox) > 0 || runner->stirred != NULL) {
        step_queue_instances(runner);
    }
}

void runner_stop(struct runner *runner)
{
    mailbox_post(runner->mailbox, &runner->stop_task, begin_to_stop);
    if (runner->is_started) {
        pthread_join(runner->thread, NULL);
        runner->is_started = false;
        stop_crews(runner);
    }
    run_leftovers(runner);
}

void runner_free(struct runner *runner)
{
    CHECK(!runner->is_started);
    run_leftovers(runner);
    while (runner->queue_instances != NULL) {
        queue_instance_free(runner->queue_instances);
    }
    outboxes_free(runner->outboxes);
    store_close(runner->store);
    initial_lags_free(runner->forecasts);
    runner_timer_free(runner->discovery);
    heap_fini(&runner->timers);
    settings_release(runner->settings);
    pthread_mutex_destroy(&runner->lock);
    close(runner->wake_fd);
    mailbox_free(runner->mailbox);
    free(runner);
}
