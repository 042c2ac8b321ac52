/*
 * cluster_monitor: watches the cluster as holdfast itself, with our own codec.
 *
 * Its thread asks for the broker list every few seconds, and logs each change of state once. It
 * also answers the topology interface, on the threads that call it, and lends its login to the
 * queues' readers (fetch_conn.h) and to librdkafka (producer_conn.h). Each new connection uses the
 * newest settings and certificates, so a reload needs no call here.
 *
 * Threads  `_start`, `_stop` and `_free` from one thread; the rest from any.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "shadow/client/topology.h"

enum scout_state {
    SCOUT_UNREACHABLE,   /* no broker answers */
    SCOUT_WRONG_CLUSTER, /* its id is not `upstream.expect_cluster_id`: relay nothing to it */
    SCOUT_LOCKED_OUT,    /* a broker answers, but not to holdfast: clients may still log in */
    SCOUT_CONNECTED,
};

struct scout_broker {
    int32_t node_id;
    struct address address;
};

struct scout_report {
    enum scout_state state;
    const char *cause;                  /* NULL when connected */
    const char *cluster_id;             /* NULL unless connected, or to the wrong cluster */
    const struct scout_broker *brokers; /* none unless connected */
    size_t broker_count;
};

/* Called on the scout's thread after every look, changed or not. `report` is borrowed. */
typedef void scout_listener(void *context, const struct scout_report *report);

/* `listener` may be NULL. */
struct scout *scout_new(const struct context *env, scout_listener *listener, void *context);
void scout_free(struct scout *scout);

/* The scout uses nothing in the state folder, so it may start before that is locked. */
void scout_start(struct scout *scout);

/* Returns promptly, after the listener's last call. Topology calls, under way or later, fail,
 * except `offsets`. */
void scout_stop(struct scout *scout);

/* Asks for the next look soon, as when a broker could not be dialled. Does not block. */
void scout_hurry(struct scout *scout);

/* Works from `_new` on, and is valid until `_free`. */
const struct topology *scout_topology(struct scout *scout);

/* For the environment. Valid until `_free`, and not ended by `_stop`. */
const struct tunnels *scout_tunnels(struct scout *scout);

/* The "cluster" section of the status: an admin_status_reader whose context is the scout. */
json_t *scout_status(void *context);
