/*
 * consumer_protocol: what consumers subscribe to and are assigned. The classic protocol wraps that
 * in bytes of its own inside JoinGroup and SyncGroup. ConsumerGroupHeartbeat uses the same structs.
 */
#pragma once

#include "base/wire/metadata.h"

#define CONSUMER_PROTOCOL_TYPE "consumer"

/* The classic protocol gives topics by name, and KIP-848 by id. */
struct topic_partitions {
    struct topic_ref ref;
    struct int32_list partitions;
};

struct assignment {
    struct topic_partitions *topics; /* NULL in a heartbeat that leaves it unchanged */
    size_t topic_count;
};

struct subscription {
    struct topic_ref *topics; /* NULL in a heartbeat that leaves them unchanged */
    size_t topic_count;
    struct assignment owned;
};

/* Any version: later ones only append. `r` must not be flexible. */
MUST_USE bool subscription_decode(struct reader *r, struct arena *arena, struct subscription *m);

/* Both write version 0. */
void subscription_encode(const struct subscription *m, struct buffer *out);
void assignment_encode(const struct assignment *m, struct buffer *out);

/* Only the list of an assignment. KIP-848's layout alone is flexible, so that also tells whether
 * topics are given by id. */
void assignment_topics_read(struct reader *r, struct arena *arena, struct assignment *a);
void assignment_topics_write(struct writer *w, const struct assignment *a);
