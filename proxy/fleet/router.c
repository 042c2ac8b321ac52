#include "proxy/fleet/router.h"

#include <stdio.h>
#include <utlist.h>

#include "base/clock.h"
#include "proxy/fleet/fleet_internal.h"

enum {
    GROUP_GRACE_MS = 2000,
    SHORT_PATIENCE_MS = 1000,
    ANSWER_MS = 30000,
    PAUSE_FIRST_MS = 4,
    PAUSE_MAX_MS = 100,
    WATCH_MS = 250,
};

/* Couriers. */

struct peer_client {
    struct peer_clients *all;
    struct instance owner;
    struct peer_conn *channel;
    struct router *pursuit; /* NULL while it is idle */
    struct peer_client *next;
};

struct peer_clients {
    struct peer_client *first;
};

struct peer_clients *peer_clients_new(void)
{
    return mem_alloc(sizeof(struct peer_clients));
}

static void peer_client_free(struct peer_client *courier)
{
    LL_DELETE(courier->all->first, courier);
    peer_conn_free(courier->channel);
    free(courier);
}

void peer_clients_free(struct peer_clients *couriers, bool by_client)
{
    while (couriers != NULL && couriers->first != NULL) {
        struct peer_client *courier = couriers->first;
        CHECK(courier->pursuit == NULL);
        peer_conn_send(courier->channel,
                       &(struct peer_message){PEER_MESSAGE_BYE, .by_client = by_client});
        peer_client_free(courier);
    }
    free(couriers);
}

static void doubt(struct router *p)
{
    pthread_mutex_lock(&p->fleet->lock);
    p->round = p->fleet->round_begun;
    pthread_mutex_unlock(&p->fleet->lock);
}

static void wait_a_little(struct router *p);

/* The owner has not taken the call. */
static void take_back(struct router *p)
{
    p->courier->pursuit = NULL;
    p->courier = NULL;
    p->quarry.is_doubtful = true;
    p->has_failed |= p->quarry.kind == ROUTE_KEY_INSTANCE;
    doubt(p);
    wait_a_little(p);
}

static void blame(struct router *p, const struct instance *owner, const char *cause)
{
    struct fleet *fleet = p->fleet;
    char address[ADDRESS_TEXT_SIZE];
    address_format(&owner->address, address);
    failure_set(&p->failure, "cannot reach the instance %s at %s: %s", owner->name, address, cause);
    metric_add(fleet->metrics.peer_failures, 1);
    log_warn(fleet->env->log, "cannot reach another instance", log_text("instance", owner->name),
             log_text("address", address), log_text("cause", cause));
    pthread_mutex_lock(&fleet->lock);
    fleet->peer_trouble = p->failure;
    fleet->troubled_peer = owner->id;
    fleet->peer_trouble_ms = clock_monotonic_ms();
    pthread_mutex_unlock(&fleet->lock);
}

static void on_lost(void *context, const char *cause)
{
    struct peer_client *courier = context;
    struct router *p = courier->pursuit;
    if (p != NULL) {
        blame(p, &courier->owner, cause);
        take_back(p);
    }
    peer_client_free(courier);
}

static void on_message(void *context, const struct peer_message *m)
{
    struct peer_client *courier = context;
    struct router *p = courier->pursuit;
    if (p != NULL && !p->is_busy && m->kind == PEER_MESSAGE_MOVED) {
        failure_set(&p->failure, "the group is going to another instance: try again");
        take_back(p);
    } else if (p == NULL || p->is_busy || !p->hear(p, m)) {
        on_lost(courier, "it sent a message out of turn");
    }
}

/* NULL when the two have no version in common. */
static struct peer_client *peer_client_to(struct router *p, const struct instance *owner)
{
    static const struct peer_conn_events events = {on_message, on_lost};
    struct peer_client *courier = p->couriers->first;
    while (courier != NULL && !uuid_equal(courier->owner.id, owner->id)) {
        courier = courier->next;
    }
    int16_t version = peer_message_common_version(owner->oldest_version, owner->newest_version);
    if (courier != NULL || version < 0) {
        return courier;
    }
    courier = mem_alloc(sizeof *courier);
    courier->all = p->couriers;
    courier->owner = *owner;
    courier->channel =
        peer_conn_dial(p->fleet, p->loop, &owner->address, owner->pass, &events, courier);
    peer_conn_send(courier->channel, &(struct peer_message){PEER_MESSAGE_HELLO, .version = version,
                                                            .pass = owner->pass});
    LL_PREPEND(p->couriers->first, courier);
    return courier;
}

/* Pursuits. */

void router_send(struct router *p, const struct peer_message *m)
{
    if (p->courier != NULL) {
        peer_conn_send(p->courier->channel, m);
    }
}

void router_finish(struct router *p)
{
    if (p->courier != NULL) {
        p->courier->pursuit = NULL;
        p->courier = NULL;
    }
    if (p->timer != NULL) {
        event_free(p->timer);
        p->timer = NULL;
    }
}

static void conclude(struct router *p, enum router_end end)
{
    router_finish(p);
    p->end(p, end);
}

static bool find_instance(struct fleet *fleet, struct uuid id, struct instance *badge)
{
    pthread_mutex_lock(&fleet->lock);
    const struct instance *found = instances_find(&fleet->badges, id);
    if (found != NULL) {
        *badge = *found;
    }
    pthread_mutex_unlock(&fleet->lock);
    return found != NULL;
}

