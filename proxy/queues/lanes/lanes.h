/*
 * lanes: the front end through which any ordinary consumer becomes a worker, by subscribing to
 * `<topic>.queue`.
 *
 * holdfast coordinates the group, and assigns each member one private partition of that virtual
 * topic: its lane. A lane's offsets number deliveries, and a commit acknowledges them.
 *
 *     lanes_internal.h  the handlers, one file for each family of requests
 *     queue_topics.h    which names are queue topics, and what the client may do with them
 *     members.h         members and their sessions; subscriptions.h has their subscriptions
 *     assignment.h      a member's lane, fed from the queue; lane.h and prefetch.h are pure parts
 *     lane_topic.h      which of a topic's lanes are free; shown_lanes.h, how many it shows
 *
 * Threads  As queues.h.
 */
#pragma once

#include "proxy/queues/common/queue_request.h"

/* NULL when the settings turn this front end off. */
struct lanes *lanes_new(struct frontend_ctx *frontend);
void lanes_start(struct lanes *lanes); /* once the state folder is locked */
void lanes_free(struct lanes *lanes);  /* takes NULL */

/* The runner's thread: frees a group's members, who must then join again. */
void lanes_evict(struct lanes *lanes, struct slice group_id);

/* Returns false, with the request untouched, when it plainly concerns no lane.
 */
bool lanes_take(struct lanes *lanes, struct request_ctx *ctx);

/* The filter's `amend_produce`: turns a retriable "unknown topic" into a clear refusal. */
bool lanes_amend_produce(struct lanes *lanes, int16_t version, struct slice body,
                         struct buffer *out);
