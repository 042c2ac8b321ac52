/*
 * arena: many allocations that are freed together, such as the parts of one decoded message.
 *
 * A zeroed arena is empty. Memory is zeroed, aligned for any type, and never NULL.
 */
#pragma once

#include "base/mem.h"
#include "base/slice.h"

struct arena {
    struct arena_block *blocks;
};

void arena_fini(struct arena *a);

MEM_RESULT void *arena_array(struct arena *a, size_t count, size_t size);

/* Returns an array with these `count` items and room for one more. `items` must be NULL, or what
 * this last returned for the same array. */
MEM_RESULT void *arena_grow(struct arena *a, void *items, size_t count, size_t size);

/* Not zeroed, and an allocation of its own: for something large that is about to be filled. */
MEM_RESULT uint8_t *arena_room(struct arena *a, size_t size);

/* Takes over `size` bytes from the heap, to free them with the rest. */
void arena_adopt(struct arena *a, void *memory, size_t size);

/* The memory that it holds. The cost grows with the number of its blocks. */
size_t arena_bytes(const struct arena *a);

/* A NUL-terminated copy. */
MEM_RESULT char *arena_string(struct arena *a, struct slice text);

/* A copy; null stays null. */
struct slice arena_slice(struct arena *a, struct slice bytes);
