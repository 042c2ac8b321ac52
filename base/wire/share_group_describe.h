/* share_group_describe: ShareGroupDescribe, version 1. */
#pragma once

#include "base/wire/share_group_heartbeat.h"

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

/* Appends one response with the groups of two, to ShareGroupDescribe or DescribeShareGroupOffsets.
 * `ours` must be from an encoder here. False if `theirs` is malformed. */
MUST_USE bool share_describe_responses_merge(struct slice ours, struct slice theirs,
                                             struct buffer *out);
