/*
 * owner_epoch: which groups' queues a runner may run, when it shares its store with other
 * instances.
 *
 * Invariants  A queue is loaded, committed, mirrored and dead-lettered only within the epoch in
 *             which its group was gained. The epoch is checked just before each of these. A commit
 *             that a pause lets slip past the check is still fenced in the store, by the version of
 *             the queue's namespace.
 * Threads     Any, except where a function says otherwise.
 */
#pragma once

#include "shadow/runner/runner.h"
#include "shadow/store/store.h"

struct group_epoch {
    uint64_t number; /* new each time that the group is gained; 0 unless it is owned now */
    bool is_ending;  /* its queues are to be saved and let go */
};

/* Its functions are called on several threads. */
struct owner_epoch_source {
    void *context;
    struct group_epoch (*epoch_of)(void *context, const char *group);
    uint64_t (*unfinished_elsewhere)(void *context, struct slice topic);
};

/* Before the start. The runner then finds no queues by itself, and must be told of them. */
void runner_set_ownership(struct runner *runner, struct owner_epoch_source ownership);

/* Visits each queue that the store has. `visit` must not use the handle. */
MUST_USE enum store_result owner_epoch_list_queues(struct store *store,
                                                   void (*visit)(void *context, struct slice group,
                                                                 struct slice topic),
                                                   void *context, struct failure *failure);

/* The runner's thread: the store has this queue. */
void runner_adopt(struct runner *runner, const char *group, const char *topic);

/* The runner's thread: this group's epoch has changed. */
void runner_recheck_ownership(struct runner *runner, const char *group);

/* The runner's thread: this instance's fleet uses the store with this id. */
void runner_set_store_id(struct runner *runner, const char *id);
