/*
 * share_authz: the names behind the topic ids that a connection fetches, and whether it may read
 * them.
 *
 * A session's later requests need not name its topics again, so each request renews all that its
 * connection has named.
 *
 * Limits   A right is remembered for 20 s. At 256 topics all are forgotten, and their sessions end.
 * Threads  The connection's loop. A dispatched request may read them on the runner's thread.
 */
#pragma once

#include "base/wire/share_fetch.h"
#include "proxy/queues/share/members.h"

/* Calls `next`, or aborts the request if the broker does not answer. The request has no more than
 * SHARE_TOPICS_MAX topics. */
void share_authz_renew(struct queue_request *req, const struct share_request *request,
                       queue_request_fn *next);

/* NULL for an id that this connection has not named. */
const struct topic_right *share_authz_find(const struct queue_request *req, struct uuid id);
