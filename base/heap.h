/*
 * heap: a binary min-heap of nodes that are embedded in their owners, so any can be removed.
 *
 * A zeroed heap is empty, and a zeroed node is in no heap. A node is in at most one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct heap_node {
    uint32_t slot; /* counted from 1 */
};

struct heap {
    struct heap_slot *slots;
    uint32_t count;
    uint32_t capacity;
};

void heap_fini(struct heap *heap);

/* Adds the node, or changes its key. */
void heap_set(struct heap *heap, struct heap_node *node, uint64_t key);
/* Does nothing to a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
uint64_t heap_key(const struct heap *heap, const struct heap_node *node);

/* Of an empty heap: NULL and UINT64_MAX. */
struct heap_node *heap_first(const struct heap *heap);
uint64_t heap_first_key(const struct heap *heap);
