/*
 * pinned_batches: fresh records point into one copy of their batch. That saves an allocation and a
 * copy for each, and lets a share consumer be sent the batch as the log has it.
 *
 * A batch lasts as long as any of its records, so a record that is to wait gets a copy of its own.
 *
 * Ownership  Zeroed, it is empty. A record is pinned if it has a `batch`.
 */
#pragma once

#include "base/wire/records/record.h"

struct pinned_batches {
    struct pinned_batch *open; /* the one whose records are being read, or NULL */
    size_t bytes;
    size_t record_bytes; /* the `size` of the records that are in use */
};

/* Once all records have been given back. */
void pinned_batches_fini(struct pinned_batches *all);

/* A copy of a record that has just been read. It is pinned unless that would take the batches past
 * `most_bytes`, or save nothing. */
struct record *pinned_batches_take(struct pinned_batches *all, const struct record *fetched,
                                   size_t most_bytes);
/* Frees any record, pinned or not. Takes NULL. */
void pinned_batches_give_back(struct pinned_batches *all, struct record *record);

/* What the batches take beyond the size of their records. */
static inline size_t pinned_batches_excess_bytes(const struct pinned_batches *all)
{
    return all->bytes - all->record_bytes;
}
