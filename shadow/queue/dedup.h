/*
 * dedup: the `holdfast-id` values that a queue has admitted lately. Only shadow/queue includes
 * this.
 *
 * The window is measured between the records' own timestamps, so a backlog or a restart changes no
 * verdict. Ids are kept and stored in chunks, and forgotten a chunk at a time.
 *
 * Invariants  An id is stored in the same commit as the fetch offset that passed its record.
 *             Whenever a fetch offset goes back all are forgotten, or records would be duplicates
 *             of themselves.
 */
#pragma once

#include "base/hash.h"
#include "base/slice.h"

enum {
    DEDUP_CHUNK_IDS = 128
};

struct dedup_id {
    uint64_t hash[2];
    int64_t timestamp_ms;
    bool is_indexed; /* false once a later record has taken over the id */
    UT_hash_handle hh;
};

struct dedup_chunk {
    uint64_t number;
    int64_t newest_ms;  /* of its timestamps */
    int64_t read_at_ms; /* of its last id */
    bool is_changed;    /* then so are all after it */
    size_t count;
    struct dedup_id ids[DEDUP_CHUNK_IDS];
    struct dedup_chunk *prev, *next;
};

/* Zeroed, it is empty. */
struct dedup {
    struct dedup_id *index;
    struct dedup_chunk *chunks; /* oldest first */
    size_t chunk_count;
};

void dedup_fini(struct dedup *dedup);

/* False for a duplicate. Any other id is remembered. */
bool dedup_admit(struct dedup *dedup, struct slice id, int64_t timestamp_ms, uint64_t window_ms,
                 int64_t unix_ms);

/* Whether the window has passed the oldest chunk, both in the log and on the clock. */
bool dedup_oldest_is_stale(const struct dedup *dedup, uint64_t window_ms, int64_t unix_ms);
void dedup_drop_oldest(struct dedup *dedup);

/* For loading. An id goes into the last chunk, which must have room. */
void dedup_add_chunk(struct dedup *dedup, uint64_t number, int64_t read_at_ms);
void dedup_add_id(struct dedup *dedup, const uint64_t hash[2], int64_t timestamp_ms);
