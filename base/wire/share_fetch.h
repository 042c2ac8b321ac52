/* share_fetch: ShareFetch and ShareAcknowledge, versions 1-2. The second is the first with fewer
 * fields, so they share their structs, and a member that a message lacks is zero. */
#pragma once

#include "base/wire/topic_list.h"

enum {
    SHARE_EPOCH_OPEN = 0,
    SHARE_EPOCH_CLOSE = -1,
    SHARE_RENEW_VERSION = 2,
    SHARE_ACQUIRE_BATCH_OPTIMIZED = 0, /* otherwise MaxRecords is strict */
};

enum acknowledge_type {
    ACKNOWLEDGE_GAP,
    ACKNOWLEDGE_ACCEPT,
    ACKNOWLEDGE_RELEASE,
    ACKNOWLEDGE_REJECT,
    ACKNOWLEDGE_RENEW,
};

struct acknowledgement_batch {
    int64_t first_offset;
    int64_t last_offset;
    struct slice acknowledge_types; /* one for the whole range, or one for each offset */
};

struct share_partition {
    int32_t partition_index;
    struct acknowledgement_batch *acknowledgement_batches;
    size_t batch_count;
};

struct share_topic {
    struct uuid topic_id;
    struct share_partition *partitions;
    size_t partition_count;
};

struct forgotten_topic {
    struct uuid topic_id;
    struct int32_list partitions;
};

struct share_request {
    struct slice group_id;
    struct slice member_id;
    int32_t share_session_epoch;
    int32_t max_wait_ms;
    int32_t min_bytes;
    int32_t max_bytes;
    int32_t max_records;
    int8_t share_acquire_mode;
    bool is_renew_ack;
    struct share_topic *topics;
    size_t topic_count;
    struct forgotten_topic *forgotten_topics_data;
    size_t forgotten_count;
};

struct acquired_records {
    int64_t first_offset;
    int64_t last_offset;
    int16_t delivery_count;
};

struct share_fetch_response_partition {
    int32_t partition_index;
    int16_t error_code;
    int16_t acknowledge_error_code; /* ShareAcknowledge's only error, like the next */
    struct slice acknowledge_error_message;
    struct byte_source records;
    struct acquired_records *acquired_records;
    size_t acquired_count;
};

struct share_fetch_response_topic {
    struct uuid topic_id;
    struct share_fetch_response_partition *partitions;
    size_t partition_count;
};

struct share_response {
    int32_t throttle_time_ms;
    int16_t error_code;
    struct slice error_message;
    int32_t acquisition_lock_timeout_ms;
    struct share_fetch_response_topic *responses;
    size_t response_count;
};

MUST_USE bool share_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                         struct share_request *m);
void share_fetch_response_encode(const struct share_response *m, int16_t version,
                                 struct buffer *out);

MUST_USE bool share_acknowledge_request_decode(struct reader *r, int16_t version,
                                               struct arena *arena, struct share_request *m);
void share_acknowledge_response_encode(const struct share_response *m, int16_t version,
                                       struct buffer *out);

/* Leaves `r` at the NodeEndpoints of either response. */
void share_response_skip_to_endpoints(struct reader *r, enum api_key key, int16_t version);

/* A ShareFetch request as far as its topics, for fetch_request_keep_topics. */
struct share_fetch_head {
    struct slice group_id;
    int32_t share_session_epoch;
    struct topic_list list;
};

MUST_USE bool share_fetch_head_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct share_fetch_head *m);
