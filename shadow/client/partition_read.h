/*
 * partition_read: one Fetch of one partition, for a reader that is in no hurry.
 *
 * Threads  As the connection's. It blocks.
 */
#pragma once

#include "base/wire/records/record.h"
#include "shadow/client/fetch_conn.h"

struct partition_read {
    const char *topic;
    int32_t partition;
    int64_t offset;
    int32_t max_bytes;

    /* Sees each committed record from `offset` on. */
    void (*on_record)(void *context, const struct record *record);
    void *context;

    int64_t next_offset; /* `offset` if nothing came */
    int64_t stable_end;  /* or -1 */
};

enum partition_read_result {
    PARTITION_READ,
    PARTITION_REFUSED,
    PARTITION_FAILED,
    PARTITION_DISCONNECTED, /* the connection is only good for closing */
};

enum partition_read_result partition_read(struct fetch_conn *conn, struct partition_read *read,
                                          struct failure *failure);
