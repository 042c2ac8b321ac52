#include "base/heap.h"

#include "base/mem.h"

enum {
    SMALLEST_CAPACITY = 16
};

struct heap_slot {
    uint64_t key;
    struct heap_node *node;
};

static void resize(struct heap *heap, uint32_t capacity)
{
    heap->slots = mem_resize(heap->slots, (size_t)capacity + 1, sizeof *heap->slots);
    heap->capacity = capacity;
}

static void put(struct heap *heap, uint32_t slot, struct heap_slot item)
{
    heap->slots[slot] = item;
    item.node->slot = slot;
}

/* Fills the hole at `slot` with `item`, after moving the hole to where the item belongs. */
static void sift(struct heap *heap, uint32_t slot, struct heap_slot item)
{
    for (; slot > 1 && item.key < heap->slots[slot / 2].key; slot /= 2) {
        put(heap, slot, heap->slots[slot / 2]);
    }
    while (slot <= heap->count / 2) {
        uint32_t child = 2 * slot;
        if (child < heap->count && heap->slots[child + 1].key < heap->slots[child].key) {
            child++;
        }
        if (item.key <= heap->slots[child].key) {
            break;
        }
        put(heap, slot, heap->slots[child]);
        slot = child;
    }
    put(heap, slot, item);
}

void heap_fini(struct heap *heap)
{
    free(heap->slots);
    *heap = (struct heap){0};
}

void heap_set(struct heap *heap, struct heap_node *node, uint64_t key)
{
    if (node->slot == 0) {
        if (heap->count == heap->capacity) {
            CHECK(heap->capacity < UINT32_MAX / 2);
            resize(heap, heap->capacity > 0 ? 2 * heap->capacity : SMALLEST_CAPACITY);
        }
        node->slot = ++heap->count;
    } else if (heap->slots[node->slot].key == key) {
        return;
    }
    sift(heap, node->slot, (struct heap_slot){key, node});
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    uint32_t slot = node->slot;
    if (slot == 0) {
        return;
    }
    CHECK(slot <= heap->count && heap->slots[slot].node == node);
    node->slot = 0;
    struct heap_slot last = heap->slots[heap->count--];
    if (last.node != node) {
        sift(heap, slot, last);
    }
    if (heap->capacity > SMALLEST_CAPACITY && heap->count < heap->capacity / 4) {
        resize(heap, heap->capacity / 2);
    }
}

uint64_t heap_key(const struct heap *heap, const struct heap_node *node)
{
    CHECK(node->slot != 0);
    return heap->slots[node->slot].key;
}

struct heap_node *heap_first(const struct heap *heap)
{
    return heap->count > 0 ? heap->slots[1].node : NULL;
}

uint64_t heap_first_key(const struct heap *heap)
{
    return heap->count > 0 ? heap->slots[1].key : UINT64_MAX;
}
