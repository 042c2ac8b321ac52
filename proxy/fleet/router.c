#include "proxy/fleet/router.h"

#include <utlist.h>

#include "base/clock.h"
#include "proxy/fleet/fleet_internal.h"

enum {
    GROUP_GRACE_MS = 2000,
    SHORT_WAIT_MS = 1000,
    RESPONSE_TIMEOUT_MS = 30000,
    PAUSE_FIRST_MS = 4,
    PAUSE_MAX_MS = 100,
    WATCH_MS = 250,
};

struct peer_client {
    struct peer_clients *all;
    struct instance owner;
    struct peer_conn *conn;
    struct router *router; /* NULL while it is idle */
    struct peer_client *next;
};

struct peer_clients {
    struct peer_client *first;
};

/* What the membership thread has done since a fresh round was required. */
struct route_progress {
    bool has_read;
    bool has_failed;
    bool has_candidate;
};

static void route_request(struct router *router);
static void send_to(struct router *router, const struct instance *owner);
static void on_lost(void *context, const char *cause);
static void retry_elsewhere(struct router *router);
static void retry_later(struct router *router);
static void watch_owner(struct router *router);
static void end_routing(struct router *router, enum router_end end);
static void peer_client_free(struct peer_client *client);
static void record_peer_failure(struct router *router, const struct instance *owner,
                                const char *cause);
static struct peer_client *peer_client_to(struct router *router, const struct instance *owner);
static bool find_instance(struct fleet *fleet, struct uuid id, struct instance *instance);
static enum fleet_route find_route(const struct router *router, struct instance *owner);
static struct route_progress progress_of(struct router *router);
static void set_timer(struct router *router, uint64_t delay_ms);

void router_begin(struct router *router)
{
    failure_set(&router->failure, "the group has no owner at the moment");
    router->round = router->fleet->round_begun;
    route_request(router);
}

static void route_request(struct router *router)
{
    const struct route_key *key = &router->key;
    /* First, so that the route is at least as new as the progress. */
    struct route_progress progress = progress_of(router);
    struct instance owner;
    enum fleet_route route = find_route(router, &owner);
    bool is_late = router->has_failed || router->fleet->is_closed ||
                   (router->deadline_ms != 0 && clock_monotonic_ms() > router->deadline_ms);
    bool is_certain = progress.has_read || !key->needs_refresh;
    if (route == FLEET_ROUTE_HERE && is_certain) {
        end_routing(router, ROUTER_HERE);
    } else if (route == FLEET_ROUTE_NOWHERE && progress.has_read && !key->creates_group) {
        end_routing(router, ROUTER_NOWHERE);
    } else if (key->is_local_only && (progress.has_read || progress.has_failed)) {
        end_routing(router, route == FLEET_ROUTE_HERE ? ROUTER_HERE : ROUTER_ELSEWHERE);
    } else if (route == FLEET_ROUTE_THERE && !key->is_local_only && !is_late &&
               (is_certain || progress.has_failed)) {
        send_to(router, &owner);
    } else if (route != FLEET_ROUTE_THERE && progress.has_read && !progress.has_candidate) {
        failure_set(&router->failure, "no instance that can own queues is running");
        end_routing(router, ROUTER_FAILED);
    } else if (is_late || progress.has_failed) {
        end_routing(router, ROUTER_FAILED);
    } else {
        if (route == FLEET_ROUTE_NOWHERE && key->creates_group) {
            fleet_request_owner(router->fleet, key->group);
        }
        retry_later(router);
    }
}

static void send_to(struct router *router, const struct instance *owner)
{
    router->client = peer_client_to(router, owner);
    if (router->client == NULL) {
        record_peer_failure(
            router, owner, "its release is too far from this one's: upgrade one release at a time");
        end_routing(router, ROUTER_FAILED);
        return;
    }
    router->client->router = router;
    router->sent_ms = clock_monotonic_ms();
    metric_add(router->fleet->metrics[FLEET_METRIC_FORWARDED], 1);
    set_timer(router, WATCH_MS);
    router->open(router);
}

void router_send(struct router *router, const struct peer_message *m)
{
    if (router->client != NULL) {
        peer_conn_send(router->client->conn, m);
    }
}

static void on_message(void *context, const struct peer_message *m)
{
    struct peer_client *client = context;
    struct router *router = client->router;
    if (router != NULL && !router->is_busy && m->kind == PEER_MESSAGE_MOVED) {
        failure_set(&router->failure, "the group is going to another instance: try again");
        retry_elsewhere(router);
    } else if (router == NULL || router->is_busy || !router->on_message(router, m)) {
        on_lost(client, "it sent a message out of turn");
    }
}

static void on_lost(void *context, const char *cause)
{
    struct peer_client *client = context;
    struct router *router = client->router;
    if (router != NULL) {
        record_peer_failure(router, &client->owner, cause);
        retry_elsewhere(router);
    }
    peer_client_free(client);
}

/* The owner has not taken the request. */
static void retry_elsewhere(struct router *router)
{
    router_finish(router);
    router->key.needs_refresh = true;
    router->has_failed |= router->key.kind == ROUTE_KEY_INSTANCE;
    router->round = router->fleet->round_begun;
    retry_later(router);
}

static void retry_later(struct router *router)
{
    if (router->deadline_ms == 0) {
        router->deadline_ms =
            clock_monotonic_ms() + (router->key.kind == ROUTE_KEY_GROUP && !router->key.is_impatient
                                        ? router->fleet->lease_ms + GROUP_GRACE_MS
                                        : SHORT_WAIT_MS);
    }
    router->pause_ms += router->pause_ms < PAUSE_MAX_MS ? PAUSE_FIRST_MS + router->pause_ms / 4 : 0;
    fleet_hurry(router->fleet);
    set_timer(router, router->pause_ms);
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct router *router = context;
    if (router->client != NULL) {
        watch_owner(router);
    } else if (router->is_busy) {
        set_timer(router, PAUSE_MAX_MS);
    } else {
        route_request(router);
    }
}

