/*
 * acquired_index: what a share consumer holds, by partition and offset. Pure.
 *
 * Offsets mostly come in runs. So they are kept in chunks of 64, and the last chunk that was looked
 * up is remembered: most records then cost neither a hash nor an allocation. Each record of a run
 * has the run's entry.
 *
 * Ownership  Zeroed, it is empty and holds no memory.
 */
#pragma once

#include "base/hash.h"
#include "shadow/queue/types.h"

enum {
    CHUNK_OFFSETS = 64
};

struct acquired_record {
    struct queue_entry *entry;
    const void *session_topic; /* NULL once it is abandoned */
};

struct offset_range {
    int32_t partition;
    int64_t first;
    uint64_t count;
};

struct chunk_key {
    int64_t partition;
    uint64_t number;
};

struct chunk {
    struct chunk_key key;
    uint64_t used; /* a bit for each of its records */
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
/* How many of these offsets are held. */
size_t acquired_index_count(struct acquired_index *index, struct offset_range range);
/* None of them must be held yet. */
void acquired_index_add(struct acquired_index *index, struct offset_range range,
                        struct acquired_record acquired_record);
/* All must be held. */
void acquired_index_remove(struct acquired_index *index, struct offset_range range);

static inline bool chunk_has(const struct chunk *chunk, size_t place)
{
    return (chunk->used >> place & 1) != 0;
}
