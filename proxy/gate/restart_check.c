#include "proxy/gate/restart_check.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/executor.h"
#include "proxy/gate/outage_detector.h"
#include "proxy/gate/rollback.h"

enum {
    TICK_MS = 1000,
    RETRY_MS = 50,      /* while connections wait */
    PATIENCE_MS = 5000, /* of those, for holdfast's own access and for leaders that are loading */
    LEDGER_PATIENCE_MS = 2000,
};

enum check_state {
    CHECK_IDLE,        /* the ledger has no topic to compare */
    CHECK_DUE,         /* and new connections wait */
    CHECK_UNCONFIRMED, /* a loss was seen, but perhaps through a stale broker: they wait on */
    CHECK_LATE,        /* it could not be made in time, and they do not */
    CHECK_PARTIAL,     /* some partitions are left, and they wait for one round */
    CHECK_COMPLETE,    /* until the next outage */
};

struct restart_check {
    const struct context *env;
    const struct client *client;
    struct gate *gate;
    struct outage_detector *outage_detector;
    struct executor *executor;

    bool has_begun; /* `comparison` has its records, since the last outage */
    struct rollback_check comparison;
    size_t leaderless;
    uint64_t leaders_ready_ms; /* until then, a leader that gives no offsets may be loading */
    struct check_wait *waits;
    uint64_t waiting_since_ms;

    pthread_mutex_t lock; /* for other threads to read these */
    bool is_running;
    enum check_state state;
};

static int tick(void *context);
static void await_break(void *context, int fd, int timeout_ms);
static void release_waits(void *context);

struct restart_check *restart_check_new(const struct context *env, const struct client *client,
                                        struct gate *gate)
{
    struct restart_check *r = mem_alloc(sizeof *r);
    *r = (struct restart_check){.env = env, .client = client, .gate = gate};
    r->executor = executor_new((struct executor_config){.name = "gate-restart",
                                                        .context = r,
                                                        .tick = tick,
                                                        .wait = await_break,
                                                        .finish = release_waits});
    r->outage_detector = outage_detector_new(env, client, executor_stop_fd(r->executor));
    pthread_mutex_init(&r->lock, NULL);
    return r;
}

