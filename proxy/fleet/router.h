/*
 * router: finds the instance that a request belongs to, and keeps the request going until one takes
 * it.
 *
 * A request waits out a failover instead of failing, so its client hears from the new owner as soon
 * as there is one. It is sent again after a lost connection, as its client would send it again.
 *
 * Limits   A group's request waits for fleet.lease and 2 s more, an impatient one or a lane's for
 *          1 s, and none while the store is failing. An owner has 30 s to respond.
 * Threads  One loop.
 */
#pragma once

#include "proxy/fleet/fleet.h"
#include "proxy/fleet/peer_conn.h"

/* What one client connection has open to other instances. */
struct peer_clients *peer_clients_new(void);
/* Tells those instances that the client has gone. No router may be using it. Takes NULL. */
void peer_clients_free(struct peer_clients *clients, bool by_client);

enum route_key_kind {
    ROUTE_KEY_GROUP,
    ROUTE_KEY_LANE,
    ROUTE_KEY_INSTANCE, /* is tried once */
};

struct route_key {
    enum route_key_kind kind;
    struct slice group;
    struct uuid id; /* of the lane's topic, or of the instance */
    int32_t lane;
    bool creates_group; /* a group without an owner is given one */
    bool needs_refresh; /* even a known owner counts only once the ownership table has been read
                           again */
    bool is_impatient;  /* its client would hang up on a long wait */
    bool is_local_only; /* the request is not to be sent anywhere */
};

enum router_end {
    ROUTER_HERE,
    ROUTER_NOWHERE,
    ROUTER_ELSEWHERE, /* only for a request that is local only */
    ROUTER_FAILED,
};

/* Its owner fills in the first part, and zeroes the rest. */
struct router {
    struct fleet *fleet;
    struct loop *loop;
    struct peer_clients *clients;
    struct route_key key;

    /* Sends the request with router_send. */
    void (*open)(struct router *router);
    /* The owner's messages. It returns false, having done nothing, for one that is out of turn. */
    bool (*on_message)(struct router *router, const struct peer_message *m);
    /* No other instance takes the request. The router may be freed. */
    void (*end)(struct router *router, enum router_end end);

    bool is_busy; /* set by its owner, to put off `open` and `end` */
    struct failure failure;

    struct peer_client *client; /* that has the request now */
    struct event *timer;
    uint64_t round; /* only a later membership round counts as fresh */
    uint64_t deadline_ms;
    uint64_t sent_ms;
    uint64_t pause_ms;
    bool has_failed;
};

/* May call `end` before it returns. */
void router_begin(struct router *router);

/* Does nothing if the connection has been lost since `open`. */
void router_send(struct router *router, const struct peer_message *m);

/* For `on_message`, when a message has ended the request. The router may then be freed. */
void router_finish(struct router *router);
