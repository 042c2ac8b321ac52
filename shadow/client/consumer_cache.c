/*
 * The memory of fetched ranges. A buffer that no consumer uses stays for the other streams of its
 * partitions, until it is old or its memory is needed.
 *
 * Memory is charged as a buffer is filled. It comes from unused buffers, then from consumers that
 * have paused, and else is waited for. One buffer at a time may pass the limit, and only when those
 * before it are within it again. So there is progress whatever the size of a batch.
 */
#include "base/clock.h"
#include "shadow/client/consumer_internal.h"

enum {
    KEPT_MS = 30000,
    PORTIONS = 8,
    RANGES_MAX = 1024, /* of a partition */
};

bool consumer_cache_is_short(const struct consumer_pool *pool)
{
    return pool->used_bytes >= pool->limit_bytes / 2;
}

size_t consumer_cache_portion(const struct consumer_pool *pool, size_t most_bytes)
{
    size_t portion = 1 + pool->limit_bytes / PORTIONS;
    return portion < most_bytes ? portion : most_bytes;
}

/* Ranges. */

/* How many of the partition's ranges begin at or before `offset`. */
static size_t count_up_to(const struct consumer_partition *partition, int64_t offset)
{
    size_t low = 0;
    size_t high = partition->range_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (partition->ranges[middle]->first_offset <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void remove_range(struct consumer_partition *partition, size_t at)
{
    partition->ranges[at]->partition = NULL;
    partition->ranges[at]->buffer->cached_count--;
    memmove(&partition->ranges[at], &partition->ranges[at + 1],
            (--partition->range_count - at) * sizeof *partition->ranges);
}

static void free_buffer(struct consumer_pool *pool, struct fetch_buffer *buffer)
{
    for (struct fetched_range *range = buffer->ranges; range != NULL; range = range->next) {
        if (range->partition != NULL) {
            remove_range(range->partition, count_up_to(range->partition, range->first_offset) - 1);
        }
    }
    heap_remove(&pool->unused, &buffer->unused);
    pool->held_bytes -= buffer->bytes;
    shared_arena_release(buffer->memory);
    free(buffer);
}

static void forget_range(struct consumer_pool *pool, struct consumer_partition *partition,
                         size_t at)
{
    struct fetch_buffer *buffer = partition->ranges[at]->buffer;
    remove_range(partition, at);
    if (buffer->users == 0 && buffer->cached_count == 0) {
        free_buffer(pool, buffer);
    }
}

/* Between two batches, it is not known which offsets were markers and which were compacted away. */
bool fetched_range_enter(const struct fetched_range *range, int64_t offset,
                         const struct log_batch **batches)
{
    if (offset < range->first_offset || offset >= range->next_offset) {
        return false;
    }
    int64_t gap_offset = range->first_offset;
    const struct log_batch *batch = range->batches;
    for (; batch != NULL && batch->last_offset < offset; batch = batch->next) {
        gap_offset = batch->last_offset + 1;
    }
    *batches = batch;
    return offset == gap_offset || (batch != NULL && offset >= batch->base_offset);
}

void consumer_cache_add(struct consumer_pool *pool, struct consumer_partition *partition,
                        struct fetched_range *range)
{
    if (partition->range_count == RANGES_MAX) {
        forget_range(pool, partition, 0);
    }
    size_t at = count_up_to(partition, range->first_offset - 1);
    while (at < partition->range_count &&
           (partition->ranges[at]->first_offset == range->first_offset ||
            partition->ranges[at]->next_offset <= range->next_offset)) {
        forget_range(pool, partition, at);
    }
    if (partition->range_count == partition->range_capacity) {
        partition->range_capacity = 2 * partition->range_capacity + 1;
        partition->ranges =
            mem_resize(partition->ranges, partition->range_capacity, sizeof *partition->ranges);
    }
    memmove(&partition->ranges[at + 1], &partition->ranges[at],
            (partition->range_count++ - at) * sizeof *partition->ranges);
    partition->ranges[at] = range;
    range->partition = partition;
    range->buffer->cached_count++;
}

struct fetched_range *consumer_cache_find(const struct consumer_partition *partition,
                                          int64_t offset)
{
    size_t count = count_up_to(partition, offset);
    const struct log_batch *batches = NULL;
    return count > 0 && offset >= partition->log_start &&
                   fetched_range_enter(partition->ranges[count - 1], offset, &batches)
               ? partition->ranges[count - 1]
               : NULL;
}

void consumer_cache_clear(struct consumer_pool *pool, struct consumer_partition *partition)
{
    while (partition->range_count > 0) {
        forget_range(pool, partition, partition->range_count - 1);
    }
}

/* Memory. */

static void free_oldest(struct consumer_pool *pool)
{
    free_buffer(pool, CONTAINER_OF(heap_first(&pool->unused), struct fetch_buffer, unused));
}

void consumer_cache_expire(struct consumer_pool *pool, uint64_t now_ms)
{
    while (pool->unused.count > 0 && (pool->held_bytes > pool->limit_bytes ||
                                      heap_first_key(&pool->unused) / 1000 + KEPT_MS <= now_ms)) {
        free_oldest(pool);
    }
}

static bool make_room(struct consumer_pool *pool, size_t bytes)
{
    while (pool->held_bytes + bytes > pool->limit_bytes) {
        if (pool->unused.count > 0) {
            free_oldest(pool);
        } else if (!list_is_empty(&pool->paused)) {
            consumer_take_back(CONTAINER_OF(pool->paused.next, struct consumer, paused));
        } else {
            return false;
        }
    }
    return true;
}

void consumer_cache_charge(struct fetch_poll *poll, size_t bytes)
{
    struct consumer_pool *pool = poll->fetcher->pool;
    while (!make_room(pool, bytes) && !poll->may_overdraw && !pool->is_closing) {
        /* Buffers that are being filled may be all that is past a limit which a reload lowered. */
        bool is_within = pool->held_bytes <= pool->limit_bytes || pool->used_bytes == 0;
        if (is_within && !pool->is_overdrawn) {
            poll->may_overdraw = pool->is_overdrawn = true;
            metric_add(pool->limit_hits, 1);
        } else {
            pthread_cond_wait(&pool->memory_freed, &pool->lock);
        }
    }
    pool->held_bytes += bytes;
    poll->charged_bytes += bytes;
}

struct fetch_buffer *fetch_buffer_new(struct fetch_poll *poll, struct arena *arena)
{
    struct consumer_pool *pool = poll->fetcher->pool;
    struct fetch_buffer *buffer = mem_alloc(sizeof *buffer);
    buffer->memory = shared_arena_new(arena);
    buffer->bytes = sizeof *buffer + buffer->memory->bytes;
    buffer->fetched_us = clock_monotonic_us();
    pool->held_bytes += buffer->bytes - poll->charged_bytes;
    pool->is_overdrawn &= !poll->may_overdraw;
    poll->may_overdraw = false;
    poll->charged_bytes = poll->filled_bytes = 0;
    pthread_cond_broadcast(&pool->memory_freed);
    fetch_buffer_retain(pool, buffer);
    return buffer;
}

void fetch_buffer_retain(struct consumer_pool *pool, struct fetch_buffer *buffer)
{
    if (buffer->users++ == 0) {
        heap_remove(&pool->unused, &buffer->unused);
        pool->used_bytes += buffer->bytes;
    }
}

static bool is_shared(const struct fetch_buffer *buffer)
{
    for (const struct fetched_range *range = buffer->ranges; range != NULL; range = range->next) {
        if (range->partition != NULL && range->partition->stream_count > 1) {
            return true;
        }
    }
    return false;
}

void fetch_buffer_release(struct consumer_pool *pool, struct fetch_buffer *buffer)
{
    if (--buffer->users > 0) {
        return;
    }
    pool->used_bytes -= buffer->bytes;
    if (is_shared(buffer)) {
        heap_set(&pool->unused, &buffer->unused, buffer->fetched_us);
    } else {
        free_buffer(pool, buffer);
    }
    pthread_cond_broadcast(&pool->memory_freed);
}
