/*
 * The steward: the thread that keeps this instance's lease, reads the chart, and writes what the
 * plan has decided. It works in rounds, twice a second or sooner when a call is waiting.
 *
 * Invariants  The chart is read before the leases, and changed only if it is still as it was read.
 *             An id has its lease before it has a deed, so one that a round does not find has gone.
 *             Here the lease ends a little before it does in the store, and is then never renewed.
 */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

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
    SURVEY_MS = 60 * 1000,
    BACKLOG_MS = 3000,
    BACKLOG_ROW_MS = 30, /* more for each row that a sidecar reads: there may be hundreds of them */
    BACKLOG_LEASE_MS = 3 * BACKLOG_MS,
};

struct membership {
    struct fleet *fleet;
    pthread_t thread;
    atomic_bool is_stopping;
    const struct settings *settings; /* that the fleet's trust was made from */
    struct store *store;             /* or NULL */
    struct failure failure;

    struct instance badge;
    struct uuid former_id; /* whose lease has yet to be released */
    uint64_t renew_ms;
    uint64_t survey_ms;
    uint64_t backlog_ms;
    struct backlog_row *backlogs; /* of this instance, during a round */
};

static bool check(struct membership *s, enum store_result result)
{
    if (result == STORE_FAILED) {
        store_close(s->store);
        s->store = NULL;
    }
    return result != STORE_FAILED;
}

static bool connect_store(struct membership *s)
{
    if (s->store == NULL && (s->store = store_connect(s->fleet->env, &s->failure)) != NULL) {
        owned_groups_tell_store(s->fleet, store_id(s->store));
        s->renew_ms = 0;
    }
    return s->store != NULL;
}

static void follow_settings(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    const struct settings *newest = settings_acquire(fleet->env->settings);
    if (newest != s->settings) {
        struct failure failure;
        struct peer_tls *trust = peer_tls_new(&newest->fleet, &failure);
        if (trust == NULL) {
            log_error(fleet->env->log, "kept the peer port's old certificates",
                      log_text("cause", failure.cause));
        } else {
            pthread_mutex_lock(&fleet->lock);
            struct peer_tls *old = fleet->trust;
            fleet->trust = trust;
            pthread_mutex_unlock(&fleet->lock);
            peer_tls_release(old);
        }
    }
    settings_release(s->settings);
    s->settings = newest;
}

/* The lease. */

static struct slice lease_name(struct uuid id, char text[sizeof INSTANCE_PREFIX + UUID_TEXT_SIZE])
{
    memcpy(text, INSTANCE_PREFIX, sizeof INSTANCE_PREFIX);
    uuid_format(id, text + strlen(INSTANCE_PREFIX));
    return slice_of(text);
}

static void resign(struct membership *s, const char *cause)
{
    struct fleet *fleet = s->fleet;
    s->former_id = fleet->id;
    pthread_mutex_lock(&fleet->lock);
    fleet->id = (struct uuid){0};
    fleet->lease_end_ms = 0;
    pthread_mutex_unlock(&fleet->lock);
    lane_reservations_forfeit(fleet->stock);
    owned_groups_drop_all(fleet, cause);
}

static void lapse(struct membership *s, const char *cause)
{
    struct fleet *fleet = s->fleet;
    metric_add(fleet->metrics.lapses, 1);
    log_warn(fleet->env->log, "lost the lease on this instance's queues", log_text("cause", cause),
             log_number("groups", HASH_COUNT(fleet->tenancies)));
    resign(s, cause);
    fleet_hurry(fleet);
}

static void lapse_if_late(struct membership *s)
{
    if (!uuid_is_zero(s->fleet->id) && clock_monotonic_ms() >= s->fleet->lease_end_ms) {
        lapse(s, "it was not renewed within fleet.lease");
    }
}

