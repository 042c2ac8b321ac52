#include "shadow/store/health.h"

#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/random.h"
#include "shadow/store/backend_internal.h"

enum {
    BACKOFF_FIRST_MS = 50,
    BACKOFF_MAX_MS = 1000,
    STOPPING_WAIT_MS = 2000,
    COMMIT_TROUBLE_MS = 60 * 1000,
};

static const struct metric_family up_family = {
    "holdfast_store_up", METRIC_GAUGE, .help = "Whether the last call to the store worked."};
static const struct metric_family failures_family = {
    "holdfast_store_failures_total", METRIC_COUNTER,
    .help = "Calls to the store that failed, attempts to open it included."};
static const struct metric_family conflicts_family = {
    "holdfast_store_conflicts_total", METRIC_COUNTER,
    .help =
        "Calls that the store refused because another writer came first, or it was rolled back."};
static const struct metric_family commits_family = {
    "holdfast_store_commit_duration_seconds", METRIC_HISTOGRAM,
    .help = "The time that the store took to make a commit durable."};

struct store_health {
    pthread_mutex_t lock;
    struct health_report report;
    uint64_t commit_failed_ms;
    uint64_t backoff_ms; /* 0 while Redis can be reached */
    uint64_t retry_ms;
    struct failure open_cause;
    bool is_stopping;
    bool has_given_up;

    struct metric *up;
    struct metric *failures;
    struct metric *conflicts;
    struct histogram *commits;
};

struct store_health *store_health_new(struct metrics *metrics)
{
    struct store_health *h = mem_alloc(sizeof *h);
    pthread_mutex_init(&h->lock, NULL);
    failure_set(&h->report.cause, "the store has not been opened yet");
    h->up = metrics_series(metrics, &up_family, NULL);
    h->failures = metrics_series(metrics, &failures_family, NULL);
    h->conflicts = metrics_series(metrics, &conflicts_family, NULL);
    h->commits = metrics_histogram(metrics, &commits_family, NULL);
    return h;
}

void store_health_free(struct store_health *h)
{
    pthread_mutex_destroy(&h->lock);
    free(h);
}

struct health_report store_health_report(struct store_health *h)
{
    pthread_mutex_lock(&h->lock);
    struct health_report report = h->report;
    if (clock_monotonic_ms() > h->commit_failed_ms + COMMIT_TROUBLE_MS) {
        report.commit_cause.cause[0] = '\0';
    }
    pthread_mutex_unlock(&h->lock);
    return report;
}

bool store_health_set_master(struct store_health *h, const struct address *master)
{
    pthread_mutex_lock(&h->lock);
    bool is_news = !address_equal(&h->report.master, master);
    if (is_news) {
        h->report.master = *master;
        h->backoff_ms = 0;
    }
    pthread_mutex_unlock(&h->lock);
    return is_news;
}

void store_health_hurry(struct store_health *h)
{
    pthread_mutex_lock(&h->lock);
    h->is_stopping = true;
    pthread_mutex_unlock(&h->lock);
}

static bool is_master(struct store_health *h, const struct address *server, struct failure *failure)
{
    pthread_mutex_lock(&h->lock);
    bool is_current = h->report.master.port == 0 || address_equal(&h->report.master, server);
    pthread_mutex_unlock(&h->lock);
    return is_current ||
           failure_set(failure, "the Sentinels have named another Redis as the master");
}

bool health_waits_on(struct store_health *h, const struct address *server, uint64_t waited_ms,
                     struct failure *failure)
{
    if (h == NULL) {
        return true;
    }
    pthread_mutex_lock(&h->lock);
    h->has_given_up |= h->is_stopping && server != NULL && waited_ms >= STOPPING_WAIT_MS;
    bool gives_up = server != NULL ? h->has_given_up : h->is_stopping;
    pthread_mutex_unlock(&h->lock);
    return gives_up ? failure_set(failure, "holdfast is stopping")
                    : server == NULL || is_master(h, server, failure);
}

