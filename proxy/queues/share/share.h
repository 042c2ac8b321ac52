/*
 * share: the front end through which Kafka's share consumers (KIP-932) become workers.
 *
 * Every member is assigned every partition, and fetches each from its leader, as it would from
 * Kafka. All those ports lead here, so one queue serves all of a member's sessions.
 *
 *     share_internal.h       the handlers, and whose group a request is about
 *     share_authz.h          which topics a connection may read
 *     members.h              members and their subscriptions
 *     session.h              what a member fetches at one broker
 *     acquired.h             what a member holds of one queue
 *     batch_limit.h          how much it is sent at once
 *     lost_records.h         what it has lost, and may yet accept
 *     liveness.h             when it counts as dead
 *     delayed_share_fetch.h  where a ShareFetch acquires records, or is parked
 *     admin_request.h        what the admin requests have in common
 *
 * Threads  As queues.h.
 */
#pragma once

#include "proxy/queues/common/queue_request.h"

struct share *share_new(struct frontend_ctx *frontend);
void share_free(struct share *share);

/* The runner's thread: ends a group's sessions and frees its members, who must then join again. */
void share_evict(struct share *share, struct slice group_id);

/* Serves the request, or passes it on to the broker. */
void share_take(struct share *share, struct request_ctx *ctx);

/* Refuses what an IncrementalAlterConfigs sets in vain, and passes the rest on. */
void share_alter_configs(struct share *share, struct request_ctx *ctx);
