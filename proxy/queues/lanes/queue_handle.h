/*
 * queue_handle: one group's queue on one topic, as the lanes door holds it open. Private to the
 * grants.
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
    struct pool pool;
    struct source *sources;
    UT_hash_handle hh;
};

struct source {
    struct grants *all;
    struct queue_topic *topic;
    char *group;
    struct runner_queue *queue;
    size_t references;
    struct grant *grants;

    /* Those with a parked fetch and an open window, by whether they hold anything. */
    struct grant *idle;
    struct grant *busy;
    UT_hash_handle hh;
};

/* Finds or opens one, and takes a reference. `events` are called with the source. */
struct source *source_acquire(struct grants *all, const struct grant_terms *terms,
                              const struct runner_queue_events *events);
void source_release(struct source *source);

/* A lane of the source's topic, or -1. In a fleet, it is one that this instance has in stock. */
int32_t source_take_lane(struct source *source, const struct grant_terms *terms,
                         struct grant *grant);
void source_give_back(struct source *source, int32_t lane);

struct queue_topic *queue_topic_find(const struct grants *all, struct uuid id);
