/*
 * membership: the thread that keeps this instance's lease, reads the ownership table, and writes
 * what the rebalancing has decided. It works in rounds, twice a second or sooner when a request is
 * waiting.
 *
 * Invariants  The ownership table is read before the leases, and changed only if it is still as it
 * was read. An id has its lease before it owns a group, so one that a round does not find has gone.
 *             Here the lease ends a little before it does in the store, and is then never renewed.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/random.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/peer_message.h"

#define BACKLOG_PREFIX "fleet/backlog/"

enum {
    ROUND_MS = 500,
    SIDECAR_ROUND_MS = 1000,
    HURRIED_ROUND_MS = 10,
    FAILED_ROUND_MS = 100,
    RENEWALS_PER_LEASE = 5,
    LEASE_MARGIN_SHARE = 10,
    LIST_ALL_MS = 60 * 1000,
    BACKLOG_MS = 3000,
    BACKLOG_ROW_MS = 30, /* more for each row that a sidecar reads: there may be hundreds of them */
    BACKLOG_LEASE_MS = 3 * BACKLOG_MS,
};

static int tick(void *membership);
static void finish(void *membership);
static bool run_round(struct membership *m);
static bool sync_with_store(struct membership *m);
static bool connect_store(struct membership *m);
static void follow_settings(struct membership *m);
static void resign(struct membership *m, const char *cause);
static void lapse_if_late(struct membership *m);
static bool release_former(struct membership *m);
static bool keep_lease(struct membership *m);
static bool read_ownership(struct membership *m);
static bool follow_ownership(struct membership *m);
static bool write_ownership(struct membership *m);
static bool share_backlogs(struct membership *m);

void membership_init(struct fleet *fleet)
{
    struct membership *m = &fleet->membership;
    m->fleet = fleet;
    m->executor = executor_new((struct executor_config){
        .name = "membership", .context = m, .tick = tick, .finish = finish});
}

void membership_start(struct membership *m, const struct address *address)
{
    struct fleet *fleet = m->fleet;
    m->instance = (struct instance){
        .address = *address,
        .peer_token = fleet->peer_token,
        .oldest_version = PEER_VERSION_OLDEST,
        .newest_version = PEER_VERSION_NEWEST,
    };
    memcpy(m->instance.name, fleet->env->instance_id, sizeof m->instance.name);
    char text[ADDRESS_TEXT_SIZE];
    log_info(fleet->env->log, "joining the fleet", log_text("instance", m->instance.name),
             log_text("peer", fleet->owns_queues ? address_format(address, text) : NULL));
    executor_start(m->executor);
}

/* Rounds. */

static int tick(void *membership)
{
    struct membership *m = membership;
    uint64_t renewal_ms = m->fleet->lease_ms / RENEWALS_PER_LEASE;
    int round_ms = !m->fleet->owns_queues  ? SIDECAR_ROUND_MS
                   : renewal_ms < ROUND_MS ? (int)renewal_ms
                                           : ROUND_MS;
    int rest_ms = run_round(m) ? HURRIED_ROUND_MS : FAILED_ROUND_MS;
    (void)executor_sleep(m->executor, rest_ms);
    return round_ms - rest_ms;
}

static void finish(void *membership)
{
    struct membership *m = membership;
    resign(m, "holdfast is stopping");
    if (m->store != NULL) {
        (void)release_former(m); /* if this fails, the lease runs out */
    }
    store_close(m->store);
}

static bool run_round(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    fleet->round_begun++;
    follow_settings(m);
    lapse_if_late(m);
    m->instance.stats = owned_groups_count(fleet, &m->backlogs);
    bool ok = sync_with_store(m);
    name_map_clear(&m->backlogs);
    if (!ok) {
        pthread_mutex_lock(&fleet->lock);
        fleet->round_failed = fleet->round_begun;
        fleet->store_failure = m->failure;
        pthread_mutex_unlock(&fleet->lock);
        lapse_if_late(m);
    }
    return ok;
}

