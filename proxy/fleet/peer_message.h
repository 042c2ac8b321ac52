/*
 * peer_message: what instances say to each other on the peer port. Pure.
 *
 * A connection stands for one client's, or carries one command. The connector says HELLO, and then
 * has one REQUEST or COMMAND open at a time:
 *
 *     connector                            owner
 *     REQUEST    a client's Kafka request
 *                                          PROBE, FORWARD   for the client's own broker connection
 *     REPLY      the broker's response
 *     PIPELINED  do not keep it parked
 *                                          RESPONSE, PASS, ABORT or MOVED ends the request
 *     BYE        the client has gone
 *
 *     COMMAND    JSON                      RESULT, which is JSON, or MOVED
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
enum peer_message_kind {
    PEER_MESSAGE_HELLO = 0,
    PEER_MESSAGE_REQUEST = 1,
    PEER_MESSAGE_PROBE = 2,
    PEER_MESSAGE_FORWARD = 3,
    PEER_MESSAGE_REPLY = 4,
    PEER_MESSAGE_PIPELINED = 5,
    PEER_MESSAGE_RESPONSE = 6,
    PEER_MESSAGE_PASS = 7,
    PEER_MESSAGE_ABORT = 8,
    PEER_MESSAGE_MOVED = 9,
    PEER_MESSAGE_BYE = 10,
    PEER_MESSAGE_COMMAND = 11,
    PEER_MESSAGE_RESULT = 12,
    PEER_MESSAGE_KIND_COUNT,
};

struct peer_message {
    enum peer_message_kind kind;
    int16_t version;              /* HELLO */
    struct uuid peer_token;       /* HELLO: the listener's */
    struct request_header header; /* REQUEST and PROBE; it has no correlation id */
    bool is_too_new; /* REQUEST: this release does not know its request, and `header` is void */
    struct client_info origin; /* REQUEST */
    bool by_client;            /* BYE */
    struct slice body;         /* null only in a REPLY, when the broker gave none */
};

/* Appends a whole frame. */
void peer_message_encode(const struct peer_message *m, struct buffer *out);

/* Reads a frame without its size. Slices point into it. A request that is none of the queue front
 * ends' is an error. */
MUST_USE bool peer_message_decode(struct reader *r, struct peer_message *m);

/* The newest version in both that range and this release's, or -1. */
int16_t peer_message_common_version(int16_t oldest, int16_t newest);
