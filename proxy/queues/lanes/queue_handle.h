/*
 * queue_handle: one group's queue on one topic, as the lanes front end holds it open. Private to
 * the assignments.
 *
 * Ownership  Counted references. A queue topic lasts as long as it has a source.
 * Threads    The runner's.
 */
#pragma once

#include "base/hash.h"
#include "proxy/queues/lanes/assignment.h"

struct queue_topic {
    struct uuid id;
    char *name; /* of the real topic */
    struct lane_allocator allocator;
    struct queue_handle *sources;
    UT_hash_handle hh;
};

struct queue_handle {
    struct lane_assignments *all;
    struct queue_topic *topic;
    char *group;
    struct runner_queue *queue;
    size_t references;
    struct lane_assignment *assignments;

    /* Those with a parked fetch and an open window, by whether they hold anything. */
    struct lane_assignment *idle;
    struct lane_assignment *busy;
    UT_hash_handle hh;
};

/* Finds or opens one, and takes a reference. `events` are called with the source. */
struct queue_handle *queue_handle_acquire(struct lane_assignments *all,
                                          const struct lane_assignment_terms *terms,
                                          const struct runner_queue_events *events);
void queue_handle_release(struct queue_handle *handle);

/* A lane of the source's topic, or -1. In a fleet, it is one that this instance has in stock. */
int32_t queue_handle_take_lane(struct queue_handle *handle,
                               const struct lane_assignment_terms *terms,
                               struct lane_assignment *assignment);
void queue_handle_give_back(struct queue_handle *handle, int32_t lane);

struct queue_topic *queue_topic_find(const struct lane_assignments *all, struct uuid id);
