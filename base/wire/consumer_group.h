/*
 * consumer_group: what consumers subscribe to and are assigned. The classic protocol wraps that in
 * bytes of its own inside JoinGroup and SyncGroup; KIP-848 has ConsumerGroupHeartbeat (versions
 * 0-1).
 */
#pragma once

#include "base/wire/metadata.h"

#define CONSUMER_PROTOCOL_TYPE "consumer"

enum {
    MEMBER_EPOCH_JOIN = 0 /* and any below it leaves */
};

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

struct consumer_group_heartbeat_request {
    struct slice group_id;
    struct slice member_id;
    int32_t member_epoch;
    struct slice instance_id;
    struct slice subscribed_topic_regex;
    struct subscription subscription;
};

struct consumer_group_heartbeat_response {
    int16_t error_code;
    struct slice error_message;
    struct slice member_id;
    int32_t member_epoch;
    int32_t heartbeat_interval_ms;
    struct assignment assignment;
};

MUST_USE bool consumer_group_heartbeat_request_decode(struct reader *r, int16_t version,
                                                      struct arena *arena,
                                                      struct consumer_group_heartbeat_request *m);
void consumer_group_heartbeat_response_encode(const struct consumer_group_heartbeat_response *m,
                                              int16_t version, struct buffer *out);
