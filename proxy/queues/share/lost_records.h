/*
 * lost_records: the records that were taken back from a share consumer while it may have been
 * working on them. Its accept still counts, so they are remembered. Pure.
 *
 * Ownership  Zeroed, it is empty and holds no memory.
 * Limits     Those of the latest time that it lost any, up to 16,384.
 */
#pragma once

#include "proxy/queues/share/acquired_index.h"

struct lost_record {
    int32_t partition; /* as the consumer knows it */
    int64_t offset;
    struct queue_record_id id;
};

struct lost_records {
    struct lost_record *items; /* sorted */
    size_t count;
};

/* Replaces them with what the index has, unless that is nothing. */
void lost_records_take(struct lost_records *lost, const struct acquired_index *index);
void lost_records_clear(struct lost_records *lost);
const struct lost_record *lost_records_find(const struct lost_records *lost, int32_t partition,
                                            int64_t offset);
