/*
 * What changes hands. There is no leader: any instance gives an owner to a group that lacks one,
 * and only an owner gives its own groups away.
 *
 * A handover has two steps. The owner sends the group's members away and saves its queues, and only
 * then names the heir in the chart.
 */
#include "base/clock.h"
#include "base/random.h"
#include "proxy/fleet/fleet_internal.h"

enum {
    SAVING_MS = 3000, /* for a handover's first step; the heir's first commit fences what is left */
    UNUSED_MS = 30000,
    SETTLING_LEASES = 2, /* so that an instance which keeps restarting is handed nothing */
};

struct rebalance {
    struct fleet *fleet;
    struct ownership_txn *amendment;
    struct instances badges; /* with the counts that the amendment would leave */
    size_t group_owner_count;
    uint64_t now_ms;
    uint64_t settled_ms;
};

static struct instance *heir_of(const struct rebalance *p)
{
    const struct fleet *fleet = p->fleet;
    return instances_heir(&p->badges, fleet->is_draining ? UINT64_MAX : p->settled_ms, fleet->id,
                          fleet->id);
}

static void yield(struct rebalance *p, struct owned_group *tenancy)
{
    metric_add(p->fleet->metrics.handovers, 1);
    log_info(p->fleet->env->log, "handing a group over", log_text("group", tenancy->group),
             log_text("cause", p->fleet->is_draining ? "holdfast is stopping"
                                                     : "another instance has fewer"));
    owned_group_end(p->fleet, tenancy, OWNED_GROUP_YIELDED);
}

/* The groups that have the fewest workers to disturb go first. */
static void yield_some(struct rebalance *p, size_t count)
{
    for (; count > 0; count--) {
        struct owned_group *quietest = NULL;
        for (struct owned_group *h = p->fleet->tenancies; h != NULL; h = h->hh.next) {
            if (h->state == OWNED_GROUP_KEPT &&
                (quietest == NULL || h->workers < quietest->workers)) {
                quietest = h;
            }
        }
        if (quietest == NULL) {
            return;
        }
        yield(p, quietest);
    }
}

static bool is_unused(const struct rebalance *p, const struct owned_group *tenancy)
{
    pthread_mutex_lock(&p->fleet->lock);
    uint64_t called_ms = tenancy->called_ms;
    pthread_mutex_unlock(&p->fleet->lock);
    return !tenancy->has_queue && (tenancy->had_queue || p->now_ms > called_ms + UNUSED_MS);
}

static void give(struct rebalance *p, struct slice group, struct instance *heir)
{
    amend_deed(p->amendment, group, heir->id);
    heir->group_count++;
}

static void complete_handover(struct rebalance *p, struct owned_group *tenancy,
                              struct instance *self)
{
    struct instance *heir = heir_of(p);
    if (heir != NULL && (p->fleet->is_draining || heir->group_count < self->group_count)) {
        give(p, slice_of(tenancy->group), heir);
        self->group_count--;
    } else {
        owned_group_drop(p->fleet, tenancy, "its heir has gone, so it is taken up afresh");
    }
}

static bool rebalance_owned_groups(struct rebalance *p, struct instance *self)
{
    struct fleet *fleet = p->fleet;
    bool is_busy = false;
    struct owned_group *tenancy, *next;
    HASH_ITER (hh, fleet->tenancies, tenancy, next) {
        if (tenancy->state == OWNED_GROUP_KEPT && is_unused(p, tenancy)) {
            owned_group_end(fleet, tenancy, OWNED_GROUP_UNUSED);
        } else if (tenancy->state == OWNED_GROUP_KEPT && fleet->is_draining && heir_of(p) != NULL) {
            yield(p, tenancy);
        } else if (tenancy->state == OWNED_GROUP_KEPT) {
            continue;
        } else if (tenancy->has_queue && p->now_ms < tenancy->ending_ms + SAVING_MS) {
            /* not yet saved */
        } else if (tenancy->state == OWNED_GROUP_UNUSED) {
            amend_deed(p->amendment, slice_of(tenancy->group), (struct uuid){0});
        } else {
            complete_handover(p, tenancy, self);
        }
        is_busy = true;
    }
    size_t surplus = is_busy ? 0 : instances_surplus(&p->badges, p->settled_ms, fleet->id);
    yield_some(p, surplus);
    return is_busy || surplus > 0;
}

static bool is_orphan(const struct rebalance *p, const struct group_owner *deed)
{
    return instances_find(&p->badges, deed->owner) == NULL;
}

static struct instance *least_loaded(const struct rebalance *p)
{
    return instances_heir(&p->badges, UINT64_MAX, (struct uuid){0}, p->fleet->id);
}

static void rebalance_orphans(struct rebalance *p)
{
    const struct ownership *chart = &p->fleet->chart;
    for (size_t i = 0; i < chart->group_owner_count && least_loaded(p) != NULL; i++) {
        if (is_orphan(p, &chart->deeds[i])) {
            give(p, chart->deeds[i].group, least_loaded(p));
        }
    }
    for (size_t i = 0; i < chart->lane_block_count; i++) {
        struct lane_block plot = chart->plots[i];
        if (instances_find(&p->badges, plot.owner) == NULL) {
            plot.bits = SLICE_NULL;
            amend_lane_block(p->amendment, &plot);
        }
    }
}

/* A wish stays until the chart shows it granted, or shows that it cannot be. */
static bool grant_pending_group(struct rebalance *p, struct slice group)
{
    struct instance *heir = least_loaded(p);
    if (ownership_deed(&p->fleet->chart, group) != NULL || heir == NULL) {
        return false;
    }
    if (p->group_owner_count >= OWNERSHIP_GROUPS_MAX) {
        metric_add(p->fleet->metrics.group_limit, 1);
        return false;
    }
    p->group_owner_count++;
    give(p, group, heir);
    return true;
}

static void rebalance_wishes(struct rebalance *p)
{
    struct fleet *fleet = p->fleet;
    pthread_mutex_lock(&fleet->lock);
    struct pending_group *wish, *next;
    HASH_ITER (hh, fleet->wishes, wish, next) {
        if (!grant_pending_group(p, slice_of(wish->group))) {
            HASH_REMOVE(fleet->wishes, wish);
            free(wish);
        }
    }
    pthread_mutex_unlock(&fleet->lock);
}

bool rebalance_changes(struct fleet *fleet, struct ownership_txn *amendment)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t settling_ms = SETTLING_LEASES * fleet->lease_ms;
    struct rebalance p = {
        .fleet = fleet,
        .amendment = amendment,
        .badges = {arena_array(&amendment->arena, fleet->badges.count, sizeof(struct instance)),
                   fleet->badges.count},
        .group_owner_count = fleet->chart.group_owner_count,
        .now_ms = now_ms,
        .settled_ms = now_ms > settling_ms ? now_ms - settling_ms : 0,
    };
    for (size_t i = 0; i < p.badges.count; i++) {
        p.badges.items[i] = fleet->badges.items[i];
    }
    struct instance *self = instances_find(&p.badges, fleet->id);
    bool is_busy = false;
    if (self != NULL && !fleet->is_closed) {
        rebalance_orphans(&p);
        is_busy = rebalance_owned_groups(&p, self);
        lane_reservations_plan(fleet->stock, &fleet->chart, &p.badges, fleet->id, random_u64(),
                               now_ms, amendment);
    }
    rebalance_wishes(&p);
    return is_busy;
}
