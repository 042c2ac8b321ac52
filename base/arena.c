#include "base/arena.h"

#include <stdalign.h>

enum {
    FIRST_BLOCK_BYTES = 512,
    LARGEST_BLOCK_BYTES = 64 * 1024
};

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    void *adopted; /* in place of `bytes`, or NULL */
    alignas(max_align_t) uint8_t bytes[];
};

void arena_fini(struct arena *a)
{
    while (a->blocks != NULL) {
        struct arena_block *block = a->blocks;
        a->blocks = block->next;
        free(block->adopted);
        free(block);
    }
}

static struct arena_block *add_block(struct arena *a, size_t needed)
{
    size_t capacity = a->blocks != NULL ? a->blocks->capacity * 2 : FIRST_BLOCK_BYTES;
    capacity = capacity < LARGEST_BLOCK_BYTES ? capacity : LARGEST_BLOCK_BYTES;
    capacity = capacity > needed ? capacity : needed;

    struct arena_block *block = mem_alloc(sizeof *block + capacity);
    block->capacity = capacity;
    block->next = a->blocks;
    a->blocks = block;
    return block;
}

void *arena_array(struct arena *a, size_t count, size_t size)
{
    CHECK(size == 0 || count <= SIZE_MAX / 2 / size);
    size_t needed = (count * size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = a->blocks;
    if (block == NULL || block->capacity - block->used < needed) {
        block = add_block(a, needed);
    }
    void *memory = block->bytes + block->used;
    block->used += needed;
    return memory;
}

/* Goes behind the first block, which may still have space. */
static void add_full_block(struct arena *a, struct arena_block *block, size_t size, void *adopted)
{
    struct arena_block **place = a->blocks != NULL ? &a->blocks->next : &a->blocks;
    *block = (struct arena_block){*place, .used = size, .capacity = size, .adopted = adopted};
    *place = block;
}

uint8_t *arena_room(struct arena *a, size_t size)
{
    CHECK(size <= SIZE_MAX / 2);
    struct arena_block *block = mem_resize(NULL, 1, sizeof *block + size);
    add_full_block(a, block, size, NULL);
    return block->bytes;
}

void arena_adopt(struct arena *a, void *memory, size_t size)
{
    add_full_block(a, mem_alloc(sizeof(struct arena_block)), size, memory);
}

size_t arena_bytes(const struct arena *a)
{
    size_t bytes = 0;
    for (const struct arena_block *block = a->blocks; block != NULL; block = block->next) {
        bytes += sizeof *block + block->capacity;
    }
    return bytes;
}

void *arena_grow(struct arena *a, void *items, size_t count, size_t size)
{
    if ((count & (count - 1)) != 0) { /* its capacity is the next power of two */
        return items;
    }
    void *larger = arena_array(a, count > 0 ? 2 * count : 1, size);
    return count > 0 ? memcpy(larger, items, count * size) : larger;
}

char *arena_string(struct arena *a, struct slice text)
{
    char *copy = arena_array(a, text.size + 1, 1);
    if (text.size > 0) {
        memcpy(copy, text.data, text.size);
    }
    return copy;
}

struct slice arena_slice(struct arena *a, struct slice bytes)
{
    if (bytes.data == NULL) {
        return SLICE_NULL;
    }
    return (struct slice){(const uint8_t *)arena_string(a, bytes), bytes.size};
}
