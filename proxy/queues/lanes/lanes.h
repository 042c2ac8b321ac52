/*
 * lanes: the front end through which any ordinary consumer becomes a worker, by subscribing to
 * `<topic>.queue`.
 *
 * holdfast coordinates the group, and assigns each member one private partition of that virtual
 * topic: its lane. A lane's offsets number deliveries, and a commit settles them.
 *
 *     lanes_internal.h      the handlers, one file for each family of requests
 *     topic_authz.h     which names are queue topics, and what the client may do with them
 *     groups.h    groups and members; subscriptions.h has their subscriptions
 *     member_inflight.h  what a member holds over all of its lanes
 *     assignment.h     a member's lane, fed from the queue; lane.h and prefetch.h are its pure
 * parts
 *
 * Threads  As queues.h.
 */
#pragma once

#include "proxy/queues/common/queue_request.h"

/* NULL when the settings turn this front end off. */
struct lanes *lanes_new(struct frontend_ctx *frontend);
void lanes_free(struct lanes *lanes); /* takes NULL */

/* The runner's thread: frees a group's members, who must then join again. */
void lanes_evict(struct lanes *lanes, struct slice group_id);

/* Returns false, with the request untouched, when the request is plainly none of this front end's.
 */
bool lanes_take(struct lanes *lanes, struct request_ctx *ctx);

/* The stage's `amend_produce`: turns a retriable "unknown topic" into a clear refusal. */
bool lanes_amend_produce(struct lanes *lanes, int16_t version, struct slice body,
                         struct buffer *out);
