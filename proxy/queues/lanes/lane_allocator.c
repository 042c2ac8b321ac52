#include "proxy/queues/lanes/lane_allocator.h"

#include "base/mem.h"

static void line_up(struct lane_allocator *allocator, size_t count, uint64_t start)
{
    for (size_t i = 0; i < count; i++) {
        allocator->lanes[(start % count + i) % count].freed_turn = allocator->turn++;
    }
}

void lane_allocator_init(struct lane_allocator *allocator, size_t count, uint64_t start)
{
    CHECK(count > 0 && count <= INT32_MAX);
    *allocator = (struct lane_allocator){.lanes = mem_array(count, sizeof *allocator->lanes),
                                         .count = count};
    line_up(allocator, count, start);
}

void lane_allocator_fini(struct lane_allocator *allocator)
{
    free(allocator->lanes);
}

void lane_allocator_set_low(struct lane_allocator *allocator, size_t low_count, uint64_t start)
{
    CHECK(low_count <= allocator->count);
    allocator->low_count = low_count;
    line_up(allocator, low_count, start);
}

size_t lane_allocator_free_low(const struct lane_allocator *allocator)
{
    size_t count = 0;
    for (size_t i = 0; i < allocator->low_count; i++) {
        count += allocator->lanes[i].owner == NULL;
    }
    return count;
}

static int32_t take_below(struct lane_allocator *allocator, size_t end, struct lane_layout layout,
                          const bool *is_offered, void *owner)
{
    int32_t best = -1;
    uint64_t best_rank = UINT64_MAX;
    for (size_t i = 0; i < end; i++) {
        bool is_last_resort =
            layout.broker_count > 1 && i % layout.broker_count == layout.coordinator;
        uint64_t rank = allocator->lanes[i].freed_turn +
                        (i < allocator->low_count ? allocator->turn : 0) +
                        (is_last_resort ? 2 * allocator->turn : 0);
        if (allocator->lanes[i].owner == NULL && rank < best_rank &&
            (is_offered == NULL || is_offered[i])) {
            best = (int32_t)i;
            best_rank = rank;
        }
    }
    if (best >= 0) {
        allocator->lanes[best].owner = owner;
    }
    return best;
}

int32_t lane_allocator_take(struct lane_allocator *allocator, struct lane_layout layout,
                            void *owner)
{
    return take_below(allocator, allocator->count, layout, NULL, owner);
}

int32_t lane_allocator_take_among(struct lane_allocator *allocator, struct lane_layout layout,
                                  const bool *is_offered, void *owner)
{
    return take_below(allocator, allocator->count, layout, is_offered, owner);
}

int32_t lane_allocator_take_low(struct lane_allocator *allocator, void *owner)
{
    return take_below(allocator, allocator->low_count, (struct lane_layout){0}, NULL, owner);
}

void lane_allocator_give_back(struct lane_allocator *allocator, int32_t lane)
{
    CHECK(lane_allocator_owner(allocator, lane) != NULL);
    allocator->lanes[lane] = (struct lane_allocator_lane){.freed_turn = allocator->turn++};
}

void *lane_allocator_owner(const struct lane_allocator *allocator, int32_t lane)
{
    return lane >= 0 && (size_t)lane < allocator->count ? allocator->lanes[lane].owner : NULL;
}
