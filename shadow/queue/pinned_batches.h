/*
 * pinned_batches: fresh records point into their batch. That saves an allocation and a copy for
 * each, allows runs, and lets a share consumer be sent the batch as the log has it.
 *
 * A batch stays in the fetch response that it came in, if the queue can afford all of that, and is
 * copied out of it otherwise. It lasts as long as any of its records, so a record that is to wait
 * gets a copy of its own.
 *
 * Ownership  Zeroed, it is empty. A record is pinned if it has a `batch`.
 */
#pragma once

#include "base/wire/records/record_run.h"

struct pinned_batches {
    struct pinned_batch *open;      /* the one whose records are being read, or NULL */
    struct pinned_response *newest; /* or NULL */
    size_t bytes;
    size_t record_bytes; /* the `size` of the records that are in use */
};

/* Once all records have been given back. */
void pinned_batches_fini(struct pinned_batches *all);

/* A copy of a record that has just been read. It is pinned unless that would take the batches past
 * `most_bytes`, or save nothing. */
struct record *pinned_batches_take(struct pinned_batches *all, const struct record *fetched,
                                   size_t most_bytes);
/* Whether `last` is what that returned for `fetched`, and the rest of its batch can go with it. */
bool pinned_batches_may_take_rest(const struct pinned_batches *all, const struct record *last,
                                  const struct record *fetched);
/* Then: makes a pinned record a run of `count` records, which must not end past its batch. */
void pinned_batches_extend(struct pinned_batches *all, struct record *first, uint32_t count);
/* And takes the record that comes after a run, or returns NULL at the end of the batch. */
struct record *pinned_batches_take_next(struct pinned_batches *all, const struct record *run);
/* Cuts a run down to `count` records, and returns a run of the rest. */
struct record *pinned_batches_split(struct pinned_batches *all, struct record *run, uint32_t count);
/* Frees any record, pinned or not. Takes NULL. */
void pinned_batches_give_back(struct pinned_batches *all, struct record *record);

/* What the batches take beyond the size of their records. After a rewind, two records may be the
 * same bytes of one response. */
static inline size_t pinned_batches_excess_bytes(const struct pinned_batches *all)
{
    return all->bytes > all->record_bytes ? all->bytes - all->record_bytes : 0;
}