/* So that its groups need not wait for it to run out. */
static bool release_former(struct membership *s)
{
    char text[sizeof INSTANCE_PREFIX + UUID_TEXT_SIZE];
    struct slice name = lease_name(s->former_id, text);
    if (!uuid_is_zero(s->former_id) &&
        !check(s, store_lease_release(s->store, s->badge.name, &name, 1, &s->failure))) {
        return false;
    }
    s->former_id = (struct uuid){0};
    return true;
}

static bool keep_lease(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    uint64_t now_ms = clock_monotonic_ms();
    bool is_new = uuid_is_zero(fleet->id);
    if (!is_new && now_ms < s->renew_ms && s->badge.is_leaving == fleet->is_draining) {
        return true;
    }
    if (is_new) {
        if (!release_former(s)) {
            return false;
        }
        random_fill(&s->badge.id, sizeof s->badge.id);
        s->former_id = s->badge.id; /* a bid that fails may yet land */
    }
    s->badge.is_leaving = fleet->is_draining;
    char name[sizeof INSTANCE_PREFIX + UUID_TEXT_SIZE];
    char note[STORE_NOTE_SIZE];
    instance_format(&s->badge, note);
    struct store_bid bid = {lease_name(s->badge.id, name), note, fleet->lease_ms,
                            .only_renews = !is_new};
    if (!check(s, store_lease_take(s->store, s->badge.name, &bid, 1, &s->failure))) {
        return false;
    }
    if (bid.award == STORE_REFUSED) {
        lapse(s, "the store no longer has it");
        return true;
    }
    pthread_mutex_lock(&fleet->lock);
    if (is_new || clock_monotonic_ms() < fleet->lease_end_ms) {
        fleet->id = s->badge.id;
        fleet->lease_end_ms = now_ms + fleet->lease_ms - fleet->lease_ms / LEASE_MARGIN_SHARE;
    }
    pthread_mutex_unlock(&fleet->lock);
    s->former_id = (struct uuid){0};
    s->renew_ms = now_ms + fleet->lease_ms / RENEWALS_PER_LEASE;
    s->survey_ms = is_new ? 0 : s->survey_ms;
    lapse_if_late(s);
    return true;
}

/* The chart. */

struct ownership_reader {
    const struct instances *known;
    struct instances badges;
};

static bool read_instance(void *context, struct slice name, const struct store_lease *lease)
{
    struct ownership_reader *r = context;
    struct instance badge;
    if (instance_parse(name, lease, &badge)) {
        const struct instance *known = instances_find(r->known, badge.id);
        badge.seen_ms = known != NULL ? known->seen_ms : clock_monotonic_ms();
        r->badges.items = mem_resize(r->badges.items, r->badges.count + 1, sizeof badge);
        r->badges.items[r->badges.count++] = badge;
    }
    return true;
}

static void set_gauges(struct fleet *fleet)
{
    size_t unowned = fleet->chart.group_owner_count;
    for (size_t i = 0; i < fleet->badges.count; i++) {
        unowned -= fleet->badges.items[i].group_count;
    }
    metric_set(fleet->metrics.instances, (int64_t)fleet->badges.count);
    metric_set(fleet->metrics.unowned_groups, (int64_t)unowned);
}

static bool read_ownership(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    struct slice space = slice_of(OWNERSHIP_SPACE);
    struct ownership chart = {0};
    struct ownership_reader r = {.known = &fleet->badges};
    bool ok = check(s, store_peek(s->store, &space, &chart.claim, 1, &s->failure));
    bool has_changed = !store_claims_equal(chart.claim, fleet->chart.claim);
    ok = ok &&
         (!has_changed || check(s, store_snapshot(s->store, space, slice_of(""), &chart.claim,
                                                  ownership_add_row, &chart, &s->failure))) &&
         check(s, store_lease_list(s->store, slice_of(INSTANCE_PREFIX), read_instance, &r,
                                   &s->failure));
    if (ok) {
        ownership_count(has_changed ? &chart : &fleet->chart, &r.badges);
        struct ownership old_ownership = fleet->chart;
        struct instances old_instances = fleet->badges;
        pthread_mutex_lock(&fleet->lock);
        fleet->chart = has_changed ? chart : old_ownership;
        fleet->badges = r.badges;
        pthread_mutex_unlock(&fleet->lock);
        chart = has_changed ? old_ownership : chart;
        r.badges = old_instances;
        set_gauges(fleet);
    }
    ownership_fini(&chart);
    free(r.badges.items);
    return ok;
}

