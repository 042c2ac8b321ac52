/*
 * slab: memory for a queue's entries, 64 to an allocation.
 *
 * Entries are made, delivered, stored and finished in the order of the log, and this lays them out
 * in that order too. A free slot is used before a new slab is made, and an empty slab is freed.
 *
 * Ownership  Zeroed, it is empty. It holds no memory once every entry is given back.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct queue_entry;

struct slabs {
    struct slab *open; /* the slabs with a free slot */
    size_t bytes;
};

/* Zeroed, but for its `slab_slot`. */
struct queue_entry *slabs_take(struct slabs *slabs);
void slabs_give_back(struct slabs *slabs, struct queue_entry *entry);

/* A backlog's entries and records lie in order, but over more memory than a core's cache holds.
 * Asking for what comes shortly after `at` hides most of the wait. Any address will do. */
static inline void look_ahead(const void *at, size_t size)
{
    enum {
        DISTANCE_BYTES = 1024,
        LINE_BYTES = 64
    };
    for (size_t i = 0; i < size && i < DISTANCE_BYTES; i += LINE_BYTES) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie outside the object
        __builtin_prefetch((const void *)((uintptr_t)at + DISTANCE_BYTES + i));
    }
}
