/*
 * peer_message: what instances say to each other on the peer port. Pure.
 *
 * A connection stands for one client's, or carries one order. The dialler says HELLO, and then has
 * one CALL or ORDER open at a time:
 *
 *     dialler                              owner
 *     CALL     a client's Kafka request
 *                                          PROBE, FORWARD   for the client's own broker connection
 *     REPLY    the broker's answer
 *     CROWDED  do not keep it parked
 *                                          ANSWER, PASS, ABORT or MOVED ends the call
 *     BYE      the client has gone
 *
 *     ORDER    JSON                        REPORT, which is JSON, or MOVED
 *
 * A frame is an int32 size, a kind, and that kind's fields in Kafka's flexible encoding. A later
 * release may add fields at the end, which are skipped. Any other change takes a new version: each
 * instance publishes the range that it speaks, and HELLO names the newest that both have.
 */
#pragma once

#include "base/buffer.h"
#include "proxy/relay/remote_conn.h"

enum {
    PEER_VERSION_OLDEST = 1,
    PEER_VERSION_NEWEST = 1,
};

/* These numbers are on the wire. */
enum message_kind {
    MESSAGE_HELLO = 0,
    MESSAGE_CALL = 1,
    MESSAGE_PROBE = 2,
    MESSAGE_FORWARD = 3,
    MESSAGE_REPLY = 4,
    MESSAGE_CROWDED = 5,
    MESSAGE_ANSWER = 6,
    MESSAGE_PASS = 7,
    MESSAGE_ABORT = 8,
    MESSAGE_MOVED = 9,
    MESSAGE_BYE = 10,
    MESSAGE_ORDER = 11,
    MESSAGE_REPORT = 12,
    MESSAGE_KIND_COUNT,
};

struct message {
    enum message_kind kind;
    int16_t version;              /* HELLO */
    struct uuid pass;             /* HELLO: the listener's */
    struct request_header header; /* CALL and PROBE; it has no correlation id */
    bool is_too_new; /* CALL: this release does not know its request, and `header` is void */
    struct client_info origin; /* CALL */
    bool by_client;            /* BYE */
    struct slice body;         /* null only in a REPLY, when the broker gave none */
};

/* Appends a whole frame. */
void message_encode(const struct message *m, struct buffer *out);

/* Reads a frame without its size. Slices point into it. A request that is none of the doors' is an
 * error. */
MUST_USE bool message_decode(struct reader *r, struct message *m);

/* The newest version in both that range and this release's, or -1. */
int16_t message_common_version(int16_t oldest, int16_t newest);
