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

struct plan {
    struct fleet *fleet;
    struct amendment *amendment;
    struct badges badges; /* with the counts that the amendment would leave */
    size_t deed_count;
    uint64_t now_ms;
    uint64_t settled_ms;
};

static struct badge *heir_of(const struct plan *p)
{
    const struct fleet *fleet = p->fleet;
    return badges_heir(&p->badges, fleet->is_draining ? UINT64_MAX : p->settled_ms, fleet->id,
                       fleet->id);
}

static void yield(struct plan *p, struct tenancy *tenancy)
{
    metric_add(p->fleet->metrics.handovers, 1);
    log_info(p->fleet->env->log, "handing a group over", log_text("group", tenancy->group),
             log_text("cause", p->fleet->is_draining ? "holdfast is stopping"
                                                     : "another instance has fewer"));
    tenancy_end(p->fleet, tenancy, TENANCY_YIELDED);
}

/* The groups that have the fewest workers to disturb go first. */
static void yield_some(struct plan *p, size_t count)
{
    for (; count > 0; count--) {
        struct tenancy *quietest = NULL;
        for (struct tenancy *h = p->fleet->tenancies; h != NULL; h = h->hh.next) {
            if (h->state == TENANCY_KEPT && (quietest == NULL || h->workers < quietest->workers)) {
                quietest = h;
            }
        }
        if (quietest == NULL) {
            return;
        }
        yield(p, quietest);
    }
}

static bool is_unused(const struct plan *p, const struct tenancy *tenancy)
{
    pthread_mutex_lock(&p->fleet->lock);
    uint64_t called_ms = tenancy->called_ms;
    pthread_mutex_unlock(&p->fleet->lock);
    return !tenancy->has_queue && (tenancy->had_queue || p->now_ms > called_ms + UNUSED_MS);
}

static void give(struct plan *p, struct slice group, struct badge *heir)
{
    amend_deed(p->amendment, group, heir->id);
    heir->group_count++;
}

static void complete_handover(struct plan *p, struct tenancy *tenancy, struct badge *self)
{
    struct badge *heir = heir_of(p);
    if (heir != NULL && (p->fleet->is_draining || heir->group_count < self->group_count)) {
        give(p, slice_of(tenancy->group), heir);
        self->group_count--;
    } else {
        tenancy_drop(p->fleet, tenancy, "its heir has gone, so it is taken up afresh");
    }
}

static bool plan_tenancies(struct plan *p, struct badge *self)
{
    struct fleet *fleet = p->fleet;
    bool is_busy = false;
    struct tenancy *tenancy, *next;
    HASH_ITER (hh, fleet->tenancies, tenancy, next) {
        if (tenancy->state == TENANCY_KEPT && is_unused(p, tenancy)) {
            tenancy_end(fleet, tenancy, TENANCY_UNUSED);
        } else if (tenancy->state == TENANCY_KEPT && fleet->is_draining && heir_of(p) != NULL) {
            yield(p, tenancy);
        } else if (tenancy->state == TENANCY_KEPT) {
            continue;
        } else if (tenancy->has_queue && p->now_ms < tenancy->ending_ms + SAVING_MS) {
            /* not yet saved */
        } else if (tenancy->state == TENANCY_UNUSED) {
            amend_deed(p->amendment, slice_of(tenancy->group), (struct uuid){0});
        } else {
            complete_handover(p, tenancy, self);
        }
        is_busy = true;
    }
    size_t surplus = is_busy ? 0 : badges_surplus(&p->badges, p->settled_ms, fleet->id);
    yield_some(p, surplus);
    return is_busy || surplus > 0;
}

static bool is_orphan(const struct plan *p, const struct deed *deed)
{
    return badges_find(&p->badges, deed->owner) == NULL;
}

static struct badge *least_loaded(const struct plan *p)
{
    return badges_heir(&p->badges, UINT64_MAX, (struct uuid){0}, p->fleet->id);
}

static void plan_orphans(struct plan *p)
{
    const struct chart *chart = &p->fleet->chart;
    for (size_t i = 0; i < chart->deed_count && least_loaded(p) != NULL; i++) {
        if (is_orphan(p, &chart->deeds[i])) {
            give(p, chart->deeds[i].group, least_loaded(p));
        }
    }
    for (size_t i = 0; i < chart->plot_count; i++) {
        struct plot plot = chart->plots[i];
        if (badges_find(&p->badges, plot.owner) == NULL) {
            plot.bits = SLICE_NULL;
            amend_plot(p->amendment, &plot);
        }
    }
}

/* A wish stays until the chart shows it granted, or shows that it cannot be. */
static bool grant_wish(struct plan *p, struct slice group)
{
    struct badge *heir = least_loaded(p);
    if (chart_deed(&p->fleet->chart, group) != NULL || heir == NULL) {
        return false;
    }
    if (p->deed_count >= CHART_GROUPS_MAX) {
        metric_add(p->fleet->metrics.group_limit, 1);
        return false;
    }
    p->deed_count++;
    give(p, group, heir);
    return true;
}

static void plan_wishes(struct plan *p)
{
    struct fleet *fleet = p->fleet;
    pthread_mutex_lock(&fleet->lock);
    struct wish *wish, *next;
    HASH_ITER (hh, fleet->wishes, wish, next) {
        if (!grant_wish(p, slice_of(wish->group))) {
            HASH_REMOVE(fleet->wishes, wish);
            free(wish);
        }
    }
    pthread_mutex_unlock(&fleet->lock);
}

bool plan_changes(struct fleet *fleet, struct amendment *amendment)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t settling_ms = SETTLING_LEASES * fleet->lease_ms;
    struct plan p = {
        .fleet = fleet,
        .amendment = amendment,
        .badges = {arena_array(&amendment->arena, fleet->badges.count, sizeof(struct badge)),
                   fleet->badges.count},
        .deed_count = fleet->chart.deed_count,
        .now_ms = now_ms,
        .settled_ms = now_ms > settling_ms ? now_ms - settling_ms : 0,
    };
    for (size_t i = 0; i < p.badges.count; i++) {
        p.badges.items[i] = fleet->badges.items[i];
    }
    struct badge *self = badges_find(&p.badges, fleet->id);
    bool is_busy = false;
    if (self != NULL && !fleet->is_closed) {
        plan_orphans(&p);
        is_busy = plan_tenancies(&p, self);
        stock_plan(fleet->stock, &fleet->chart, &p.badges, fleet->id, random_u64(), now_ms,
                   amendment);
    }
    plan_wishes(&p);
    return is_busy;
}