static enum fleet_route find(const struct router *p, struct instance *owner)
{
    const struct route_key *q = &p->quarry;
    return q->kind == ROUTE_KEY_GROUP  ? fleet_find_group(p->fleet, q->group, owner)
           : q->kind == ROUTE_KEY_LANE ? fleet_find_lane(p->fleet, q->id, q->lane, owner)
           : find_instance(p->fleet, q->id, owner) ? FLEET_ROUTE_THERE
                                                   : FLEET_ROUTE_NOWHERE;
}

/* What the steward has done since the chart was doubted. */
struct route_progress {
    bool has_read;
    bool has_failed;
    bool has_candidate;
};

static struct route_progress progress_of(struct router *p)
{
    const struct uuid nobody = {0};
    struct fleet *fleet = p->fleet;
    pthread_mutex_lock(&fleet->lock);
    struct route_progress progress = {
        .has_read = fleet->round_read > p->round,
        .has_failed = fleet->round_failed > p->round && fleet->round_failed >= fleet->round_read,
        .has_candidate = instances_heir(&fleet->badges, UINT64_MAX, nobody, nobody) != NULL,
    };
    if (progress.has_failed) {
        failure_set(&p->failure, "the store cannot say who owns the group: %s",
                    fleet->store_trouble.cause);
    }
    pthread_mutex_unlock(&fleet->lock);
    return progress;
}

static void on_timer(evutil_socket_t fd, short events, void *context);

static void set_timer(struct router *p, uint64_t delay_ms)
{
    p->timer = p->timer != NULL ? p->timer : loop_timer(p->loop, 0, on_timer, p);
    loop_timer_set(p->timer, delay_ms);
}

static void wait_a_little(struct router *p)
{
    if (p->deadline_ms == 0) {
        p->deadline_ms =
            clock_monotonic_ms() + (p->quarry.kind == ROUTE_KEY_GROUP && !p->quarry.is_impatient
                                        ? p->fleet->lease_ms + GROUP_GRACE_MS
                                        : SHORT_PATIENCE_MS);
    }
    p->pause_ms += p->pause_ms < PAUSE_MAX_MS ? PAUSE_FIRST_MS + p->pause_ms / 4 : 0;
    fleet_hurry(p->fleet);
    set_timer(p, p->pause_ms);
}

static void send_to(struct router *p, const struct instance *owner)
{
    p->courier = peer_client_to(p, owner);
    if (p->courier == NULL) {
        blame(p, owner, "its release is too far from this one's: upgrade one release at a time");
        conclude(p, ROUTER_FAILED);
        return;
    }
    p->courier->pursuit = p;
    p->sent_ms = clock_monotonic_ms();
    metric_add(p->fleet->metrics.passed_calls, 1);
    set_timer(p, WATCH_MS);
    p->open(p);
}

static void search(struct router *p)
{
    const struct route_key *q = &p->quarry;
    struct route_progress progress =
        progress_of(p); /* first, so that the place is no older than it */
    struct instance owner;
    enum fleet_route place = find(p, &owner);
    bool is_late = p->has_failed || p->fleet->is_closed ||
                   (p->deadline_ms != 0 && clock_monotonic_ms() > p->deadline_ms);
    bool is_certain = progress.has_read || !q->is_doubtful;
    if (place == FLEET_ROUTE_HERE && is_certain) {
        conclude(p, ROUTER_HERE);
    } else if (place == FLEET_ROUTE_NOWHERE && progress.has_read && !q->founds) {
        conclude(p, ROUTER_NOWHERE);
    } else if (q->stays && (progress.has_read || progress.has_failed)) {
        conclude(p, place == FLEET_ROUTE_HERE ? ROUTER_HERE : ROUTER_ELSEWHERE);
    } else if (place == FLEET_ROUTE_THERE && !q->stays && !is_late &&
               (is_certain || progress.has_failed)) {
        send_to(p, &owner);
    } else if (place != FLEET_ROUTE_THERE && progress.has_read && !progress.has_candidate) {
        failure_set(&p->failure, "no instance that can own queues is running");
        conclude(p, ROUTER_FAILED);
    } else if (is_late || progress.has_failed) {
        conclude(p, ROUTER_FAILED);
    } else {
        if (place == FLEET_ROUTE_NOWHERE && q->founds) {
            fleet_pending_group(p->fleet, q->group);
        }
        wait_a_little(p);
    }
}

/* A paused or cut-off owner closes nothing, but its lease runs out. */
static void watch(struct router *p)
{
    struct instance badge;
    if (!find_instance(p->fleet, p->courier->owner.id, &badge)) {
        on_lost(p->courier, "its lease has ended");
    } else if (p->fleet->is_closed || clock_monotonic_ms() - p->sent_ms > ANSWER_MS) {
        p->has_failed = true;
        on_lost(p->courier, p->fleet->is_closed ? "holdfast is stopping" : "no answer within 30 s");
    } else {
        set_timer(p, WATCH_MS);
    }
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct router *p = context;
    if (p->courier != NULL) {
        watch(p);
    } else if (p->is_busy) {
        set_timer(p, PAUSE_MAX_MS);
    } else {
        search(p);
    }
}

void router_begin(struct router *p)
{
    snprintf(p->failure.cause, sizeof p->failure.cause, "the group has no owner at the moment");
    doubt(p);
    search(p);
}