void restart_check_free(struct restart_check *r)
{
    rollback_check_fini(&r->comparison);
    outage_detector_free(r->outage_detector);
    executor_free(r->executor);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

static void enter(struct restart_check *r, enum check_state state)
{
    pthread_mutex_lock(&r->lock);
    r->state = state;
    pthread_mutex_unlock(&r->lock);
    gate_doubt_cluster(r->gate,
                       state == CHECK_DUE || state == CHECK_UNCONFIRMED || state == CHECK_LATE);
}

static void release_waits(void *context)
{
    struct restart_check *r = context;
    while (r->waits != NULL) {
        struct check_wait *wait = r->waits;
        r->waits = wait->next;
        mailbox_post(wait->mailbox, &wait->task, wait->resume);
    }
}

static bool have_waited(const struct restart_check *r, uint64_t patience_ms)
{
    return r->waits != NULL && clock_monotonic_ms() >= r->waiting_since_ms + patience_ms;
}

/* A loss counts only if a second comparison finds it too. A broker that is cut off describes the
 * past as a restored cluster does, and another instance may just have adopted the cluster. */
static bool run_round(struct restart_check *r, const struct settings *settings,
                      struct rollback_round *round, struct failure *failure)
{
    if (!rollback_check_run(&r->comparison, r->client, round, failure)) {
        return false;
    }
    if (!round->has_gone_back) {
        return true;
    }
    if (!round->is_other_cluster && !client_confirm_view(r->client, NULL, failure)) {
        if (r->state != CHECK_UNCONFIRMED) {
            log_warn(r->env->log,
                     "the cluster may have gone back; clients wait until that is known",
                     log_text("sign", round->sign.cause), log_text("cause", failure->cause));
        }
        enter(r, CHECK_UNCONFIRMED);
        r->has_begun = false;
        return false;
    }
    (void)ledger_follow_store(gate_ledger(r->gate));
    return rollback_check_begin(&r->comparison, r->gate, &settings->policy, failure) &&
           rollback_check_run(&r->comparison, r->client, round, failure);
}

/* Returns whether those who wait may go on. */
static bool compare(struct restart_check *r, const struct settings *settings,
                    struct failure *failure)
{
    if (!r->has_begun) {
        enter(r, r->state == CHECK_LATE || r->state == CHECK_UNCONFIRMED ? r->state : CHECK_DUE);
        r->has_begun = outage_detector_begin(r->outage_detector, failure) &&
                       rollback_check_begin(&r->comparison, r->gate, &settings->policy, failure);
        r->leaderless = SIZE_MAX;
    }
    struct rollback_round round = {0};
    /* Nothing gets through a held gate, and opening it takes a whole check. */
    if (!r->has_begun ||
        (gate_posture(r->gate).stage != GATE_HELD && !run_round(r, settings, &round, failure))) {
        return r->state == CHECK_PARTIAL;
    }
    if (round.has_gone_back) {
        gate_see_rollback(r->gate, round.sign.cause);
    }
    if (round.leaderless != r->leaderless) {
        r->leaderless = round.leaderless;
        r->leaders_ready_ms = clock_monotonic_ms() + PATIENCE_MS;
    }
    bool is_over = round.has_gone_back || round.leaderless + round.unanswered == 0;
    if (is_over) {
        rollback_check_fini(&r->comparison);
    }
    enter(r, is_over ? CHECK_COMPLETE : CHECK_PARTIAL);
    return is_over || round.unanswered == 0 || clock_monotonic_ms() >= r->leaders_ready_ms;
}

/* Returns whether those who wait may go on. */
static bool step(struct restart_check *r, const struct settings *settings)
{
    struct ledger_summary ledger = ledger_summary(gate_ledger(r->gate));
    struct failure failure = ledger.failure;
    if (r->has_begun && !outage_detector_saw_none(r->outage_detector, settings)) {
        r->has_begun = false;
        r->comparison.since_ms = clock_unix_ms();
        enter(r, r->state == CHECK_UNCONFIRMED ? r->state : CHECK_DUE);
    }
    if (ledger.records == LEDGER_RECORDS_NONE && !r->has_begun) {
        enter(r, CHECK_IDLE);
        return true;
    }
    bool is_done = r->state == CHECK_COMPLETE;
    if (!is_done && ledger.is_loaded) {
        is_done = compare(r, settings, &failure);
    }
    if (r->state == CHECK_DUE &&
        ((ledger.records == LEDGER_RECORDS_UNAVAILABLE && r->waits != NULL) ||
         have_waited(r, ledger.is_loaded ? PATIENCE_MS : LEDGER_PATIENCE_MS))) {
        log_warn(r->env->log,
                 "cannot compare the cluster with the ledger yet; clients go on meanwhile",
                 log_text("cause", failure.cause));
        enter(r, CHECK_LATE);
    }
    /* A client's first request may auto-create a topic, which the guard cannot judge before that.
     */
    return r->state == CHECK_LATE ||
           (is_done && outage_detector_saw_none(r->outage_detector, settings) &&
            (ledger_summary(gate_ledger(r->gate)).knows_deleted_topics ||
             have_waited(r, LEDGER_PATIENCE_MS))) ||
           (r->state != CHECK_DUE && r->state != CHECK_UNCONFIRMED &&
            have_waited(r, 2 * (uint64_t)PATIENCE_MS));
}

static int tick(void *context)
{
    struct restart_check *r = context;
    const struct settings *settings = settings_acquire(r->env->settings);
    if (step(r, settings)) {
        release_waits(r);
    }
    settings_release(settings);
    if (r->waits != NULL) {
        return RETRY_MS;
    }
    outage_detector_maintain(r->outage_detector);
    return TICK_MS;
}

static void await_break(void *context, int fd, int timeout_ms)
{
    outage_detector_wait(((struct restart_check *)context)->outage_detector, fd, timeout_ms);
}

void restart_check_start(struct restart_check *r)
{
    r->comparison.since_ms = clock_unix_ms();
    enter(r, CHECK_DUE);
    executor_start(r->executor);
    pthread_mutex_lock(&r->lock);
    r->is_running = true;
    pthread_mutex_unlock(&r->lock);
}

void restart_check_stop(struct restart_check *r)
{
    pthread_mutex_lock(&r->lock);
    r->is_running = false;
    pthread_mutex_unlock(&r->lock);
    executor_stop(r->executor);
}

static void on_wait(struct task *task)
{
    struct check_wait *wait = CONTAINER_OF(task, struct check_wait, task);
    struct restart_check *r = wait->owner;
    r->waiting_since_ms = r->waits == NULL ? clock_monotonic_ms() : r->waiting_since_ms;
    wait->next = r->waits;
    r->waits = wait;
}

bool restart_check_await(struct restart_check *r, const struct settings *settings,
                         struct check_wait *wait)
{
    struct gate_posture posture = gate_posture(r->gate);
    pthread_mutex_lock(&r->lock);
    bool waits =
        r->is_running && posture.closes_by_itself && posture.stage != GATE_HELD &&
        (r->state == CHECK_DUE || r->state == CHECK_UNCONFIRMED || r->state == CHECK_PARTIAL ||
         (r->state == CHECK_COMPLETE && !outage_detector_saw_none(r->outage_detector, settings)));
    if (waits) {
        wait->owner = r;
        executor_submit(r->executor, &wait->task, on_wait);
    }
    pthread_mutex_unlock(&r->lock);
    return waits;
}
