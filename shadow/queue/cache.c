/* Puts payloads into the cache, and reads them back when they are due. */
#include "shadow/queue/cache.h"

#include <utlist.h>

#include "shadow/queue/table_internal.h"

enum {
    /* After so many losses the rest is taken for lost too. One pass over the log then refills the
     * cache, where each record would otherwise cost a fetch. */
    LOSSES_MAX = 8,
    LIST_COUNT = PRIORITY_LEVELS + 1,
    NO_LIST = LIST_COUNT,
};

void queue_use_cache(struct queue *queue, struct queue_cache cache)
{
    CHECK(queue->cache.count == 0);
    queue->cache.io = cache;
    queue->cache.wait_max_ms = UINT64_MAX;
}

uint32_t cache_put(struct queue *queue, const struct record *record, uint64_t wait_ms)
{
    struct cache_state *cache = &queue->cache;
    if (cache->io.put == NULL || wait_ms > cache->wait_max_ms) {
        return QUEUE_NOT_CACHED;
    }
    uint32_t location = cache->io.put(cache->io.context, record);
    cache->count += location != QUEUE_NOT_CACHED;
    return location;
}

void cache_drop(struct queue *queue, uint32_t *location)
{
    if (*location != QUEUE_NOT_CACHED) {
        queue->cache.io.drop(queue->cache.io.context, *location);
        queue->cache.count--;
        *location = QUEUE_NOT_CACHED;
    }
}

static void forget_entry(struct queue *queue, struct queue_entry *entry)
{
    cache_drop(queue, &entry->location);
    if (entry->state == ENTRY_CACHED || entry->state == ENTRY_LOADING) {
        table_unlink(queue, entry);
        table_put_due(queue, entry);
    }
}

void cache_forget(struct queue *queue, bool also_due)
{
    for (int32_t i = QUEUE_REDRIVE; i < queue->partition_count; i++) {
        struct page *page = table_partition(queue, i)->pages;
        for (; page != NULL && queue->cache.count > 0; page = page->next) {
            for (struct queue_entry *e = page->entries; e != NULL; e = e->page_next) {
                bool is_timed = e->state == ENTRY_DELAYED || e->state == ENTRY_WAITING;
                if (e->record == NULL && (also_due || is_timed)) {
                    forget_entry(queue, e);
                }
            }
            for (size_t at = 0; at < packed_count(page); at++) {
                if (also_due || packed_at(page, at).kind == PACKED_DELAYED) {
                    cache_drop(queue, packed_location(page, at));
                }
            }
        }
    }
}

static bool is_highest(const struct queue *queue, size_t level)
{
    while (++level < PRIORITY_LEVELS) {
        if (queue->cache.due[level] != NULL) {
            return false;
        }
    }
    return true;
}

/* How much of a list to read now. The common room goes to the highest priority. */
static size_t bytes_to_read(const struct queue *queue, size_t list)
{
    if (queue->cache.due[list] == NULL) {
        return 0;
    }
    size_t room = queue->config.limits.cache_bytes;
    bool is_dead = list == CACHED_DEAD_LETTERS;
    size_t used =
        table_refetch_bytes(queue, is_dead ? REFETCH_REASON_DEAD_LETTER : REFETCH_REASON_WORKER);
    if (used <= room / 2 && is_highest(queue, list)) {
        return room / 4 + 1;
    }
    return !is_dead && used < room ? table_room_of_priority(queue, list) : 0;
}

static size_t next_list(const struct queue *queue)
{
    for (size_t step = 1; step <= LIST_COUNT; step++) {
        size_t list = (queue->cache.last_list + LIST_COUNT - step) % LIST_COUNT;
        if (bytes_to_read(queue, list) > 0) {
            return list;
        }
    }
    return NO_LIST;
}

bool queue_wants_cache_read(const struct queue *queue)
{
    return queue->counts[ENTRY_CACHED] > 0 && !queue->cache.is_reading &&
           next_list(queue) != NO_LIST;
}

void queue_begin_cache_read(struct queue *queue, struct queue_cache_read *read)
{
    CHECK(queue_wants_cache_read(queue));
    struct cache_state *cache = &queue->cache;
    size_t list = cache->last_list = next_list(queue);
    cache->is_reading = true;
    read->max_bytes = bytes_to_read(queue, list);
    read->count = read->done = 0;
    while (cache->due[list] != NULL && read->count < QUEUE_CACHE_READ_RECORDS) {
        struct queue_entry *entry = cache->due[list];
        read->locations[read->count++] = entry->location;
        table_unlink(queue, entry);
        table_link(queue, entry, ENTRY_LOADING);
    }
}

void queue_end_cache_read(struct queue *queue, const struct queue_cache_read *read)
{
    struct cache_state *cache = &queue->cache;
    CHECK(cache->is_reading && read->done <= read->count);
    /* Entries may have left the list meanwhile, but none has joined it. */
    for (size_t i = 0; i < read->done && cache->loading != NULL; i++) {
        struct queue_entry *entry = cache->loading;
        if (entry->location != read->locations[i]) {
            continue;
        }
        if (read->records[i] == NULL) {
            cache->losses++;
            forget_entry(queue, entry);
        } else if (table_has_room_when_due(queue, entry)) {
            table_unlink(queue, entry);
            table_set_payload(queue, entry, read->records[i], false);
            table_put_due(queue, entry);
        } else {
            break;
        }
    }
    table_put_back(queue, &cache->loading, ENTRY_CACHED);
    cache->is_reading = false;
    if (cache->losses >= LOSSES_MAX) {
        cache->losses = 0;
        cache_forget(queue, true);
    }
}
