/*
 * lane_topic: the lanes of one queue topic, which all its groups share. In a fleet, an instance
 * gives out only the lanes that it has reserved.
 *
 * Ownership  Counted references, one for each assignment and each commit that awaits the store.
 * Threads    The runner's.
 */
#pragma once

#include "proxy/queues/lanes/assignment.h"

struct lane_topic {
    struct lane_assignments *all;
    struct uuid id;
    struct lane_allocator allocator;
    size_t references;
    UT_hash_handle hh;
};

struct lane_topic *lane_topic_find(const struct lane_assignments *all, struct uuid id);

/* Finds or makes the topic, and takes a reference. */
struct lane_topic *lane_topic_acquire(struct lane_assignments *all,
                                      const struct lane_assignment_terms *terms);
void lane_topic_release(struct lane_topic *topic);

/* A free lane, which `assignment` then owns, or -1. */
int32_t lane_topic_take_lane(struct lane_topic *topic, const struct lane_assignment_terms *terms,
                             struct lane_assignment *assignment);
void lane_topic_give_back(struct lane_topic *topic, int32_t lane);
