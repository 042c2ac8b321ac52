/*
 * delayed_fetch: the parked fetches that wait for one queue, and the order in which they get its
 * records. lanes/fetch.c parks a Fetch here, and share/delayed_share_fetch.c a ShareFetch.
 *
 * Threads  The runner's.
 */
#pragma once

#include "shadow/runner/runner.h"

/* A parked fetch's place in one queue's lists. Zeroed, it is in none. */
struct delayed_fetch {
    struct delayed_fetch **list;
    struct delayed_fetch *prev;
    struct delayed_fetch *next;
    bool is_fed; /* it has taken records in this round, and waits for `complete` */
    struct delayed_fetch *next_fed;
};

/* The busy fetches are served only while none is idle. */
struct delayed_fetches {
    struct delayed_fetch *idle;
    struct delayed_fetch *busy;
};

/* A fetch has left its list when `offer` or `pass_over` is called. Either may put it back. */
struct delayed_fetch_ops {
    /* Returns whether the fetch took any record. */
    bool (*offer)(struct delayed_fetch *fetch);
    /* After the round, for each fetch whose last offer came to nothing. */
    void (*pass_over)(struct delayed_fetch *fetch);
    /* After that, for each fetch that took records. NULL if `offer` completes the fetch itself. */
    void (*complete)(struct delayed_fetch *fetch);
};

/* Moves the fetch to the end of `list`, or out of its list when that is NULL. */
void delayed_fetch_move(struct delayed_fetch *fetch, struct delayed_fetch **list);

/* One round: offers the queue's records to the fetches in turn, until either runs out. */
void delayed_fetches_serve(struct delayed_fetches *fetches, const struct runner_queue *queue,
                           const struct delayed_fetch_ops *ops);
