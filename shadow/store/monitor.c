#include "shadow/store/monitor.h"

#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/executor.h"
#include "base/json.h"
#include "shadow/store/health.h"
#include "shadow/store/move.h"
#include "shadow/store/redis_sentinel.h"

enum {
    POLL_MS = 1000,
    INSPECTION_MS = 10 * 1000,
};

static const struct metric_family durable_family = {
    "holdfast_store_durable", METRIC_GAUGE,
    .help = "0 if Redis is set up so that it could lose what it confirmed."};

struct store_monitor {
    const struct context *env;
    struct metric *durable;
    struct executor *sentinel_thread; /* both NULL unless they were started */
    struct executor *store_thread;

    pthread_mutex_t lock;
    struct store_warnings warnings;
    struct failure sentinel_trouble; /* both empty if there is none */
    struct failure leftover;

    struct redis_sentinels sentinels; /* the Sentinel thread's own */

    /* The store thread's own. */
    struct store *store;
    uint64_t inspect_at_ms;
    struct failure logged; /* the cause of the outage that the log knows of */
    char id[64];
};

struct store_monitor *store_monitor_new(const struct context *env)
{
    struct store_monitor *m = mem_alloc(sizeof *m);
    m->env = env;
    m->sentinels.health = env->store_health;
    m->durable = metrics_series(env->metrics, &durable_family, NULL);
    metric_set(m->durable, 1);
    pthread_mutex_init(&m->lock, NULL);
    return m;
}

static int follow_sentinels(void *context)
{
    struct store_monitor *m = context;
    const struct settings *settings = settings_acquire(m->env->settings);
    struct failure trouble;
    char text[ADDRESS_TEXT_SIZE];
    if (redis_sentinels_ask(&m->sentinels, &settings->store, &trouble)) {
        if (store_health_set_master(m->env->store_health, &m->sentinels.master)) {
            log_info(m->env->log, "the Sentinels name a master",
                     log_text("address", address_format(&m->sentinels.master, text)));
        }
        if (m->sentinels.answers == settings->store.redis.address_count) {
            trouble.cause[0] = '\0';
        }
    }
    settings_release(settings);
    pthread_mutex_lock(&m->lock);
    m->sentinel_trouble = trouble;
    pthread_mutex_unlock(&m->lock);
    return POLL_MS;
}

static bool has_warning(const struct store_warnings *warnings, const struct failure *warning)
{
    for (size_t i = 0; i < warnings->count; i++) {
        if (strcmp(warnings->items[i].cause, warning->cause) == 0) {
            return true;
        }
    }
    return false;
}

static bool inspect(struct store_monitor *m, struct failure *failure)
{
    struct store_warnings warnings;
    if (store_inspect(m->store, &warnings, failure) != STORE_OK) {
        return false;
    }
    for (size_t i = 0; i < warnings.count; i++) {
        if (!has_warning(&m->warnings, &warnings.items[i])) {
            log_warn(m->env->log, "the store could lose what it confirms",
                     log_text("cause", warnings.items[i].cause));
        }
    }
    metric_set(m->durable, warnings.count == 0);
    m->inspect_at_ms = clock_monotonic_ms() + INSPECTION_MS;
    pthread_mutex_lock(&m->lock);
    m->warnings = warnings;
    pthread_mutex_unlock(&m->lock);
    return true;
}

static bool try_store(struct store_monitor *m, struct failure *failure)
{
    if (m->store == NULL || !health_allows(m->store, failure)) {
        store_close(m->store);
        m->store = store_connect(m->env, failure);
        m->inspect_at_ms = 0;
    }
    return m->store != NULL && store_peek(m->store, NULL, NULL, 0, failure) == STORE_OK &&
           (clock_monotonic_ms() < m->inspect_at_ms || inspect(m, failure));
}

