/*
 * delayed_fetch: one group's queue on one topic, as the share front end holds it open, and the line
 * of parked fetches that wait for it.
 *
 * Ownership  Counted references.
 * Threads    The runner's.
 */
#pragma once

#include "base/hash.h"
#include "shadow/runner/runner.h"

struct share_queues {
    struct runner *runner;
    struct share_queue *all;
};

/* A place in a supply's line. It has left the line when either function is called. */
struct delayed_fetch {
    bool (*offer)(struct delayed_fetch *spot); /* returns whether it took anything */
    void (*pass_over)(
        struct delayed_fetch *spot); /* there is work, and none of it is for this spot */
    struct delayed_fetch **line;
    struct delayed_fetch *prev;
    struct delayed_fetch *next;
};

struct share_queue {
    struct share_queues *handles;
    char *key;
    struct runner_queue *queue;
    size_t references;
    struct acquired *hands;
    struct delayed_fetch *line;
    UT_hash_handle hh;
};

/* Finds or opens one, and takes a reference. */
struct share_queue *share_queue_acquire(struct share_queues *handles, const char *group,
                                        const char *topic);
void share_queue_release(struct share_queue *handle);

/* Goes to the end of a line, or leaves the one that it is in when `line` is NULL. */
void delayed_fetch_move(struct delayed_fetch *spot, struct delayed_fetch **line);
