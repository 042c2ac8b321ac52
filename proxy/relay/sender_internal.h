/*
 * What the sender's files share:
 *
 *     sender             takes requests, and decides when to send
 *     sender_request     merges batches into a request, and splits its response
 */
#pragma once

#include "proxy/relay/connection.h"

enum {
    /* For batches with acks=0. It outlasts a dead follower's place in the ISR, since each timeout
     * leaves a copy in the log. */
    ACKS0_TIMEOUT_MS = 30 * 1000
};

enum sender_state {
    SENDER_IDLE,
    SENDER_WRITING,          /* straight to the broker */
    SENDER_WRITING_FILTERED, /* through the gate or the guard */
    SENDER_DESCRIBING,
};

struct sender {
    struct accumulator_conn *kept;
    const struct producer_identity *identity;
    enum sender_state state;
    struct buffer drained;     /* the request in flight, as `struct drained` in topic order */
    struct list_link requests; /* with acks=1, that are owed a response */
    size_t request_count;
    struct request_ctx *describing;
    struct event *poll;
    uint64_t next_describe_ms;
    uint32_t waited_ms; /* for a response */
    uint32_t idle_ms;
    int32_t throttle_ms;
    bool pauses_requests;
    bool is_disconnected;
};

/* Returns the frame for what has been drained, and lowers each count to what is in it. */
struct iobuf sender_encode_request(struct connection *c, struct request_header *header);

/* Completes what has been drained, with the response or with none. */
void sender_complete(struct connection *c, const struct slice *body);

/* Forgets the requests with acks=1 that are still owed a response. */
void sender_drop_requests(struct connection *c);
