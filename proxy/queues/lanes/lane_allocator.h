/*
 * lane_allocator: which of a queue topic's lanes are taken, and by what. Pure.
 *
 * Fetch names neither a member nor a group, so all groups of a topic draw on one pool. A worker
 * that has lost its lane may go on fetching from it, so the lane that has been free longest is the
 * next to be given.
 *
 * The first lanes may be set apart as low ones, for workers that are shown no others. Other workers
 * get those last.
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

struct lane_allocator {
    struct lane_allocator_lane {
        void *owner;
        uint64_t freed_turn;
    } * lanes;
    size_t count;
    size_t low_count; /* may be raised at any time */
    uint64_t turn;
};

/* Lanes are first given from `start` on. Vary it, so that a restart does not reuse them at once. */
void lane_allocator_init(struct lane_allocator *allocator, size_t count, uint64_t start);
void lane_allocator_fini(struct lane_allocator *allocator);

/* Before any lane is taken. Low lanes are first given from `start` on. */
void lane_allocator_set_low(struct lane_allocator *allocator, size_t low_count, uint64_t start);
size_t lane_allocator_free_low(const struct lane_allocator *allocator);

/* -1 when none is free. */
int32_t lane_allocator_take(struct lane_allocator *allocator, struct lane_layout layout,
                            void *owner);
/* The same, of the lanes for which `is_offered` is true. */
int32_t lane_allocator_take_among(struct lane_allocator *allocator, struct lane_layout layout,
                                  const bool *is_offered, void *owner);
/* The same, of the low lanes, whoever leads them. */
int32_t lane_allocator_take_low(struct lane_allocator *allocator, void *owner);
void lane_allocator_give_back(struct lane_allocator *allocator, int32_t lane);

/* NULL for a lane that is free, or that does not exist. */
void *lane_allocator_owner(const struct lane_allocator *allocator, int32_t lane);
