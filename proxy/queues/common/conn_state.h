/*
 * conn_state: what the doors remember of one client connection.
 *
 * A killed worker says no goodbye, but its connections close at once, long before its session
 * would end. So a door ties a worker to the connections that it uses, and hears when they are cut.
 *
 * Ownership  Made on the connection's loop, and freed by caller_close.
 * Threads    Ties belong to the runner's thread; the rest to the loop.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/mailbox.h"

struct tie {
    /* `by_client` is false when a broker or holdfast ended the connection. */
    void (*cut)(void *context, bool by_client);
    void *context;

    struct caller *caller; /* NULL when it is tied to none */
    struct tie *prev;
    struct tie *next;
};

struct caller {
    void *memo;       /* one allocation, freed with the caller */
    bool has_visited; /* the runner's thread has seen it, here or on another instance */
    struct peer_clients *couriers; /* to the instances that own its groups; or NULL */
    uint64_t stranded;             /* the speaker of a commit that did not reach its owner, or 0 */

    struct tie *ties;
    bool awaits_store; /* so its heartbeats cannot get through; the runner's, as the ties are */
    struct task task;
    bool was_closed_by_client;
};

/* Moves a tie to `caller`, or unties it when that is NULL. */
void tie_move(struct tie *tie, struct caller *caller);

/* For the loop, once the connection is gone. */
void caller_close(struct caller *caller, bool by_client, struct mailbox *runner_mailbox);
