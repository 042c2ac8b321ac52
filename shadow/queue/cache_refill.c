/*
 * Refills the cache with the waiting records that a stream passes on its way to others. So after a
 * restart, or a loss of the cache, the first records that fall due pay for one pass over the log,
 * and the rest for none.
 *
 * When they do not all fit, the cache is for those that are due soonest. The queue then finds the
 * longest wait whose records would fill half of its room, and each pass serves for that long.
 */
#include <utlist.h>

#include "shadow/queue/table_internal.h"

enum {
    SKIP_BYTES = 2 * 1024 * 1024, /* past this, a seek is cheaper than reading on */
    /* A record that the cache takes makes up for skipping so many times its size. */
    REFILL_WORTH = 32,
    REFILL_BYTES = 32 * 1024 * 1024, /* then the partition's new records get their turn */
    BUCKETS = 4 * 64,                /* of waits: four for each power of two */
    /* A plan looks at every record, so it is made only once this much has been read in vain for
     * each, or an eighth of the room if that is more. */
    PLAN_BYTES_PER_RECORD = 16,
};

static uint64_t wait_until(int64_t due_unix_ms, const struct queue *queue)
{
    return due_unix_ms > queue->unix_ms ? (uint64_t)(due_unix_ms - queue->unix_ms) : 0;
}

static uint64_t wait_of(const struct queue *queue, const struct queue_entry *entry)
{
    if (entry->state == ENTRY_DELAYED) {
        return wait_until((int64_t)heap_key(&queue->delayed, &entry->node), queue);
    }
    uint64_t due_ms = entry->state == ENTRY_WAITING ? heap_key(&queue->waiting, &entry->node) : 0;
    return due_ms > queue->advanced_ms ? due_ms - queue->advanced_ms : 0;
}

static size_t bucket_of(uint64_t wait_ms)
{
    size_t shift = (size_t)(61 - __builtin_clzll(wait_ms | 4));
    return 4 * shift + (size_t)(wait_ms >> shift);
}

static uint64_t shortest_in(size_t bucket)
{
    return bucket < 4 ? bucket : (uint64_t)(4 + bucket % 4) << (bucket / 4 - 1);
}

static void count_waits(const struct queue *queue, const struct page *page, size_t *counts)
{
    for (const struct queue_entry *e = page->entries; e != NULL; e = e->page_next) {
        counts[bucket_of(wait_of(queue, e))] += e->record == NULL && !e->is_blocked;
    }
    for (size_t at = 0; at < packed_count(page); at++) {
        struct packed_record record = packed_at(page, at);
        counts[bucket_of(wait_until(record.due_unix_ms, queue))] += record.kind != PACKED_BACKLOG;
    }
}

static uint64_t longest_wait_that_fits(const struct queue *queue, uint64_t records)
{
    size_t counts[BUCKETS] = {0};
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        const struct page *page;
        DL_FOREACH (table_partition(queue, i)->pages, page) {
            count_waits(queue, page, counts);
        }
    }
    for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
        if (counts[bucket] > records) {
            return shortest_in(bucket);
        }
        records -= counts[bucket];
    }
    return UINT64_MAX;
}

static void note_passed_over(struct queue *queue, size_t size)
{
    struct cache_state *cache = &queue->cache;
    cache->passed_bytes += size;
    cache->passed_records++;
    struct queue_cache_room room = cache->io.room(cache->io.context);
    if (room.bytes == 0 || cache->passed_bytes < room.bytes / 8 ||
        cache->passed_bytes / PLAN_BYTES_PER_RECORD < queue->unfinished) {
        return;
    }
    uint64_t usual_size = cache->passed_bytes / cache->passed_records;
    cache->wait_max_ms = longest_wait_that_fits(queue, room.bytes / 2 / usual_size);
    cache->passed_bytes = cache->passed_records = 0;
    if (room.is_full) {
        /* All of them, since the cache gets its room back only in large pieces. */
        cache_forget(queue, false);
    }
}

/* A stream mostly moves on by one record, so each search starts where the last one ended. */
static struct page *page_at(struct partition *p, int64_t offset)
{
    struct page *page = p->passed_page;
    page = page != NULL && page->first_offset <= offset ? page : p->pages;
    while (page != NULL && page->next != NULL && page->next->first_offset <= offset) {
        page = page->next;
    }
    p->passed_page = page;
    return page != NULL && offset - page->first_offset < PAGE_OFFSETS ? page : NULL;
}

static struct queue_entry *entry_at(struct page *page, int64_t offset)
{
    struct queue_entry *entry = page->partition->passed_entry;
    entry = entry != NULL && entry->page == page && entry->offset <= offset ? entry : page->entries;
    while (entry != NULL && entry->page_next != NULL && entry->page_next->offset <= offset) {
        entry = entry->page_next;
    }
    page->partition->passed_entry = entry;
    return entry != NULL && entry->offset == offset ? entry : NULL;
}

static bool refill(struct queue *queue, uint32_t *location, const struct record *fetched,
                   uint64_t wait_ms)
{
    struct record record;
    if (*location != QUEUE_NOT_CACHED || !filter_unwrap(queue, fetched, &record)) {
        return false;
    }
    *location = cache_put(queue, &record, wait_ms);
    if (*location == QUEUE_NOT_CACHED) {
        note_passed_over(queue, record_size(&record));
        return false;
    }
    return true;
}

bool cache_refill(struct queue *queue, struct partition *p, const struct record *fetched)
{
    struct page *page = queue->cache.io.put != NULL ? page_at(p, fetched->offset) : NULL;
    if (page == NULL) {
        return false;
    }
    size_t at = 0;
    if (packed_find(page, fetched->offset, &at)) {
        struct packed_record record = packed_at(page, at);
        return record.kind != PACKED_BACKLOG && refill(queue, packed_location(page, at), fetched,
                                                       wait_until(record.due_unix_ms, queue));
    }
    struct queue_entry *entry = entry_at(page, fetched->offset);
    if (entry == NULL || entry->record != NULL ||
        !refill(queue, &entry->location, fetched, wait_of(queue, entry))) {
        return false;
    }
    if (entry->state == ENTRY_COLD || entry->state == ENTRY_WANTED) {
        table_unlink(queue, entry);
        table_put_due(queue, entry);
    }
    return true;
}

bool cache_refill_in_passing(struct queue *queue, struct partition *p, const struct record *fetched)
{
    size_t size = record_size(fetched);
    p->refill_bytes += size;
    if (cache_refill(queue, p, fetched)) {
        size_t worth = size * REFILL_WORTH;
        p->skipped_bytes -= worth < p->skipped_bytes ? worth : p->skipped_bytes;
    } else {
        p->skipped_bytes += size;
    }
    return p->skipped_bytes <= SKIP_BYTES && p->refill_bytes <= REFILL_BYTES;
}