static bool sync_with_store(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    if (!connect_store(m)) {
        return false;
    }
    if (fleet->owns_queues && !keep_lease(m)) {
        return false;
    }
    if (!read_ownership(m) || !follow_ownership(m)) {
        return false;
    }
    fleet->round_read = fleet->round_begun;
    return write_ownership(m) && share_backlogs(m);
}

/* After a failure, closes the store so that the next round connects again. */
static bool check(struct membership *m, enum store_result result)
{
    if (result == STORE_FAILED) {
        store_close(m->store);
        m->store = NULL;
    }
    return result != STORE_FAILED;
}

static bool connect_store(struct membership *m)
{
    if (m->store != NULL) {
        return true;
    }
    m->store = store_connect(m->fleet->env, &m->failure);
    if (m->store != NULL) {
        owned_groups_tell_store(m->fleet, store_id(m->store));
        m->renew_ms = 0;
    }
    return m->store != NULL;
}

static void follow_settings(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    const struct settings *newest = settings_acquire(fleet->env->settings);
    if (newest != m->settings) {
        struct failure failure;
        struct peer_tls tls;
        if (!peer_tls_init(&tls, newest, &failure)) {
            log_error(fleet->env->log, "kept the peer port's old certificates",
                      log_text("cause", failure.cause));
        } else {
            pthread_mutex_lock(&fleet->lock);
            peer_tls_fini(&fleet->tls);
            fleet->tls = tls;
            pthread_mutex_unlock(&fleet->lock);
        }
    }
    settings_release(m->settings);
    m->settings = newest;
}

/* The lease. */

static struct slice lease_name(struct uuid id, char text[sizeof INSTANCE_PREFIX + UUID_TEXT_SIZE])
{
    memcpy(text, INSTANCE_PREFIX, sizeof INSTANCE_PREFIX);
    uuid_format(id, text + strlen(INSTANCE_PREFIX));
    return slice_of(text);
}

static void resign(struct membership *m, const char *cause)
{
    struct fleet *fleet = m->fleet;
    m->former_id = fleet->id;
    pthread_mutex_lock(&fleet->lock);
    fleet->id = (struct uuid){0};
    fleet->lease_end_ms = 0;
    pthread_mutex_unlock(&fleet->lock);
    lane_reservations_forfeit(fleet->reservations);
    while (fleet->owned_groups != NULL) {
        owned_group_drop(fleet, fleet->owned_groups, cause);
    }
}

static void lapse(struct membership *m, const char *cause)
{
    struct fleet *fleet = m->fleet;
    metric_add(fleet->metrics[FLEET_METRIC_LAPSES], 1);
    log_warn(fleet->env->log, "lost the lease on this instance's queues", log_text("cause", cause),
             log_number("groups", HASH_COUNT(fleet->owned_groups)));
    resign(m, cause);
    fleet_hurry(fleet);
}

static void lapse_if_late(struct membership *m)
{
    if (!uuid_is_zero(m->fleet->id) && clock_monotonic_ms() >= m->fleet->lease_end_ms) {
        lapse(m, "it was not renewed within fleet.lease");
    }
}

/* So that its groups need not wait for it to run out. */
static bool release_former(struct membership *m)
{
    char text[sizeof INSTANCE_PREFIX + UUID_TEXT_SIZE];
    struct slice name = lease_name(m->former_id, text);
    if (!uuid_is_zero(m->former_id) &&
        !check(m, store_lease_release(m->store, m->instance.name, name, &m->failure))) {
        return false;
    }
    m->former_id = (struct uuid){0};
    return true;
}

