/* produce_request: a Produce request that the guard has buffered whole. */
#pragma once

#include "base/wire/request_items.h"
#include "proxy/guard/producer_state.h"

/* It lives in the request's arena. */
struct produce_request {
    const struct guard *guard;
    struct request_ctx *ctx;
    struct producer_state *producer;
    struct produce_head head;
    int16_t version;
    uint64_t now_ms;
    struct admin_part request;
    struct request_items list; /* made only when something may be refused */
    bool counts[PRODUCE_COUNTER_KINDS];
};

static inline bool acks_is_weak(int16_t acks)
{
    return acks == ACKS_NONE || acks == ACKS_LEADER;
}

/* The broker lets this client id write to the topics that hold offsets and transactions. */
static inline bool unlocks_internal_topics(const struct request_header *header)
{
    return slice_is(header->client_id, "__admin_client");
}

/* NULL for a name that is too long, or an id that neither the connection nor the ledger knows. */
struct known_topic *produce_request_topic(struct produce_request *w,
                                          const struct admin_part *topic);

/* force_acks.c. Both end the request, and force its acks if a topic that is sent on calls for that.
 * The first sends all of it. The second leaves out the items of `list` that are rejected. */
void force_acks_pass(struct produce_request *w);
void force_acks_forward_rest(struct produce_request *w);