/* A paused or cut-off owner closes nothing, but its lease runs out. */
static void watch_owner(struct router *router)
{
    struct instance instance;
    if (!find_instance(router->fleet, router->client->owner.id, &instance)) {
        on_lost(router->client, "its lease has ended");
    } else if (router->fleet->is_closed ||
               clock_monotonic_ms() - router->sent_ms > RESPONSE_TIMEOUT_MS) {
        router->has_failed = true;
        on_lost(router->client,
                router->fleet->is_closed ? "holdfast is stopping" : "no answer within 30 s");
    } else {
        set_timer(router, WATCH_MS);
    }
}

static void end_routing(struct router *router, enum router_end end)
{
    router_finish(router);
    router->end(router, end);
}

void router_finish(struct router *router)
{
    if (router->client != NULL) {
        router->client->router = NULL;
        router->client = NULL;
    }
    if (router->timer != NULL) {
        event_free(router->timer);
        router->timer = NULL;
    }
}

struct peer_clients *peer_clients_new(void)
{
    return mem_alloc(sizeof(struct peer_clients));
}

static void peer_client_free(struct peer_client *client)
{
    LL_DELETE(client->all->first, client);
    peer_conn_free(client->conn);
    free(client);
}

void peer_clients_free(struct peer_clients *clients, bool by_client)
{
    if (clients == NULL) {
        return;
    }
    struct peer_client *client, *next;
    LL_FOREACH_SAFE (clients->first, client, next) {
        CHECK(client->router == NULL);
        peer_conn_send(client->conn,
                       &(struct peer_message){PEER_MESSAGE_BYE, .by_client = by_client});
        peer_client_free(client);
    }
    free(clients);
}

static void record_peer_failure(struct router *router, const struct instance *owner,
                                const char *cause)
{
    struct fleet *fleet = router->fleet;
    char address[ADDRESS_TEXT_SIZE];
    address_format(&owner->address, address);
    failure_set(&router->failure, "cannot reach the instance %s at %s: %s", owner->name, address,
                cause);
    metric_add(fleet->metrics[FLEET_METRIC_PEER_FAILURES], 1);
    log_warn(fleet->env->log, "cannot reach another instance", log_text("instance", owner->name),
             log_text("address", address), log_text("cause", cause));
    pthread_mutex_lock(&fleet->lock);
    fleet->peer_failure = router->failure;
    fleet->failed_peer = owner->id;
    fleet->peer_failure_ms = clock_monotonic_ms();
    pthread_mutex_unlock(&fleet->lock);
}

/* NULL when the two have no version in common. */
static struct peer_client *peer_client_to(struct router *router, const struct instance *owner)
{
    static const struct peer_conn_events events = {on_message, on_lost, on_lost};
    struct peer_client *client = router->clients->first;
    while (client != NULL && !uuid_equal(client->owner.id, owner->id)) {
        client = client->next;
    }
    int16_t version = peer_message_common_version(owner->oldest_version, owner->newest_version);
    if (client != NULL || version < 0) {
        return client;
    }
    client = mem_alloc(sizeof *client);
    client->all = router->clients;
    client->owner = *owner;
    client->conn = peer_conn_dial(router->fleet, router->loop, &owner->address, owner->peer_token,
                                  &events, client);
    peer_conn_send(client->conn, &(struct peer_message){PEER_MESSAGE_HELLO, .version = version,
                                                        .peer_token = owner->peer_token});
    LL_PREPEND(router->clients->first, client);
    return client;
}

static bool find_instance(struct fleet *fleet, struct uuid id, struct instance *instance)
{
    pthread_mutex_lock(&fleet->lock);
    const struct instance *found = instances_find(&fleet->instances, id);
    if (found != NULL) {
        *instance = *found;
    }
    pthread_mutex_unlock(&fleet->lock);
    return found != NULL;
}

static enum fleet_route find_route(const struct router *router, struct instance *owner)
{
    const struct route_key *key = &router->key;
    return key->kind == ROUTE_KEY_GROUP  ? fleet_find_group(router->fleet, key->group, owner)
           : key->kind == ROUTE_KEY_LANE ? fleet_find_lane(router->fleet, key->id, key->lane, owner)
           : find_instance(router->fleet, key->id, owner) ? FLEET_ROUTE_THERE
                                                          : FLEET_ROUTE_NOWHERE;
}

static struct route_progress progress_of(struct router *router)
{
    const struct uuid nobody = {0};
    struct fleet *fleet = router->fleet;
    pthread_mutex_lock(&fleet->lock);
    struct route_progress progress = {
        .has_read = fleet->round_read > router->round,
        .has_failed =
            fleet->round_failed > router->round && fleet->round_failed >= fleet->round_read,
        .has_candidate =
            instances_least_loaded(&fleet->instances, UINT64_MAX, nobody, nobody) != NULL,
    };
    if (progress.has_failed) {
        failure_set(&router->failure, "the store cannot say who owns the group: %s",
                    fleet->store_failure.cause);
    }
    pthread_mutex_unlock(&fleet->lock);
    return progress;
}

static void set_timer(struct router *router, uint64_t delay_ms)
{
    router->timer =
        router->timer != NULL ? router->timer : loop_timer(router->loop, 0, on_timer, router);
    loop_timer_set(router->timer, delay_ms);
}
