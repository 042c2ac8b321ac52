#include "base/clock.h"
#include "base/json.h"
#include "policy/effective_rule.h"
#include "shadow/groups/group_monitor_internal.h"
#include "shadow/ledger/catalog_peek.h"
#include "shadow/runner/mirror_metadata.h"

enum {
    TICK_MS = 1000, /* at which it sees a reload, or that the scanner's lease has moved */
    ROUND_LISTING_MS = 5 * 60 * 1000,
    PERIODS_PER_ROUND = 10,
    REUSES_PER_LISTING = 20,
};

bool group_monitor_watches(const struct settings *settings, struct slice group)
{
    const struct glob_list *ignored = &settings->consumers.ignored;
    return !slice_starts_with(group, slice_of(MIRROR_PREFIX)) &&
           !glob_match_any(ignored->globs, ignored->count, group);
}

static bool wants_group(const void *settings, struct slice group)
{
    return group_monitor_watches(settings, group);
}

static bool is_mirror_of_listed(const void *listing, struct slice group)
{
    const size_t size = strlen(MIRROR_PREFIX);
    return slice_starts_with(group, slice_of(MIRROR_PREFIX)) &&
           name_map_find(&((const struct group_listing *)listing)->groups,
                         slice_skip(group, size)) != NULL;
}

/* A group that has become a queue leaves its old offsets behind, and its queue warns for itself. */
static void leave_out_queues(struct group_listing *listing, const struct client *client,
                             uint64_t timeout_ms)
{
    if (name_map_count(&listing->topics) > 0) {
        struct group_listing mirrors;
        group_listing_init(&mirrors, client, (struct group_filter){is_mirror_of_listed, listing},
                           timeout_ms);
        group_listing_remove_reached(listing, &mirrors, MIRROR_PREFIX);
        group_listing_fini(&mirrors);
    }
}

void shared_listing_release(struct shared_listing *shared)
{
    if (shared != NULL && atomic_fetch_sub(&shared->references, 1) == 1) {
        group_listing_fini(&shared->listing);
        free(shared);
    }
}

struct shared_listing *shared_listing_read(struct group_monitor *m, const struct client *client,
                                           uint64_t timeout_ms)
{
    struct shared_listing *shared = mem_alloc(sizeof *shared);
    const struct settings *settings = settings_acquire(m->env->settings);
    uint64_t began_ms = clock_monotonic_ms();
    group_listing_init(&shared->listing, client, (struct group_filter){wants_group, settings},
                       timeout_ms);
    settings_release(settings);
    leave_out_queues(&shared->listing, client, timeout_ms);
    shared->reusable_until_ms = began_ms + (clock_monotonic_ms() - began_ms) * REUSES_PER_LISTING;
    shared->references = 2;

    pthread_mutex_lock(&m->lock);
    struct shared_listing *replaced = m->latest;
    m->latest = shared;
    pthread_mutex_unlock(&m->lock);
    shared_listing_release(replaced);
    return shared;
}

struct shared_listing *shared_listing_reuse(struct group_monitor *m)
{
    pthread_mutex_lock(&m->lock);
    struct shared_listing *latest = m->latest;
    bool is_stale = latest != NULL && clock_monotonic_ms() >= latest->reusable_until_ms;
    if (is_stale) {
        m->latest = NULL;
    } else if (latest != NULL) {
        atomic_fetch_add(&latest->references, 1);
    }
    pthread_mutex_unlock(&m->lock);
    shared_listing_release(is_stale ? latest : NULL);
    return is_stale ? NULL : latest;
}

static void publish(struct group_monitor *m, json_t *report)
{
    pthread_mutex_lock(&m->lock);
    json_decref(m->report);
    m->report = report;
    pthread_mutex_unlock(&m->lock);
}

static uint64_t interval_ms(const struct group_monitor *m)
{
    const struct settings *settings = settings_acquire(m->env->settings);
    uint64_t ms = settings->consumers.check_interval_ms;
    settings_release(settings);
    return ms;
}

static void make_round(struct group_monitor *m)
{
    m->round_began_ms = clock_monotonic_ms();
    struct shared_listing *shared = shared_listing_read(m, m->client, ROUND_LISTING_MS);
    json_t *report = group_alarms_update(m->alarms, m->client, &shared->listing);
    shared_listing_release(shared);
    m->round_took_ms = clock_monotonic_ms() - m->round_began_ms;
    field_set_number(report, "check_took_ms", (int64_t)m->round_took_ms);
    publish(m, report);
}

static int tick(void *context)
{
    struct group_monitor *m = context;
    shared_listing_release(shared_listing_reuse(m)); /* which frees one that is of no more use */
    uint64_t period_ms = interval_ms(m);
    uint64_t since_ms = clock_monotonic_ms() - m->round_began_ms;
    if (period_ms == 0 || !ledger_is_scanner(m->ledger)) {
        group_alarms_clear(m->alarms);
        publish(m, NULL);
    } else if (since_ms >= period_ms && since_ms >= m->round_took_ms * PERIODS_PER_ROUND) {
        make_round(m);
    }
    return TICK_MS;
}

json_t *group_monitor_status(struct group_monitor *m)
{
    const char *state = interval_ms(m) == 0            ? "off"
                        : ledger_is_scanner(m->ledger) ? "here"
                                                       : "by the ledger's watcher";
    json_t *status = json_pack("{s:s, s:[]}", "checked", state, "warnings");
    pthread_mutex_lock(&m->lock);
    json_object_update_new(status, json_deep_copy(m->report));
    pthread_mutex_unlock(&m->lock);
    return status;
}

struct group_monitor *group_monitor_new(const struct context *env, const struct client *client,
                                        struct ledger *ledger)
{
    struct group_monitor *m = mem_alloc(sizeof *m);
    m->env = env;
    m->client = client;
    m->ledger = ledger;
    m->alarms = group_alarms_new(env, ledger);
    m->rounds =
        executor_new((struct executor_config){.name = "group-monitor", .context = m, .tick = tick});
    m->queries = executor_new((struct executor_config){.name = "group-lookup"});
    pthread_mutex_init(&m->lock, NULL);
    return m;
}

void group_monitor_start(struct group_monitor *m)
{
    m->round_began_ms = clock_monotonic_ms();
    executor_start(m->rounds);
    executor_start(m->queries);
    m->is_running = true;
}

void group_monitor_stop(struct group_monitor *m)
{
    m->is_running = false;
    executor_stop(m->rounds);
    executor_stop(m->queries);
}

void group_monitor_free(struct group_monitor *m)
{
    executor_free(m->rounds);
    executor_free(m->queries);
    group_alarms_free(m->alarms);
    shared_listing_release(m->latest);
    json_decref(m->report);
    pthread_mutex_destroy(&m->lock);
    free(m);
}
