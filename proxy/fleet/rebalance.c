/*
 * What changes hands. There is no leader: any instance gives an owner to a group that lacks one,
 * and only an owner gives its own groups away.
 *
 * A handover has two steps. The owner sends the group's members away and saves its queues, and only
 * then names the new owner in the ownership table.
 */
#include "base/clock.h"
#include "base/random.h"
#include "proxy/fleet/fleet_internal.h"

enum {
    SAVING_MS =
        3000, /* for a handover's first step; the new owner's first commit fences what is left */
    UNUSED_MS = 30000,
    SETTLING_LEASES = 2, /* so that an instance which keeps restarting is handed nothing */
};

struct rebalance {
    struct fleet *fleet;
    struct store_txn *txn;
    struct instances instances; /* with the counts that the transaction would leave */
    size_t group_owner_count;
    uint64_t now_ms;
    uint64_t settled_ms;
};

static void rebalance_orphans(struct rebalance *r);
static bool rebalance_owned_groups(struct rebalance *r, struct instance *self);
static void rebalance_pending_groups(struct rebalance *r);
static struct instance *handover_target(const struct rebalance *r);
static void yield(struct rebalance *r, struct owned_group *owned);
static void yield_some(struct rebalance *r, size_t count);
static bool is_unused(const struct rebalance *r, const struct owned_group *owned);
static void assign(struct rebalance *r, struct slice group, struct instance *target);
static void complete_handover(struct rebalance *r, struct owned_group *owned,
                              struct instance *self);
static struct instance *least_loaded(const struct rebalance *r);
static bool grant_pending_group(struct rebalance *r, struct slice group);

bool rebalance_changes(struct fleet *fleet, struct store_txn *txn)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t settling_ms = SETTLING_LEASES * fleet->lease_ms;
    struct rebalance r = {
        .fleet = fleet,
        .txn = txn,
        .instances = {arena_array(&txn->arena, fleet->instances.count, sizeof(struct instance)),
                      fleet->instances.count},
        .group_owner_count = fleet->ownership.group_owner_count,
        .now_ms = now_ms,
        .settled_ms = now_ms > settling_ms ? now_ms - settling_ms : 0,
    };
    for (size_t i = 0; i < r.instances.count; i++) {
        r.instances.items[i] = fleet->instances.items[i];
    }
    struct instance *self = instances_find(&r.instances, fleet->id);
    bool is_busy = false;
    if (self != NULL && !fleet->is_closed) {
        rebalance_orphans(&r);
        is_busy = rebalance_owned_groups(&r, self);
        lane_reservations_plan(&(struct reservation_plan){fleet->reservations, &fleet->ownership,
                                                          &r.instances, fleet->id, random_u64(),
                                                          now_ms, txn});
    }
    rebalance_pending_groups(&r);
    return is_busy;
}

static void rebalance_orphans(struct rebalance *r)
{
    const struct ownership *ownership = &r->fleet->ownership;
    for (size_t i = 0; i < ownership->group_owner_count && least_loaded(r) != NULL; i++) {
        if (instances_find(&r->instances, ownership->group_owners[i].owner) == NULL) {
            assign(r, ownership->group_owners[i].group, least_loaded(r));
        }
    }
    for (size_t i = 0; i < ownership->lane_block_count; i++) {
        struct lane_block block = ownership->lane_blocks[i];
        if (instances_find(&r->instances, block.owner) == NULL) {
            block.bits = SLICE_NULL;
            ownership_set_lanes(r->txn, &block);
        }
    }
}

