/*
 * fleet: instances that share a store, and give each queue group one owner.
 *
 * The owner runs the group's queues and keeps its members. Any other instance authorises its own
 * clients, and then passes their requests whole to the owner's queue front ends, which ask the
 * broker through the client's own connection as they always do.
 *
 * ownership.h        who owns what, as the store has it
 * lane_reservations  the lanes that this instance may assign
 * membership.c       keeps the lease and reads the ownership table
 * rebalance.c        decides which groups change owner
 * router.h           finds an owner and reaches it
 * forward_request.h  passes the owner a Kafka request
 * forward_command.h  passes the owner an operator's command
 * peer_server.c      receives both
 * peer_conn.h        one connection; peer_message.h is what it carries, peer_tls.h who may use it
 *
 * With the embedded store there is no fleet: this has no thread, and every group is here.
 *
 * Invariants  Two instances may both believe that they own a group, as after a failover of the
 *             store. Only one can commit, so that costs redelivery and never a record.
 * Threads     The life cycle is the main loop's. The rest is for any, and waits for no I/O.
 */
#pragma once

#include <jansson.h>

#include "proxy/fleet/ownership.h"
#include "proxy/relay/request_ctx.h"
#include "shadow/runner/runner.h"

/* Before the runner starts. */
struct fleet *fleet_new(const struct context *env, struct runner *runner);
bool fleet_is_shared(const struct fleet *fleet);

/* Requests from other instances pass these filters in the order in which they are added. */
void fleet_add_filter(struct fleet *fleet, struct request_filter filter);

/* `evict` runs on the runner's thread, and must send a group's members away. */
void fleet_on_loss(struct fleet *fleet, void (*evict)(void *context, const char *group),
                   void *context);

/* After the runner and the queue front ends have started. */
MUST_USE bool fleet_start(struct fleet *fleet, struct failure *failure);

/* Hands this instance's groups to the others, if there are any. */
void fleet_drain(struct fleet *fleet);

/* Before runner_stop(): ends all traffic with other instances. After it: gives up the lease. */
void fleet_close(struct fleet *fleet);
void fleet_stop(struct fleet *fleet);
void fleet_free(struct fleet *fleet);

struct runner *fleet_runner(const struct fleet *fleet);
const char *fleet_instance(const struct fleet *fleet); /* this one's name; NULL when it is alone */

/* Whether the group has a queue, here or on another instance. Any thread. */
bool fleet_has_group(struct fleet *fleet, struct slice group);

/* The rest is only for a fleet that is shared. Its knowledge may be a second old. */

enum fleet_route {
    FLEET_ROUTE_HERE,
    FLEET_ROUTE_THERE,
    FLEET_ROUTE_NOWHERE,
    FLEET_ROUTE_IN_TRANSIT, /* its owner has gone, or is handing it over */
};

/* Whether the ownership table has been read. Until then, every group is FLEET_ROUTE_NOWHERE. */
bool fleet_has_ownership(struct fleet *fleet);

/* For FLEET_ROUTE_THERE, these fill in `owner` unless it is NULL. */
enum fleet_route fleet_find_group(struct fleet *fleet, struct slice group, struct instance *owner);
enum fleet_route fleet_find_lane(struct fleet *fleet, struct uuid topic, int32_t lane,
                                 struct instance *owner);

/* The other instances that own any group. */
struct uuid *fleet_other_owners(struct fleet *fleet, struct arena *arena, size_t *count);

/* The name of a queue topic of which any instance has lanes, or null. */
struct slice fleet_topic_name(struct fleet *fleet, struct uuid topic, struct arena *arena);

struct lane_reservations *fleet_lane_reservations(struct fleet *fleet);

/* Has the ownership table read again, and changed if need be, at once. */
void fleet_hurry(struct fleet *fleet);

/* The "fleet" section of the status. */
json_t *fleet_status(struct fleet *fleet);

/* Each group with its owner's name, which is null while it has none. */
json_t *fleet_groups(struct fleet *fleet);

/* The "queues" section of the status: totals over every instance. */
json_t *fleet_queues_status(struct fleet *fleet);
