/*
 * fetch_types: connections of holdfast's own on which it fetches from the log. Like the topology,
 * this interface is filled in by the scout, a layer above.
 *
 * Invariants  A tap is one connection, and never reconnects. After a failure it is only closed.
 * Limits      An answer has the records that were asked for, or one larger batch of up to 128 MiB.
 * Threads     One at a time for each tap, and never a relay loop. Calls block for up to 15 s.
 */
#pragma once

#include "base/address.h"
#include "base/arena.h"

struct context;
struct fetch_conn;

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

struct fetch_conn_ops {
    /* This and later calls are called off once `stop_fd` is readable. NULL after a failure. */
    struct fetch_conn *(*open)(const struct context *env, const struct address *broker, int stop_fd,
                               struct failure *failure);
    bool (*read)(struct fetch_conn *tap, const struct fetch_conn_request *request,
                 struct arena *arena, struct failure *failure);
    void (*close)(struct fetch_conn *tap);
};
