/* fetch_types: one partition of a Fetch, as fetch_conn.h sends it and record_batch.h reads it. */
#pragma once

#include "base/arena.h"
#include "base/uuid.h"

struct aborted_transaction {
    int64_t producer_id;
    int64_t first_offset;
    bool has_ended; /* for the reader of the records */
};

enum fetch_conn_outcome {
    FETCH_CONN_READ,
    FETCH_CONN_MOVED, /* this broker does not lead the partition in that epoch, or not yet */
    FETCH_CONN_OUT_OF_RANGE,
    FETCH_CONN_REFUSED,
};

struct fetch_conn_read {
    struct slice topic;
    struct uuid topic_id;
    int32_t partition;

    /* Of a request. */
    int32_t leader_epoch; /* or -1 for any */
    int64_t offset;
    int32_t max_bytes;

    /* Of a response. */
    enum fetch_conn_outcome outcome;
    const char *cause;  /* of a refusal */
    int64_t log_start;  /* or -1 */
    int64_t stable_end; /* where the committed log ends, or -1 */
    struct slice records;
    struct aborted_transaction *aborted;
    size_t aborted_count;
};
