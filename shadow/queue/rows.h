/*
 * rows: a queue as rows of the store. docs/queue-engine.md gives the format.
 *
 * The table is stored in pages of 512 offsets, each a list of ranges, and only the pages that
 * changed are written. Who holds a record is not stored: after a load it is ready again.
 *
 * Invariants  Each set of changes must land atomically, and after all earlier ones. When one may
 *             not have landed, free the queue and load it again.
 */
#pragma once

#include "base/arena.h"
#include "shadow/queue/ingest.h"
#include "shadow/store/store.h"

/* Zeroed, it is empty. Holds no pointer into a queue, so it may go to another thread. */
struct queue_rows {
    struct store_change *items;
    size_t count;
    size_t capacity;
    struct arena arena;
};

/* One moment on both clocks. Back-offs run on the first, and are stored by the second. */
struct queue_moment {
    uint64_t now_ms;
    int64_t unix_ms;
};

/* Copies both. */
void queue_rows_add(struct queue_rows *rows, struct slice key, struct slice value);
void queue_rows_fini(struct queue_rows *rows);

bool queue_has_changes(const struct queue *queue);
/* Appends what has changed since the last call. */
void queue_take_changes(struct queue *queue, struct queue_moment moment, struct queue_rows *out);
/* All that were taken are in the store. */
void queue_changes_committed(struct queue *queue);
/* Whether a key's next record waits for changes that have yet to be taken. */
bool queue_awaits_commit(const struct queue *queue);

/* From all of a queue's rows, in key order. Every partition needs validation at first. */
MUST_USE struct queue *queue_load(const struct queue_rows *rows, const struct queue_config *config,
                                  uint64_t seed, struct queue_moment moment,
                                  struct failure *failure);

/* Begins a queue that has just been loaded anew, with a partition at the fetch offset of each of
 * `starts`. Its state was out of date, or its log `is_replaced`: then what it had yet to finish
 * counts as gone, as far as the new log turns out to lack it. */
void queue_start_over(struct queue *queue, const struct queue_identity *identity, bool is_replaced,
                      const struct queue_position *starts, size_t count);
