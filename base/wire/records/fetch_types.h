/* fetch_types: what a fetch_conn is asked to read, and one partition's data for record_batch.h. */
#pragma once

#include "base/arena.h"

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
    int32_t partition;
    int32_t leader_epoch; /* or -1 for any */
    int64_t offset;

    enum fetch_conn_outcome outcome;
    const char *cause;  /* of a refusal */
    int64_t stable_end; /* where the committed log ends, or -1 */
    struct slice records;
    struct aborted_transaction *aborted;
    size_t aborted_count;
};

struct fetch_conn_request {
    const char *topic;
    struct fetch_conn_read *reads; /* the first have the first claim on the room */
    size_t count;
    int32_t wait_ms; /* for any record */
    int32_t max_bytes;
};
