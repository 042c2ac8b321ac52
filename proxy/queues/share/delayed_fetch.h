/*
 * delayed_fetch: one group's queue on one topic, as the share door holds it open, and the line of
 * parked fetches that wait for it.
 *
 * Ownership  Counted references.
 * Threads    The runner's.
 */
#pragma once

#include "base/hash.h"
#include "shadow/runner/runner.h"

struct supplies {
    struct runner *runner;
    struct supply *all;
};

/* A place in a supply's line. It has left the line when either function is called. */
struct spot {
    bool (*offer)(struct spot *spot);     /* returns whether it took anything */
    void (*pass_over)(struct spot *spot); /* there is work, and none of it is for this spot */
    struct spot **line;
    struct spot *prev;
    struct spot *next;
};

struct supply {
    struct supplies *supplies;
    char *key;
    struct runner_queue *queue;
    size_t references;
    struct hand *hands;
    struct spot *line;
    UT_hash_handle hh;
};

/* Finds or opens one, and takes a reference. */
struct supply *supply_acquire(struct supplies *supplies, const char *group, const char *topic);
void supply_release(struct supply *supply);

/* Goes to the end of a line, or leaves the one that it is in when `line` is NULL. */
void spot_move(struct spot *spot, struct spot **line);
