/* share_group_heartbeat: ShareGroupHeartbeat, version 1. */
#pragma once

#include "base/wire/topic_list.h"

#define SHARE_NEEDS_TOPIC_IDS                                           \
    "share consumers need topic ids, which a cluster has only with an " \
    "inter.broker.protocol.version of 2.8 or later"

enum {
    SHARE_MEMBER_JOINS = 0,
    SHARE_MEMBER_LEAVES = -1,
};

struct share_heartbeat_request {
    struct slice group_id;
    struct slice member_id;
    int32_t member_epoch;
    struct topic_ref *topics; /* NULL when the subscription is unchanged */
    size_t topic_count;
};

struct share_assigned_topic {
    struct uuid topic_id;
    struct slice topic_name; /* not in a heartbeat */
    struct int32_list partitions;
};

struct share_assignment {
    struct share_assigned_topic *topic_partitions; /* in a heartbeat, NULL when unchanged */
    size_t topic_count;
};

struct share_heartbeat_response {
    int16_t error_code;
    struct slice error_message;
    struct slice member_id;
    int32_t member_epoch;
    int32_t heartbeat_interval_ms;
    struct share_assignment assignment;
};

MUST_USE bool share_group_heartbeat_request_decode(struct reader *r, struct arena *arena,
                                                   struct share_heartbeat_request *m);
void share_group_heartbeat_response_encode(const struct share_heartbeat_response *m,
                                           int16_t version, struct buffer *out);

/* ShareGroupDescribe has the same structure, with names. */
void share_assignment_write(struct writer *w, const struct share_assignment *a, bool with_names);
