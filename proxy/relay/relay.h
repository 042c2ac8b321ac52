/*
 * relay: takes clients' connections and spreads them over the I/O threads that carry them.
 *
 * Threads  The main loop, except where a function says otherwise.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "base/net/listeners.h"
#include "proxy/relay/gate_hook.h"
#include "shadow/client/cluster_monitor.h"

/* Loads the certificates, and binds the listen port and those of the brokers that it remembers. */
MUST_USE struct relay *relay_new(const struct context *env, struct loop *main_loop,
                                 struct listeners *listeners, struct failure *failure);

/* No connection may be left, and the cluster monitor must have stopped. */
void relay_free(struct relay *r);

/* Requests pass the filters in the order in which they are added. */
void relay_add_filter(struct relay *r, struct request_filter filter);

/* Before any other filter. */
void relay_add_gate_hook(struct relay *r, struct gate_hook gate_hook);

/* The gate has changed. Any thread. */
void relay_on_gate_change(void *relay, bool has_closed);

/* Starts the I/O threads, and accepts connections. */
void relay_start(struct relay *r, struct cluster_monitor *cluster_monitor);

/* Lets the relay write to the state folder, which this process has locked. */
void relay_keep_state(struct relay *r);

/* The cluster monitor's listener, with the relay as its context. The cluster monitor's thread. */
void relay_on_cluster_report(void *relay, const struct cluster_monitor_report *report);

/* Whether clients can get through to the cluster. */
MUST_USE bool relay_is_ready(struct relay *r, struct failure *cause);

/* Loads the certificates of new settings and, if that works, goes over to both. Open connections
 * keep the certificates that they began with. */
MUST_USE bool relay_reload(struct relay *r, const struct settings *settings,
                           struct failure *failure);

/* Goes over to the settings of a failover, and ends every connection to the cluster before. */
void relay_fail_over(struct relay *r, const struct settings *settings);

/* Stops accepting, and closes each connection once it has its responses; or cuts them all. */
void relay_drain(struct relay *r);
void relay_cut(struct relay *r);

size_t relay_connections(const struct relay *r);

/* Whether no connection is left, and no write with acks=0 is kept. */
bool relay_is_drained(const struct relay *r);

/* The "relay" section of the status. */
json_t *relay_status(void *relay);

/* For settings that differ from the last only in their queues' rules. */
void relay_use_settings(struct relay *r, const struct settings *settings);
