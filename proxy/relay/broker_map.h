/*
 * broker_map: where each broker really is, and where clients are told that it is.
 *
 * It learns from the cluster monitor and from every response that passes, and binds a broker's port
 * before any client hears of it. What it knows is kept in the state folder, so that a restart binds
 * the same ports even when holdfast has no credentials to list the brokers with.
 *
 * Invariants  A broker's port follows from its id and the settings alone. When that port cannot
 *             be had, the broker has none, and is left out of responses.
 * Limits      4,096 brokers; those that have left the cluster make room for new ones.
 * Threads     Any, except where a function names the main loop.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"
#include "base/net/listeners.h"
#include "shadow/client/cluster_monitor.h"

/* `listen_at` is the bootstrap port, beside which brokers' ports are bound. */
struct broker_map *broker_map_new(const struct context *env, struct loop *main_loop,
                                  struct listeners *listeners, const union endpoint *listen_at);

/* Main loop, once no other thread calls in. */
void broker_map_free(struct broker_map *d);

/* Main loop. Reads what an earlier process knew of the same bootstrap addresses. */
void broker_map_load(struct broker_map *d);

/* Main loop. Forgets where the brokers are, and takes the settings of the next cluster. Their ports
 * stay open, since clients go on dialling them. */
void broker_map_fail_over(struct broker_map *d, const struct settings *settings);

/* Main loop. Saves now, and from now on after each change. Call with the state folder locked. */
void broker_map_keep(struct broker_map *d);

/* The cluster's whole list of brokers. */
void broker_map_list(struct broker_map *d, const struct cluster_monitor_broker *brokers,
                     size_t count);

/* Notes a broker's real address, and gives the one that clients dial; false if it has none. */
MUST_USE bool broker_map_advertise(struct broker_map *d, int32_t node_id,
                                   const struct address *real, struct address *advertised);

MUST_USE bool broker_map_locate(struct broker_map *d, int32_t node_id, struct address *real);

/* The real address of the cluster's first broker, second, and so on; false past the last. */
MUST_USE bool broker_map_pick(struct broker_map *d, size_t index, struct address *real);

/* Which broker a client wants, from the port that it dialled; or BOOTSTRAP_NODE. */
int32_t broker_map_route_port(struct broker_map *d, uint16_t port);

/* The same from the TLS server name, which may be NULL; `node_id` is kept unless `tls.sni` is set.
 */
MUST_USE bool broker_map_route_name(const struct broker_map *d, const char *name, int32_t *node_id);

/* Adds "brokers" to a section of the status, and a warning for each one without a port. */
void broker_map_status(struct broker_map *d, json_t *section, json_t *warnings);
