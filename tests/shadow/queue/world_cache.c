#include "tests/shadow/queue/world_cache.h"

#include "base/mem.h"
#include "shadow/cache/cache_format.h"

static uint32_t put(void *context, const struct record *record)
{
    struct world_cache *cache = context;
    if (cache->is_refusing || cache->bytes >= cache->room_bytes) {
        return QUEUE_NOT_CACHED;
    }
    while (cache->first_free < cache->slot_count && cache->slots[cache->first_free].is_taken) {
        cache->first_free++;
    }
    if (cache->first_free == cache->slot_count) {
        cache->slot_count = 2 * cache->slot_count + 8;
        cache->slots = mem_resize(cache->slots, cache->slot_count, sizeof *cache->slots);
        memset(&cache->slots[cache->first_free], 0,
               (cache->slot_count - cache->first_free) * sizeof *cache->slots);
    }
    struct world_cache_slot *slot = &cache->slots[cache->first_free];
    slot->is_taken = true;
    slot->stamp = ++cache->written;
    slot->size = record_size(record);
    cache->bytes += slot->size;
    if (!cache->loses_writes) {
        slot->frame.size = 0;
        cache_frame_append(&slot->frame, record, slot->stamp);
    }
    return (uint32_t)cache->first_free + 1;
}

static struct world_cache_slot *slot_at(struct world_cache *cache, uint32_t location)
{
    CHECK(location > 0 && location <= cache->slot_count && cache->slots[location - 1].is_taken);
    return &cache->slots[location - 1];
}

static void drop(void *context, uint32_t location)
{
    struct world_cache *cache = context;
    struct world_cache_slot *slot = slot_at(cache, location);
    slot->is_taken = false;
    cache->bytes -= slot->size;
    cache->first_free = location - 1 < cache->first_free ? location - 1 : cache->first_free;
}

static struct queue_cache_room room(void *context)
{
    const struct world_cache *cache = context;
    return (struct queue_cache_room){cache->room_bytes, cache->bytes >= cache->room_bytes};
}

struct queue_cache world_cache_interface(struct world_cache *cache)
{
    return (struct queue_cache){put, drop, room, cache};
}

void world_cache_abandon_read(struct world_cache *cache)
{
    for (size_t i = 0; cache->reading != NULL && i < cache->reading->done; i++) {
        free(cache->reading->records[i]);
    }
    free(cache->reading);
    cache->reading = NULL;
}

void world_cache_fini(struct world_cache *cache)
{
    CHECK(cache->bytes == 0);
    world_cache_abandon_read(cache);
    for (size_t i = 0; i < cache->slot_count; i++) {
        buffer_fini(&cache->slots[i].frame);
    }
    free(cache->slots);
}

bool world_cache_step(struct world_cache *cache, struct queue *queue)
{
    if (cache->reading != NULL) {
        queue_end_cache_read(queue, cache->reading);
        world_cache_abandon_read(cache);
        return true;
    }
    if (!queue_wants_cache_read(queue)) {
        return false;
    }
    struct queue_cache_read *read = cache->reading = mem_resize(NULL, 1, sizeof *read);
    queue_begin_cache_read(queue, read);
    for (size_t bytes = 0; read->done < read->count && bytes < read->max_bytes; read->done++) {
        const struct world_cache_slot *slot = slot_at(cache, read->locations[read->done]);
        struct record *record = cache_frame_decode(buffer_slice(&slot->frame), slot->stamp);
        read->records[read->done] = record;
        bytes += record != NULL ? record->size : 0;
        *(record != NULL ? &cache->read : &cache->lost) += 1;
    }
    return true;
}

void world_cache_corrupt(struct world_cache *cache, uint64_t number)
{
    if (cache->slot_count > 0) {
        struct buffer *frame = &cache->slots[number % cache->slot_count].frame;
        number /= cache->slot_count;
        if (frame->size > 0) {
            frame->data[number / 8 % frame->size] ^= (uint8_t)(1U << number % 8);
        }
    }
}

void world_cache_lose_all(struct world_cache *cache)
{
    for (size_t i = 0; i < cache->slot_count; i++) {
        cache->slots[i].frame.size = 0;
    }
}
