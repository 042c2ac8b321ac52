#include "proxy/relay/inflight.h"

#include "base/mem.h"

enum {
    FIRST_CAPACITY = 8 /* capacities are powers of two */
};

static struct expected *item_at(const struct inflight *ring, uint32_t index)
{
    return &ring->items[(ring->first + index) & (ring->capacity - 1)];
}

static uint32_t owed_for(struct expected item)
{
    return item.disposition == DISPOSITION_RELAY || item.disposition == DISPOSITION_TOKEN ? 1 : 0;
}

static void grow(struct inflight *ring)
{
    uint32_t capacity = ring->capacity > 0 ? ring->capacity * 2 : FIRST_CAPACITY;
    struct expected *items = mem_resize(NULL, capacity, sizeof *items);
    for (uint32_t i = 0; i < ring->count; i++) {
        items[i] = *item_at(ring, i);
    }
    free(ring->items);
    ring->items = items;
    ring->capacity = capacity;
    ring->first = 0;
}

void inflight_push(struct inflight *ring, struct expected item)
{
    if (ring->count == ring->capacity) {
        grow(ring);
    }
    *item_at(ring, ring->count++) = item;
    ring->owed += owed_for(item);
}

struct expected inflight_oldest(const struct inflight *ring)
{
    CHECK(ring->count > 0);
    return *item_at(ring, 0);
}

static struct expected forget(struct inflight *ring, struct expected item)
{
    ring->owed -= owed_for(item);
    if (--ring->count == 0) {
        free(ring->items);
        *ring = (struct inflight){0};
    }
    return item;
}

struct expected inflight_pop_oldest(struct inflight *ring)
{
    struct expected item = inflight_oldest(ring);
    ring->first++;
    return forget(ring, item);
}

struct expected inflight_pop_newest(struct inflight *ring)
{
    CHECK(ring->count > 0);
    return forget(ring, *item_at(ring, ring->count - 1));
}

void inflight_move_newest_to_front(struct inflight *ring)
{
    CHECK(ring->count > 0);
    struct expected item = *item_at(ring, ring->count - 1);
    ring->first--;
    *item_at(ring, 0) = item;
}
