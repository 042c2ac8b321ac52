/*
 * cluster_monitor: watches the cluster as holdfast itself, with our own codec.
 *
 * Its thread asks for the broker list every few seconds, and logs each change of state once. It
 * owns the client (client.h), and tells that client's pool which brokers there are.
 *
 * Threads  `_start`, `_stop` and `_free` from one thread; the rest from any.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "shadow/client/client.h"

enum cluster_monitor_state {
    CLUSTER_MONITOR_UNREACHABLE,   /* no broker answers */
    CLUSTER_MONITOR_WRONG_CLUSTER, /* not `upstream.expect_cluster_id`: relay nothing to it */
    CLUSTER_MONITOR_LOCKED_OUT,    /* holdfast's own login fails; clients may still log in */
    CLUSTER_MONITOR_CONNECTED,
};

struct cluster_monitor_broker {
    int32_t node_id;
    struct address address;
};

struct cluster_monitor_report {
    enum cluster_monitor_state state;
    const char *cause;      /* NULL when connected */
    const char *cluster_id; /* NULL unless connected, or to the wrong cluster */
    const struct cluster_monitor_broker *brokers; /* none unless connected */
    size_t broker_count;
};

/* Called on the cluster monitor's thread after every poll, changed or not. `report` is borrowed. */
typedef void cluster_monitor_listener(void *context, const struct cluster_monitor_report *report);

struct cluster_monitor *cluster_monitor_new(const struct context *env,
                                            cluster_monitor_listener *listener, void *context);
void cluster_monitor_free(struct cluster_monitor *monitor);

/* The cluster monitor uses nothing in the state folder, so it may start before that is locked. */
void cluster_monitor_start(struct cluster_monitor *monitor);

/* Returns promptly, after the listener's last call. The client's calls, under way or later,
 * fail, except those that client.h says go on working. */
void cluster_monitor_stop(struct cluster_monitor *monitor);

/* Asks for the next poll soon, as when a broker could not be dialled. Does not block. */
void cluster_monitor_hurry(struct cluster_monitor *monitor);

/* Works from `_new` on, and is valid until `_free`. */
const struct client *cluster_monitor_client(struct cluster_monitor *monitor);

/* The "cluster" section of the status. The context is the cluster monitor. */
json_t *cluster_monitor_status(void *context);
