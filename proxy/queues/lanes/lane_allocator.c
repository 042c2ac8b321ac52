#include "proxy/queues/lanes/lane_allocator.h"

#include "base/mem.h"

void lane_allocator_init(struct lane_allocator *pool, size_t count, uint64_t start)
{
    CHECK(count > 0 && count <= INT32_MAX);
    *pool = (struct lane_allocator){.lanes = mem_array(count, sizeof *pool->lanes), .count = count};
    for (size_t i = 0; i < count; i++) {
        pool->lanes[(start % count + i) % count].freed_turn = pool->turn++;
    }
}

void lane_allocator_fini(struct lane_allocator *pool)
{
    free(pool->lanes);
}

int32_t lane_allocator_take(struct lane_allocator *pool, struct lane_layout layout, void *owner)
{
    return lane_allocator_take_among(pool, layout, NULL, owner);
}

int32_t lane_allocator_take_among(struct lane_allocator *pool, struct lane_layout layout,
                                  const bool *is_offered, void *owner)
{
    int32_t best = -1;
    uint64_t best_rank = UINT64_MAX;
    for (size_t i = 0; i < pool->count; i++) {
        bool is_last_resort =
            layout.broker_count > 1 && i % layout.broker_count == layout.coordinator;
        uint64_t rank = pool->lanes[i].freed_turn + (is_last_resort ? pool->turn : 0);
        if (pool->lanes[i].owner == NULL && rank < best_rank &&
            (is_offered == NULL || is_offered[i])) {
            best = (int32_t)i;
            best_rank = rank;
        }
    }
    if (best >= 0) {
        pool->lanes[best].owner = owner;
    }
    return best;
}

void lane_allocator_give_back(struct lane_allocator *pool, int32_t lane)
{
    CHECK(lane_allocator_owner(pool, lane) != NULL);
    pool->lanes[lane] = (struct lane_allocator_lane){.freed_turn = pool->turn++};
}

void *lane_allocator_owner(const struct lane_allocator *pool, int32_t lane)
{
    return lane >= 0 && (size_t)lane < pool->count ? pool->lanes[lane].owner : NULL;
}
