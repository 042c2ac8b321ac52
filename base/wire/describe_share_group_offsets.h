/*
 * describe_share_group_offsets: DescribeShareGroupOffsets, versions 0-1. The two requests that
 * change a share group's offsets are in admin.h.
 */
#pragma once

#include "base/wire/topic_list.h"

enum {
    DESCRIBE_SHARE_GROUP_OFFSETS_SENT_VERSION = 0 /* which Kafka takes from 4.1 on */
};

struct share_offsets_request_topic {
    struct slice topic_name;
    struct int32_list partitions;
};

struct share_offsets_request_group {
    struct slice group_id;
    struct share_offsets_request_topic *topics; /* NULL for all that it has */
    size_t topic_count;
};

struct share_offsets_request {
    struct share_offsets_request_group *groups;
    size_t group_count;
};

struct share_offsets_partition {
    int32_t partition_index;
    int64_t start_offset;
    int32_t leader_epoch;
    int64_t lag;
    int16_t error_code;
    struct slice error_message;
};

struct share_offsets_topic {
    struct slice topic_name;
    struct uuid topic_id;
    struct share_offsets_partition *partitions;
    size_t partition_count;
};

struct share_offsets_group {
    struct slice group_id;
    struct share_offsets_topic *topics;
    size_t topic_count;
    int16_t error_code;
};

MUST_USE bool describe_share_group_offsets_request_decode(struct reader *r, struct arena *arena,
                                                          struct share_offsets_request *m);
void describe_share_group_offsets_request_encode(const struct share_offsets_request *m,
                                                 int16_t version, struct buffer *out);
void describe_share_group_offsets_response_encode(const struct share_offsets_group *groups,
                                                  size_t group_count, int16_t version,
                                                  struct buffer *out);

/* Reads the start offsets of the response's first group. `error_code` is the group's, or else the
 * first of a partition. */
MUST_USE bool describe_share_group_offsets_first_decode(struct reader *r, struct arena *arena,
                                                        struct topic_list *m, int16_t *error_code);
