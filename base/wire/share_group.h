/* share_group: ShareGroupHeartbeat and ShareGroupDescribe, version 1. */
#pragma once

#include "base/wire/partitions.h"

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

struct share_describe_request {
    struct slice *group_ids;
    size_t group_count;
    bool include_authorized_operations;
};

struct share_described_member {
    struct slice member_id;
    int32_t member_epoch;
    struct slice client_id;
    struct slice client_host;
    struct slice *subscribed_topic_names;
    size_t topic_count;
    struct share_assignment assignment;
};

struct share_described_group {
    int16_t error_code;
    struct slice error_message;
    struct slice group_id;
    struct slice group_state;
    struct slice assignor_name;
    struct share_described_member *members;
    size_t member_count;
    int32_t authorized_operations;
};

MUST_USE bool share_group_describe_request_decode(struct reader *r, struct arena *arena,
                                                  struct share_describe_request *m);
void share_group_describe_request_encode(const struct share_describe_request *m, int16_t version,
                                         struct buffer *out);
void share_group_describe_response_encode(const struct share_described_group *groups,
                                          size_t group_count, int16_t version, struct buffer *out);

/* Appends one answer with the groups of two, to ShareGroupDescribe or DescribeShareGroupOffsets.
 * `ours` must be from an encoder here. False if `theirs` is malformed. */
MUST_USE bool share_answers_join(struct slice ours, struct slice theirs, struct buffer *out);