static void note(struct store_health *h, enum store_result result, const struct failure *failure)
{
    metric_add(h->failures, result == STORE_FAILED);
    metric_add(h->conflicts, result == STORE_CONFLICT);
    pthread_mutex_lock(&h->lock);
    h->report.is_up = result != STORE_FAILED;
    metric_set(h->up, h->report.is_up);
    if (result == STORE_FAILED) {
        h->report.cause = *failure;
    }
    pthread_mutex_unlock(&h->lock);
}

/* While Redis cannot be reached, one thread at a time waits for it. */
static bool begin_attempt(struct store_health *h, uint64_t timeout_ms, struct address *master,
                          struct failure *failure)
{
    uint64_t now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&h->lock);
    bool may_try = h->backoff_ms == 0 || now_ms >= h->retry_ms;
    if (may_try) {
        h->retry_ms = now_ms + timeout_ms;
    } else {
        *failure = h->open_cause;
    }
    *master = h->report.master;
    pthread_mutex_unlock(&h->lock);
    return may_try;
}

/* `cause` is NULL after a success. Chance keeps a fleet from coming back all at once. */
static void end_attempt(struct store_health *h, const struct address *master,
                        const struct failure *cause)
{
    pthread_mutex_lock(&h->lock);
    if (cause == NULL) {
        h->backoff_ms = 0;
    } else if (address_equal(master, &h->report.master)) {
        uint64_t doubled_ms = h->backoff_ms == 0 ? BACKOFF_FIRST_MS : 2 * h->backoff_ms;
        h->backoff_ms = doubled_ms < BACKOFF_MAX_MS ? doubled_ms : BACKOFF_MAX_MS;
        h->retry_ms = clock_monotonic_ms() + h->backoff_ms - random_u64() % (h->backoff_ms / 2);
        h->open_cause = *cause;
    }
    pthread_mutex_unlock(&h->lock);
}

static struct store *open_redis(struct store_health *h, const struct store_settings *settings,
                                struct failure *failure)
{
    struct address master;
    if (!begin_attempt(h, settings->timeout_ms, &master, failure)) {
        return NULL;
    }
    struct store *store = store_unless_in_move(
        store_open_redis(settings, h, master.port != 0 ? &master : NULL, true, failure), failure);
    end_attempt(h, &master, store != NULL ? NULL : failure);
    return store;
}

struct store *store_connect(const struct context *env, struct failure *failure)
{
    const struct settings *settings = settings_acquire(env->settings);
    struct store_health *h = env->store_health;
    struct store *store = h != NULL && store_is_shared(settings)
                              ? open_redis(h, &settings->store, failure)
                              : store_open(settings, failure);
    settings_release(settings);
    if (h == NULL) {
        return store;
    }
    note(h, store != NULL ? STORE_OK : STORE_FAILED, failure);
    if (store != NULL) {
        store->health = h;
        pthread_mutex_lock(&h->lock);
        (void)snprintf(h->report.id, sizeof h->report.id, "%s", store->id);
        pthread_mutex_unlock(&h->lock);
    }
    return store;
}

bool health_allows(const struct store *store, struct failure *failure)
{
    return store->health == NULL || is_master(store->health, &store->master, failure);
}

enum store_result health_conclude_call(const struct store *store, enum store_result result,
                                       struct failure *failure)
{
    result = health_allows(store, failure) ? result : STORE_FAILED;
    if (store->health != NULL) {
        note(store->health, result, failure);
    }
    if (result == STORE_CONFLICT) {
        failure_set(failure, "another owner took this state over, or the store was rolled back");
    }
    return result;
}

void health_note_commit(const struct store *store, enum store_result result, uint64_t duration_us,
                        const struct failure *failure)
{
    struct store_health *h = store->health;
    if (h == NULL || result == STORE_CONFLICT) {
        return;
    }
    pthread_mutex_lock(&h->lock);
    if (result == STORE_OK) {
        histogram_observe(h->commits, duration_us);
        h->report.commit_cause.cause[0] = '\0';
    } else {
        h->report.commit_cause = *failure;
        h->commit_failed_ms = clock_monotonic_ms();
    }
    pthread_mutex_unlock(&h->lock);
}
