/*
 * world_cache: a payload cache in memory, with the real one's frames. It gives a location out again
 * as soon as it can, and keeps the old bytes there until a write replaces them.
 */
#pragma once

#include "base/buffer.h"
#include "shadow/queue/cache.h"

struct world_cache_slot {
    bool is_taken;
    uint64_t stamp;
    size_t size; /* of the record */
    struct buffer frame;
};

/* Zeroed, it has no room. */
struct world_cache {
    uint64_t room_bytes;
    bool is_refusing;  /* although it has room */
    bool loses_writes; /* and says nothing */

    struct world_cache_slot *slots;
    size_t slot_count;
    size_t first_free; /* no slot below it is free */
    uint64_t bytes;
    uint64_t written, read, lost;
    struct queue_cache_read *reading; /* or NULL */
};

struct queue_cache world_cache_interface(struct world_cache *cache);
/* Its queue must have been freed, and must have dropped every payload. */
void world_cache_fini(struct world_cache *cache);

/* Begins a read, or ends the one that is under way. Returns whether there was anything to do. */
bool world_cache_step(struct world_cache *cache, struct queue *queue);
/* The queue has been freed. */
void world_cache_abandon_read(struct world_cache *cache);

/* Changes one bit of one frame, both chosen by the number. */
void world_cache_corrupt(struct world_cache *cache, uint64_t number);
void world_cache_lose_all(struct world_cache *cache);