static int watch_store(void *context)
{
    struct store_monitor *m = context;
    struct failure failure;
    if (!try_store(m, &failure)) {
        if (strcmp(failure.cause, m->logged.cause) != 0) {
            log_error(m->env->log, "the store is down", log_text("cause", failure.cause));
        }
        m->logged = failure;
        store_close(m->store);
        m->store = NULL;
        return POLL_MS;
    }
    const char *id = store_id(m->store);
    if (m->id[0] != '\0' && strcmp(m->id, id) != 0) {
        log_warn(m->env->log, "the store was wiped or replaced", log_text("old_id", m->id),
                 log_text("id", id));
    } else if (m->id[0] == '\0' || m->logged.cause[0] != '\0') {
        log_info(m->env->log, "the store is up", log_text("id", id));
    }
    (void)snprintf(m->id, sizeof m->id, "%s", id);
    m->logged.cause[0] = '\0';
    return POLL_MS;
}

static struct executor *start_thread(struct store_monitor *m, const char *name, int (*tick)(void *))
{
    struct executor *thread = executor_new((struct executor_config){name, m, .tick = tick});
    executor_start(thread);
    return thread;
}

void store_monitor_start(struct store_monitor *m)
{
    const struct settings *settings = settings_acquire(m->env->settings);
    if (store_is_shared(settings)) {
        struct failure leftover;
        if (store_is_left_behind(settings, &leftover)) {
            log_warn(m->env->log, "the embedded store is not used",
                     log_text("cause", leftover.cause));
            pthread_mutex_lock(&m->lock);
            m->leftover = leftover;
            pthread_mutex_unlock(&m->lock);
        }
        if (settings->store.sentinel_master != NULL) {
            m->sentinel_thread = start_thread(m, "store-sentinels", follow_sentinels);
        }
        m->store_thread = start_thread(m, "store-monitor", watch_store);
    } else {
        struct failure noted; /* in the health, which the status shows */
        store_close(store_connect(m->env, &noted));
    }
    settings_release(settings);
}

void store_monitor_hurry(struct store_monitor *m)
{
    store_health_hurry(m->env->store_health);
}

static void end_thread(struct executor *thread)
{
    if (thread != NULL) {
        executor_stop(thread);
        executor_free(thread);
    }
}

void store_monitor_free(struct store_monitor *m)
{
    end_thread(m->store_thread);
    end_thread(m->sentinel_thread);
    store_close(m->store);
    redis_sentinels_fini(&m->sentinels);
    pthread_mutex_destroy(&m->lock);
    free(m);
}

/* A cause may quote a server or a path, or be cut within a character. */
static void add_warning(json_t *warnings, const char *start, const struct failure *failure)
{
    if (failure->cause[0] != '\0') {
        char *text = mem_format("%s%s", start, failure->cause);
        json_array_append_new(warnings, json_text(slice_of(text)));
        free(text);
    }
}

json_t *store_monitor_status(void *monitor)
{
    struct store_monitor *m = monitor;
    struct health_report report = store_health_report(m->env->store_health);
    json_t *warnings = json_array();
    add_warning(warnings, report.is_up ? "the last commit failed: " : "the store is down: ",
                report.is_up ? &report.commit_cause : &report.cause);
    pthread_mutex_lock(&m->lock);
    for (size_t i = 0; i < m->warnings.count; i++) {
        add_warning(warnings, "", &m->warnings.items[i]);
    }
    add_warning(warnings, "", &m->sentinel_trouble);
    add_warning(warnings, "", &m->leftover);
    bool is_durable = m->warnings.count == 0;
    pthread_mutex_unlock(&m->lock);

    const struct settings *settings = settings_acquire(m->env->settings);
    const struct store_settings *store = &settings->store;
    bool is_shared = store_is_shared(settings);
    const struct address *at =
        store->sentinel_master != NULL ? &report.master : store->redis.addresses;
    char text[ADDRESS_TEXT_SIZE];
    json_t *address = !is_shared      ? json_text(slice_of(settings->state_dir))
                      : at->port != 0 ? json_string(address_format(at, text))
                                      : NULL;
    json_t *status =
        json_pack("{s:s, s:o*, s:s*, s:s*, s:b, s:b, s:o}", "kind",
                  is_shared ? "redis" : "embedded", "address", address, "prefix",
                  is_shared ? store->prefix : NULL, "id", report.id[0] != '\0' ? report.id : NULL,
                  "up", report.is_up, "durable", is_durable, "warnings", warnings);
    settings_release(settings);
    return status;
}
