/* log_read: Fetch as holdfast asks it, versions 4-12: committed records, and no session. */
#pragma once

#include "base/wire/api.h"

enum {
    LOG_READ_OLDEST_VERSION = 4,
    LOG_READ_NEWEST_VERSION = 12,
};

struct log_read_place {
    int32_t partition;
    int32_t current_leader_epoch;
    int64_t fetch_offset;
    int32_t partition_max_bytes;
};

struct log_read_topic {
    struct slice topic;
    struct log_read_place *partitions;
    size_t partition_count;
};

struct log_read_request {
    int32_t max_wait_ms;
    int32_t max_bytes;
    struct log_read_topic *topics;
    size_t topic_count;
};

struct log_read_abort {
    int64_t producer_id;
    int64_t first_offset;
};

struct log_read_yield {
    int32_t partition_index;
    int16_t error_code;
    int64_t last_stable_offset;
    struct log_read_abort *aborted_transactions;
    size_t aborted_count;
    struct slice records;
};

struct log_read_answer {
    struct slice topic;
    struct log_read_yield *partitions;
    size_t partition_count;
};

struct log_read_response {
    int32_t throttle_time_ms;
    int16_t error_code;
    struct log_read_answer *responses;
    size_t response_count;
};

void log_read_request_encode(const struct log_read_request *m, int16_t version, struct buffer *out);
MUST_USE bool log_read_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                       struct log_read_response *m);
