#include "proxy/queues/lanes/lane_allocator.h"

#include "base/mem.h"

void lane_allocator_init(struct lane_allocator *allocator, size_t count, uint64_t start)
{
    CHECK(count > 0 && count <= INT32_MAX);
    *allocator = (struct lane_allocator){.lanes = mem_array(count, sizeof *allocator->lanes),
                                         .count = count};
    for (size_t i = 0; i < count; i++) {
        allocator->lanes[(start % count + i) % count].freed_turn = allocator->turn++;
    }
}

void lane_allocator_fini(struct lane_allocator *allocator)
{
    free(allocator->lanes);
}

int32_t lane_allocator_take(struct lane_allocator *allocator, struct lane_layout layout,
                            void *owner)
{
    return lane_allocator_take_among(allocator, layout, NULL, owner);
}

int32_t lane_allocator_take_among(struct lane_allocator *allocator, struct lane_layout layout,
                                  const bool *is_offered, void *owner)
{
    int32_t best = -1;
    uint64_t best_rank = UINT64_MAX;
    for (size_t i = 0; i < allocator->count; i++) {
        bool is_last_resort =
            layout.broker_count > 1 && i % layout.broker_count == layout.coordinator;
        uint64_t rank = allocator->lanes[i].freed_turn + (is_last_resort ? allocator->turn : 0);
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

void lane_allocator_give_back(struct lane_allocator *allocator, int32_t lane)
{
    CHECK(lane_allocator_owner(allocator, lane) != NULL);
    allocator->lanes[lane] = (struct lane_allocator_lane){.freed_turn = allocator->turn++};
}

void *lane_allocator_owner(const struct lane_allocator *allocator, int32_t lane)
{
    return lane >= 0 && (size_t)lane < allocator->count ? allocator->lanes[lane].owner : NULL;
}