static bool follow_ownership(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    if (!uuid_is_zero(fleet->id) && instances_find(&fleet->badges, fleet->id) == NULL) {
        lapse(s, "the store no longer has it");
    } else if (!uuid_is_zero(fleet->id) &&
               !lane_reservations_follow(fleet->stock, &fleet->chart, fleet->id)) {
        lapse(s, "the store was rolled back");
    }
    if (uuid_is_zero(fleet->id)) {
        return true;
    }
    uint64_t now_ms = clock_monotonic_ms();
    bool surveys = now_ms >= s->survey_ms;
    if (!check(s, owned_groups_follow(fleet, s->store, surveys, &s->failure))) {
        return false;
    }
    s->survey_ms = surveys ? now_ms + SURVEY_MS : s->survey_ms;
    return true;
}

/* Whether the commit lands or another's does first, the next round reads the result. */
static bool write_ownership(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    struct ownership_txn amendment = {0};
    struct store_claim claim = fleet->chart.claim;
    bool is_busy = rebalance_changes(fleet, &amendment);
    bool ok = amendment.count == 0 ||
              check(s, store_commit(s->store, slice_of(OWNERSHIP_SPACE), &claim, amendment.changes,
                                    amendment.count, &s->failure));
    if (is_busy || amendment.count > 0) {
        fleet_hurry(fleet);
    }
    ownership_txn_fini(&amendment);
    return ok;
}

/* Backlogs, for the guard to name. Each is a lease, so that none outlives its instance. */

static bool publish_backlogs(struct membership *s)
{
    struct arena arena = {0};
    struct store_bid *bids = arena_array(&arena, HASH_COUNT(s->backlogs), sizeof *bids);
    size_t count = 0;
    char id[UUID_TEXT_SIZE];
    uuid_format(s->fleet->id, id);
    for (const struct backlog_row *row = s->backlogs; row != NULL && count < STORE_BATCH_MAX;
         row = row->hh.next) {
        bids[count++] = (struct store_bid){
            .name = slice_of(arena_format(&arena, BACKLOG_PREFIX "%s/%s", id, row->topic)),
            .note = arena_format(&arena, "%" PRIu64, row->unfinished),
            .ttl_ms = BACKLOG_LEASE_MS,
        };
    }
    bool ok =
        count == 0 || check(s, store_lease_take(s->store, s->badge.name, bids, count, &s->failure));
    arena_fini(&arena);
    return ok;
}

struct summing {
    const struct fleet *fleet;
    struct backlog_row *rows;
    size_t read_count;
};

static bool add_backlog(void *context, struct slice name, const struct store_lease *lease)
{
    struct summing *sum = context;
    struct slice topic = slice_skip(name, strlen(BACKLOG_PREFIX));
    struct uuid id;
    int64_t count = 0;
    sum->read_count++;
    if (uuid_parse(slice_split(&topic, '/'), &id) && topic.size > 0 &&
        !uuid_equal(id, sum->fleet->id) && instances_find(&sum->fleet->badges, id) != NULL &&
        slice_to_int64(slice_of(lease->note), &count) && count > 0) {
        backlog_row_get(&sum->rows, topic)->unfinished += (uint64_t)count;
    }
    return true;
}