static bool keep_lease(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    uint64_t now_ms = clock_monotonic_ms();
    bool is_new = uuid_is_zero(fleet->id);
    if (!is_new && now_ms < m->renew_ms && m->instance.is_leaving == fleet->is_draining) {
        return true;
    }
    if (is_new) {
        if (!release_former(m)) {
            return false;
        }
        random_fill(&m->instance.id, sizeof m->instance.id);
        m->former_id = m->instance.id; /* a lease request that fails may yet take effect */
    }
    m->instance.is_leaving = fleet->is_draining;
    char name[sizeof INSTANCE_PREFIX + UUID_TEXT_SIZE];
    char note[STORE_NOTE_SIZE];
    instance_format(&m->instance, note);
    struct store_lease_request request = {lease_name(m->instance.id, name), note, fleet->lease_ms,
                                          .only_renews = !is_new};
    if (!check(m, store_lease_take(m->store, m->instance.name, &request, 1, &m->failure))) {
        return false;
    }
    if (request.result == STORE_REFUSED) {
        lapse(m, "the store no longer has it");
        return true;
    }
    pthread_mutex_lock(&fleet->lock);
    if (is_new || clock_monotonic_ms() < fleet->lease_end_ms) {
        fleet->id = m->instance.id;
        fleet->lease_end_ms = now_ms + fleet->lease_ms - fleet->lease_ms / LEASE_MARGIN_SHARE;
    }
    pthread_mutex_unlock(&fleet->lock);
    m->former_id = (struct uuid){0};
    m->renew_ms = now_ms + fleet->lease_ms / RENEWALS_PER_LEASE;
    m->list_all_ms = is_new ? 0 : m->list_all_ms;
    lapse_if_late(m);
    return true;
}

/* The ownership table. */

struct ownership_reader {
    const struct instances *known;
    struct instances instances;
};

static bool read_instance(void *context, struct slice name, const struct store_lease *lease)
{
    struct ownership_reader *r = context;
    struct instance instance;
    if (instance_parse(name, lease, &instance)) {
        const struct instance *known = instances_find(r->known, instance.id);
        instance.seen_ms = known != NULL ? known->seen_ms : clock_monotonic_ms();
        r->instances.items =
            mem_resize(r->instances.items, r->instances.count + 1, sizeof instance);
        r->instances.items[r->instances.count++] = instance;
    }
    return true;
}

static void set_gauges(struct fleet *fleet)
{
    size_t unowned = fleet->ownership.group_owner_count;
    for (size_t i = 0; i < fleet->instances.count; i++) {
        unowned -= fleet->instances.items[i].group_count;
    }
    metric_set(fleet->metrics[FLEET_METRIC_INSTANCES], (int64_t)fleet->instances.count);
    metric_set(fleet->metrics[FLEET_METRIC_UNOWNED_GROUPS], (int64_t)unowned);
}

static bool read_ownership(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    struct slice namespace = slice_of(OWNERSHIP_NAMESPACE);
    struct ownership ownership = {0};
    struct ownership_reader r = {.known = &fleet->instances};
    bool ok = check(m, store_peek(m->store, &namespace, &ownership.version, 1, &m->failure));
    bool has_changed = !store_versions_equal(ownership.version, fleet->ownership.version);
    if (ok && has_changed) {
        ok = check(m, store_snapshot(m->store, namespace, slice_of(""), &ownership.version,
                                     ownership_add_row, &ownership, &m->failure));
    }
    if (ok) {
        ok = check(m, store_lease_list(m->store, slice_of(INSTANCE_PREFIX), read_instance, &r,
                                       &m->failure));
    }
    if (ok) {
        ownership_count(has_changed ? &ownership : &fleet->ownership, &r.instances);
        struct ownership old_ownership = fleet->ownership;
        struct instances old_instances = fleet->instances;
        pthread_mutex_lock(&fleet->lock);
        fleet->ownership = has_changed ? ownership : old_ownership;
        fleet->instances = r.instances;
        pthread_mutex_unlock(&fleet->lock);
        ownership = has_changed ? old_ownership : ownership;
        r.instances = old_instances;
        set_gauges(fleet);
    }
    ownership_fini(&ownership);
    free(r.instances.items);
    return ok;
}

