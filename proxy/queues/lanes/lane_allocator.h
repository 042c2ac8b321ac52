/*
 * lane_allocator: which of a queue topic's lanes are taken, and by what. Pure.
 *
 * Fetch names neither a member nor a group, so all groups of a topic draw on one pool. A worker
 * that has lost its lane may go on fetching from it, so the lane that has been free longest is the
 * next to be given.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lane `n` is led by the broker at `n % broker_count` in the order of node ids. Some clients cannot
 * commit while they fetch from the same broker, so the coordinator's lanes are given last. */
struct lane_layout {
    size_t broker_count; /* 0 if unknown */
    size_t coordinator;
};

struct pool {
    struct pool_lane {
        void *owner;
        uint64_t freed_turn;
    } * lanes;
    size_t count;
    uint64_t turn;
};

/* Lanes are first given from `start` on. Vary it, so that a restart does not reuse them at once. */
void pool_init(struct pool *pool, size_t count, uint64_t start);
void pool_fini(struct pool *pool);

/* -1 when none is free. */
int32_t pool_take(struct pool *pool, struct lane_layout layout, void *owner);
/* The same, of the lanes for which `is_offered` is true. */
int32_t pool_take_among(struct pool *pool, struct lane_layout layout, const bool *is_offered,
                        void *owner);
void pool_give_back(struct pool *pool, int32_t lane);

/* NULL for a lane that is free, or that does not exist. */
void *pool_owner(const struct pool *pool, int32_t lane);
