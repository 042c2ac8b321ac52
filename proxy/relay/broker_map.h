/*
 * broker_map: where each broker really is, and where clients are told that it is.
 *
 * It learns from the scout and from every answer that passes, and binds a broker's port before
 * any client hears of it. What it knows is kept in the state folder, so that a restart binds the
 * same ports even when holdfast has no credentials to list the brokers with.
 *
 * Invariants  A broker's port follows from its id and the settings alone. When that port cannot
 *             be had, the broker has none, and is left out of answers.
 * Limits      4,096 brokers; those that have left the cluster make room for new ones.
 * Threads     Any, except where a function names the main loop.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "base/net/listeners.h"
#include "shadow/client/cluster_monitor.h"

/* `listen_at` is the bootstrap port, beside which brokers' ports are bound. */
struct directory *directory_new(const struct context *env, struct loop *main_loop,
                                struct listeners *listeners, const union endpoint *listen_at);

/* Main loop, once no other thread calls in. */
void directory_free(struct directory *d);

/* Main loop. Reads what an earlier process knew of the same bootstrap addresses. */
void directory_load(struct directory *d);

/* Main loop. Saves now, and from now on after each change. Call with the state folder locked. */
void directory_keep(struct directory *d);

/* The cluster's whole list of brokers. */
void directory_list(struct directory *d, const struct cluster_monitor_broker *brokers,
                    size_t count);

/* Notes a broker's real address, and gives the one that clients dial; false if it has none. */
MUST_USE bool directory_advertise(struct directory *d, int32_t node_id, const struct address *real,
                                  struct address *advertised);

MUST_USE bool directory_locate(struct directory *d, int32_t node_id, struct address *real);

/* The real address of the cluster's first broker, second, and so on; false past the last. */
MUST_USE bool directory_pick(struct directory *d, size_t index, struct address *real);

/* Which broker a client wants, from the port that it dialled; or BOOTSTRAP_NODE. */
int32_t directory_route_port(struct directory *d, uint16_t port);

/* The same from the TLS server name, which may be NULL; `node_id` is kept unless `tls.sni` is set.
 */
MUST_USE bool directory_route_name(const struct directory *d, const char *name, int32_t *node_id);

/* Adds "brokers" to a section of the status, and a warning for each one without a port. */
void directory_status(struct directory *d, json_t *section, json_t *warnings);
