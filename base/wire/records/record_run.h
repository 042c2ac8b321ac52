/*
 * record_run: consecutive records of one batch, which are handled as one until they are split.
 *
 * A run is its first record, whose `following` counts the others. Those stay in the batch's bytes.
 * Only an indexed batch has runs: one whose records are all well formed and have consecutive
 * offsets, few headers, and none of holdfast's own. So nothing in them tells one from another.
 */
#pragma once

#include "base/wire/records/record_batch.h"

enum {
    RUN_HEADERS_MAX = 32, /* on one record */
    /* A smaller batch is better sent together with others, as one. */
    RUN_BATCH_BYTES_MIN = 1024,
};

/* Gives the batch its `positions` if it can have runs. Returns the bytes that those take. */
size_t record_run_index(struct log_batch *batch, struct arena *arena);

static inline uint32_t record_run_count(const struct record *run)
{
    return run->following + 1U;
}

/* The `size` of so many records of an indexed batch, from `first` on. The parts of a run add up to
 * the whole. */
static inline size_t record_run_size(const struct record *first, uint32_t count)
{
    const uint32_t *at = &first->batch->positions[first->offset - first->batch->base_offset];
    return count * sizeof *first + (at[count] - at[0]);
}

/* The `size` of a run's first record alone. */
static inline size_t record_run_first_size(const struct record *run)
{
    return run->following > 0 ? record_run_size(run, 1) : run->size;
}

/* Roughly what it takes on the wire. */
static inline size_t record_run_payload_bytes(const struct record *run)
{
    return run->size - record_run_count(run) * sizeof *run;
}

/* How many of its records fit in a `size` of `bytes`. */
uint32_t record_run_count_within(const struct record *run, size_t bytes);

/* One record of a run, with the room for its headers. */
struct run_member {
    struct record record;
    struct record_header headers[RUN_HEADERS_MAX];
};

/* The record that is `index` after `first` in its batch. For index 0, any record will do, and the
 * result is `first`. */
const struct record *record_run_at(const struct record *first, uint32_t index,
                                   struct run_member *room);
