/*
 * sender: a connection's side of the accumulator. It takes the Produce requests whose acks are
 * forced, and sends their batches with acks=all, one request at a time. What comes in while that
 * request waits for its replicas is merged into the next.
 *
 * Invariants  Any other request waits until the connection's earlier batches have had a result, so
 *             it overtakes only those that are being tried again.
 *             Batches with acks=0 pass the gate and the guard each time that they are sent.
 *             A connection without such a request in the last 20 s has no sender, and pays nothing.
 * Threads     Only its connection's loop.
 */
#pragma once

#include "proxy/relay/accumulator.h"
#include "proxy/relay/request_ctx.h"

struct connection;

/* Whether the sender can take this whole request: see produce_partitions_decode. */
bool sender_accepts(struct connection *c, int16_t version, struct reader topics);

/* Whether a forced request with acks=1 should wait here, to be merged, rather than go on at once.
 * `has_more` says that another request has already been read behind it. */
bool sender_should_queue(struct connection *c, bool has_more);

/* These two pause the connection's requests when they return false. The first says whether a
 * request may be appended, and the second whether any other may go to the broker. */
MUST_USE bool sender_prepare(struct connection *c, const struct request_header *header,
                             int16_t acks);
MUST_USE bool sender_lets_pass(struct connection *c);

/* Takes over a frame that it accepts, and has been prepared for. */
void sender_append(struct connection *c, struct iobuf frame);

bool sender_pauses_requests(const struct connection *c);
bool sender_owes_client(const struct connection *c);
bool sender_has_work(const struct connection *c);

/* In each run of the connection: before its requests are read, and at the end. */
void sender_refresh(struct connection *c);
void sender_send(struct connection *c);

void sender_tick(struct connection *c);

/* The response to a request with DISPOSITION_SENDER. */
void sender_see_response(struct connection *c, struct slice body);

/* After the broker's connection has closed. It may be called again. */
void sender_lose_broker(struct connection *c);

/* For a connection of holdfast's own. */
void sender_adopt(struct connection *c, struct accumulator_conn *kept);

void sender_free(struct connection *c);
