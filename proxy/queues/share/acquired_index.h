/*
 * acquired_index: what a share consumer holds, by partition and offset. Pure.
 *
 * Offsets mostly come in runs. So they are kept in chunks of 32, and the last chunk that was looked
 * up is remembered: most records then cost neither a hash nor an allocation.
 *
 * Ownership  Zeroed, it is empty and holds no memory.
 */
#pragma once

#include "base/hash.h"
#include "shadow/queue/types.h"

enum {
    CHUNK_OFFSETS = 32
};

struct acquired_record {
    struct queue_entry *entry; /* NULL in an unused place of a chunk */
    const void *session_topic; /* NULL once it is abandoned */
};

struct chunk_key {
    int64_t partition;
    uint64_t number;
};

struct chunk {
    struct chunk_key key;
    size_t count;
    UT_hash_handle hh;
    struct acquired_record records[CHUNK_OFFSETS];
};

struct acquired_index {
    struct chunk *chunks;
    size_t count;

    bool has_recent;
    struct chunk_key recent_key;
    struct chunk *recent; /* NULL when there is no such chunk */
};

void acquired_index_clear(struct acquired_index *index);

/* NULL if it is not held. The result lasts until it is removed. */
struct acquired_record *acquired_index_find(struct acquired_index *index, int32_t partition,
                                            int64_t offset);
/* It must not be held yet. */
void acquired_index_add(struct acquired_index *index, int32_t partition, int64_t offset,
                        struct acquired_record acquired_record);
/* It must be held. */
void acquired_index_remove(struct acquired_index *index, int32_t partition, int64_t offset);
