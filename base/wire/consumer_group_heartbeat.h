/* consumer_group_heartbeat: ConsumerGroupHeartbeat (KIP-848), versions 0-1. */
#pragma once

#include "base/wire/consumer_protocol.h"

enum {
    MEMBER_EPOCH_JOIN = 0 /* and any below it leaves */
};

struct consumer_group_heartbeat_request {
    struct slice group_id;
    struct slice member_id;
    int32_t member_epoch;
    struct slice instance_id;
    int32_t rebalance_timeout_ms;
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