static bool share_backlogs(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms < s->backlog_ms || fleet->is_draining) {
        return true;
    }
    struct summing sum = {.fleet = fleet};
    bool ok = publish_backlogs(s) && check(s, store_lease_list(s->store, slice_of(BACKLOG_PREFIX),
                                                               add_backlog, &sum, &s->failure));
    if (ok) {
        struct backlog_row *old = fleet->backlogs;
        pthread_mutex_lock(&fleet->lock);
        fleet->backlogs = sum.rows;
        pthread_mutex_unlock(&fleet->lock);
        sum.rows = old;
    }
    backlog_rows_free(&sum.rows);
    s->backlog_ms =
        now_ms + BACKLOG_MS + (fleet->owns_queues ? 0 : BACKLOG_ROW_MS * sum.read_count);
    return ok;
}

/* Rounds. */

static void note_round(struct fleet *fleet, uint64_t *outcome, const struct failure *trouble)
{
    pthread_mutex_lock(&fleet->lock);
    *outcome = fleet->round_begun;
    fleet->store_trouble = trouble != NULL ? *trouble : fleet->store_trouble;
    pthread_mutex_unlock(&fleet->lock);
}

static bool work(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    if (!connect_store(s) || (fleet->owns_queues && !keep_lease(s)) || !read_ownership(s) ||
        !follow_ownership(s)) {
        return false;
    }
    note_round(fleet, &fleet->round_read, NULL);
    return write_ownership(s) && share_backlogs(s);
}

static bool run_round(struct membership *s)
{
    struct fleet *fleet = s->fleet;
    eventfd_t unused = 0;
    (void)eventfd_read(fleet->wake_fd, &unused);
    fleet->is_hurried = false;
    pthread_mutex_lock(&fleet->lock);
    fleet->round_begun++;
    pthread_mutex_unlock(&fleet->lock);

    follow_settings(s);
    lapse_if_late(s);
    s->badge.figures = owned_groups_count(fleet, &s->backlogs);
    bool ok = work(s);
    backlog_rows_free(&s->backlogs);
    if (!ok) {
        note_round(fleet, &fleet->round_failed, &s->failure);
        lapse_if_late(s);
    }
    return ok;
}

static void *run(void *context)
{
    struct membership *s = context;
    struct fleet *fleet = s->fleet;
    uint64_t renewal_ms = fleet->lease_ms / RENEWALS_PER_LEASE;
    int round_ms = !fleet->owns_queues     ? SIDECAR_ROUND_MS
                   : renewal_ms < ROUND_MS ? (int)renewal_ms
                                           : ROUND_MS;
    while (!s->is_stopping) {
        int rest_ms = run_round(s) ? HURRIED_ROUND_MS : FAILED_ROUND_MS;
        (void)poll(NULL, 0, rest_ms);
        if (!s->is_stopping) {
            (void)poll(&(struct pollfd){.fd = fleet->wake_fd, .events = POLLIN}, 1,
                       round_ms - rest_ms);
        }
    }
    resign(s, "holdfast is stopping");
    if (s->store != NULL) {
        (void)release_former(s); /* else it runs out */
    }
    return NULL;
}

struct membership *membership_start(struct fleet *fleet, const struct address *address)
{
    struct membership *s = mem_alloc(sizeof *s);
    s->fleet = fleet;
    s->settings = settings_acquire(fleet->env->settings);
    s->badge = (struct instance){
        .address = *address,
        .pass = fleet->pass,
        .oldest_version = PEER_VERSION_OLDEST,
        .newest_version = PEER_VERSION_NEWEST,
    };
    memcpy(s->badge.name, fleet->env->instance_id, sizeof s->badge.name);
    char text[ADDRESS_TEXT_SIZE];
    log_info(fleet->env->log, "joining the fleet", log_text("instance", s->badge.name),
             log_text("peer", fleet->owns_queues ? address_format(address, text) : NULL));
    CHECK(pthread_create(&s->thread, NULL, run, s) == 0);
    (void)pthread_setname_np(s->thread, "steward");
    return s;
}

void membership_stop(struct membership *s)
{
    s->is_stopping = true;
    (void)eventfd_write(s->fleet->wake_fd, 1);
    pthread_join(s->thread, NULL);
    store_close(s->store);
    settings_release(s->settings);
    free(s);
}