static bool follow_ownership(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    if (!uuid_is_zero(fleet->id) && instances_find(&fleet->instances, fleet->id) == NULL) {
        lapse(m, "the store no longer has it");
    } else if (!uuid_is_zero(fleet->id) &&
               !lane_reservations_follow(fleet->reservations, &fleet->ownership, fleet->id)) {
        lapse(m, "the store was rolled back");
    }
    if (uuid_is_zero(fleet->id)) {
        return true;
    }
    uint64_t now_ms = clock_monotonic_ms();
    bool lists_all = now_ms >= m->list_all_ms;
    if (!check(m, owned_groups_follow(fleet, m->store, lists_all, &m->failure))) {
        return false;
    }
    m->list_all_ms = lists_all ? now_ms + LIST_ALL_MS : m->list_all_ms;
    return true;
}

/* Whether the commit lands or another's does first, the next round reads the result. */
static bool write_ownership(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    struct store_txn txn = {0};
    struct store_version version = fleet->ownership.version;
    bool is_busy = rebalance_changes(fleet, &txn);
    bool ok =
        txn.count == 0 || check(m, store_commit(m->store, slice_of(OWNERSHIP_NAMESPACE), &version,
                                                txn.changes, txn.count, &m->failure));
    if (is_busy || txn.count > 0) {
        fleet_hurry(fleet);
    }
    store_txn_fini(&txn);
    return ok;
}

/* Backlogs, for the guard to name. Each is a lease, so that none outlives its instance. */

static bool publish_backlogs(struct membership *m)
{
    struct arena arena = {0};
    struct store_lease_request *requests =
        arena_array(&arena, name_map_count(&m->backlogs), sizeof *requests);
    size_t count = 0;
    char id[UUID_TEXT_SIZE];
    uuid_format(m->fleet->id, id);
    for (const struct name_entry *row = m->backlogs.first; row != NULL && count < STORE_BATCH_MAX;
         row = row->hh.next) {
        requests[count++] = (struct store_lease_request){
            .name = slice_of(arena_format(&arena, BACKLOG_PREFIX "%s/%s", id, row->name)),
            .note = arena_format(&arena, "%" PRIu64, (uint64_t)row->number),
            .ttl_ms = BACKLOG_LEASE_MS,
        };
    }
    bool ok = count == 0 ||
              check(m, store_lease_take(m->store, m->instance.name, requests, count, &m->failure));
    arena_fini(&arena);
    return ok;
}

struct backlog_sum {
    const struct fleet *fleet;
    struct name_map rows;
    size_t read_count;
};

static bool add_backlog(void *context, struct slice name, const struct store_lease *lease)
{
    struct backlog_sum *sum = context;
    struct slice topic = slice_skip(name, strlen(BACKLOG_PREFIX));
    struct uuid id;
    int64_t count = 0;
    sum->read_count++;
    if (uuid_parse(slice_split(&topic, '/'), &id) && topic.size > 0 &&
        !uuid_equal(id, sum->fleet->id) && instances_find(&sum->fleet->instances, id) != NULL &&
        slice_to_int64(slice_of(lease->note), &count) && count > 0) {
        backlog_add(&sum->rows, topic, (uint64_t)count);
    }
    return true;
}

static bool share_backlogs(struct membership *m)
{
    struct fleet *fleet = m->fleet;
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms < m->backlog_ms || fleet->is_draining) {
        return true;
    }
    struct backlog_sum sum = {.fleet = fleet};
    bool ok = publish_backlogs(m) && check(m, store_lease_list(m->store, slice_of(BACKLOG_PREFIX),
                                                               add_backlog, &sum, &m->failure));
    if (ok) {
        struct name_map old = fleet->backlogs;
        pthread_mutex_lock(&fleet->lock);
        fleet->backlogs = sum.rows;
        pthread_mutex_unlock(&fleet->lock);
        sum.rows = old;
    }
    name_map_clear(&sum.rows);
    m->backlog_ms =
        now_ms + BACKLOG_MS + (fleet->owns_queues ? 0 : BACKLOG_ROW_MS * sum.read_count);
    return ok;
}