static bool rebalance_owned_groups(struct rebalance *r, struct instance *self)
{
    struct fleet *fleet = r->fleet;
    bool is_busy = false;
    struct owned_group *owned, *next;
    HASH_ITER (hh, fleet->owned_groups, owned, next) {
        if (owned->state == OWNED_GROUP_KEPT && is_unused(r, owned)) {
            owned_group_end(fleet, owned, OWNED_GROUP_UNUSED);
        } else if (owned->state == OWNED_GROUP_KEPT && fleet->is_draining &&
                   handover_target(r) != NULL) {
            yield(r, owned);
        } else if (owned->state == OWNED_GROUP_KEPT) {
            continue;
        } else if (owned->has_queue && r->now_ms < owned->ending_ms + SAVING_MS) {
            /* not yet saved */
        } else if (owned->state == OWNED_GROUP_UNUSED) {
            ownership_set_owner(r->txn, slice_of(owned->group), (struct uuid){0});
        } else {
            complete_handover(r, owned, self);
        }
        is_busy = true;
    }
    size_t surplus = is_busy ? 0 : instances_surplus(&r->instances, r->settled_ms, fleet->id);
    yield_some(r, surplus);
    return is_busy || surplus > 0;
}

static void rebalance_pending_groups(struct rebalance *r)
{
    struct fleet *fleet = r->fleet;
    pthread_mutex_lock(&fleet->lock);
    struct name_entry *pending, *next;
    HASH_ITER (hh, fleet->pending_groups.first, pending, next) {
        if (!grant_pending_group(r, slice_of(pending->name))) {
            name_map_remove(&fleet->pending_groups, pending->name);
        }
    }
    pthread_mutex_unlock(&fleet->lock);
}

static struct instance *handover_target(const struct rebalance *r)
{
    const struct fleet *fleet = r->fleet;
    return instances_least_loaded(&r->instances, fleet->is_draining ? UINT64_MAX : r->settled_ms,
                                  fleet->id, fleet->id);
}

static void yield(struct rebalance *r, struct owned_group *owned)
{
    metric_add(r->fleet->metrics[FLEET_METRIC_HANDOVERS], 1);
    log_info(r->fleet->env->log, "handing a group over", log_text("group", owned->group),
             log_text("cause", r->fleet->is_draining ? "holdfast is stopping"
                                                     : "another instance has fewer"));
    owned_group_end(r->fleet, owned, OWNED_GROUP_YIELDED);
}

/* The groups that have the fewest workers to disturb go first. */
static void yield_some(struct rebalance *r, size_t count)
{
    for (; count > 0; count--) {
        struct owned_group *quietest = NULL;
        for (struct owned_group *owned = r->fleet->owned_groups; owned != NULL;
             owned = owned->hh.next) {
            if (owned->state == OWNED_GROUP_KEPT &&
                (quietest == NULL || owned->workers < quietest->workers)) {
                quietest = owned;
            }
        }
        if (quietest == NULL) {
            return;
        }
        yield(r, quietest);
    }
}

static bool is_unused(const struct rebalance *r, const struct owned_group *owned)
{
    return !owned->has_queue && (owned->had_queue || r->now_ms > owned->requested_ms + UNUSED_MS);
}

static void assign(struct rebalance *r, struct slice group, struct instance *target)
{
    ownership_set_owner(r->txn, group, target->id);
    target->group_count++;
}

static void complete_handover(struct rebalance *r, struct owned_group *owned, struct instance *self)
{
    struct instance *target = handover_target(r);
    if (target != NULL && (r->fleet->is_draining || target->group_count < self->group_count)) {
        assign(r, slice_of(owned->group), target);
        self->group_count--;
    } else {
        owned_group_drop(r->fleet, owned, "its heir has gone, so it is taken up afresh");
    }
}

static struct instance *least_loaded(const struct rebalance *r)
{
    return instances_least_loaded(&r->instances, UINT64_MAX, (struct uuid){0}, r->fleet->id);
}

/* A pending group stays until the ownership table shows it granted, or shows that it cannot be. */
static bool grant_pending_group(struct rebalance *r, struct slice group)
{
    struct instance *target = least_loaded(r);
    if (ownership_find_group(&r->fleet->ownership, group) != NULL || target == NULL) {
        return false;
    }
    if (r->group_owner_count >= OWNERSHIP_GROUPS_MAX) {
        metric_add(r->fleet->group_limit, 1);
        return false;
    }
    r->group_owner_count++;
    assign(r, group, target);
    return true;
}
