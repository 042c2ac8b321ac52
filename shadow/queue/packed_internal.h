/*
 * packed: 16 bytes in place of an entry, for a record that has never been delivered, has no payload
 * in memory and is not ordered by key. Each page keeps its packed records in one array.
 *
 *     log -> DELAYED -> DUE -> an entry, once there is room for one
 *     log -> BACKLOG -> an entry, when the stream comes back for it (see read_ahead.c)
 *
 * Invariants  An offset is packed or has an entry, and never both. Either way it is unfinished.
 */
#pragma once

#include "base/heap.h"

struct page;
struct queue;
struct queue_entry;

enum packed_kind {
    PACKED_DELAYED,
    PACKED_DUE,
    PACKED_BACKLOG,
    PACKED_KIND_COUNT,
};

struct packed_record {
    int64_t offset;
    int64_t timestamp_ms;
    int64_t due_unix_ms; /* 0 in a backlog */
    uint32_t location;   /* in the cache */
    enum packed_kind kind;
    uint8_t priority;
    bool has_own_timestamp;
};

struct packed_state {
    size_t counts[PACKED_KIND_COUNT];
    size_t count;
    size_t bytes;
    struct heap delayed; /* pages, by a time that is no later than their next due time */
    struct heap due;     /* pages that may have a DUE record, longest due first */
};

size_t packed_count(const struct page *page);
/* A page's packed records are in the order of their offsets. */
struct packed_record packed_at(const struct page *page, size_t at);
uint32_t *packed_location(struct page *page, size_t at);
/* How many lie below that offset. */
size_t packed_below(const struct page *page, int64_t offset);
bool packed_find(const struct page *page, int64_t offset, size_t *at);

/* For an offset above the page's other packed ones. The caller touches the page. */
void packed_add(struct queue *queue, struct page *page, struct packed_record record);
/* Packs and frees an entry that has just been added, if it is delayed and can be packed. */
void packed_replace_entry(struct queue *queue, struct queue_entry *entry);
/* Returns an unlinked entry. */
struct queue_entry *packed_unpack(struct queue *queue, struct page *page, size_t at);
/* Finishes those from `first` up to `end`. The caller counts them. */
void packed_remove(struct queue *queue, struct page *page, size_t first, size_t end);
/* For table_clear(). */
void packed_free(struct queue *queue, struct page *page);

/* Ends delays. Returns the wall-clock time at which to call again, or UINT64_MAX. */
uint64_t packed_advance(struct queue *queue);
