/*
 * inflight: what each of the broker's coming responses is for.
 *
 * A response names neither its API nor its version, so only its request says how to read it. The
 * broker answers in order, which makes this a ring.
 *
 * Invariants  A zeroed ring is empty, and an empty ring holds no memory.
 * Limits      None here: the connection stops reading at limits.requests_in_flight.
 */
#pragma once

#include <stdint.h>

#include "base/wire/api.h"

enum disposition {
    DISPOSITION_RELAY,   /* the client waits for it */
    DISPOSITION_SWALLOW, /* the client sent acks=0, and expects nothing */
    DISPOSITION_SENDER,  /* the sender has made it, of requests that it took */
    DISPOSITION_FILTER,  /* a filter asked */
    DISPOSITION_LOGIN,   /* holdfast is logging in for the client */
    DISPOSITION_TOKEN,   /* a bare SASL token, with no header, that the client waits for */
};

struct expected {
    int32_t correlation_id;
    int16_t version;
    uint8_t api_key;
    uint8_t disposition;
    uint32_t sent_us; /* the monotonic clock's low bits */
};

struct inflight {
    struct expected *items;
    uint32_t capacity;
    uint32_t first;
    uint32_t count;
    uint32_t owed; /* how many of them the client waits for */
};

void inflight_push(struct inflight *ring, struct expected item);

/* These four need a ring that is not empty. */
struct expected inflight_oldest(const struct inflight *ring);
struct expected inflight_pop_oldest(struct inflight *ring);
struct expected inflight_pop_newest(struct inflight *ring);
void inflight_move_newest_to_front(struct inflight *ring);
