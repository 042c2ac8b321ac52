/*
 * handshake_queue: gives TLS handshakes their turns on a loop, behind established connections.
 *
 * A step of a handshake can take a thousand times as long as relaying a request. So a transport
 * that could take one joins this queue, which runs after each poll. It takes one step, and more
 * only while they have cost less than the loop's other work since its last run. A request
 * therefore waits for about one step, and handshakes get half of a loop that is always busy.
 *
 * Handshakes that have begun go before new ones, so that a crowd does not finish all at once, at
 * the end. One step in eight is kept for new ones.
 *
 * Ownership  A transport leaves the queue before it is closed.
 * Threads    Only its loop.
 */
#pragma once

#include "base/net/transport.h"

struct handshake_queue *handshake_queue_new(struct loop *loop);

/* It must be empty. */
void handshake_queue_free(struct handshake_queue *q);

/* When its turn comes, the transport has `has_turn` set and is called ready. */
void handshake_queue_join(struct handshake_queue *q, struct transport *t);

/* Does nothing to a transport that is not in a queue. */
void handshake_queue_leave(struct transport *t);
