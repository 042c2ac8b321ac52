/*
 * batcher: does the jobs of many queues in one blocking call, so that requests to the cluster and
 * commits to the store do not grow with queues.
 *
 * A batcher has one batch in flight. The jobs that come meanwhile, or within one turn of the
 * runner's loop, make up the next.
 *
 * Invariants  A batch begins after each of its jobs was added. So what it learns is no older than
 *             the job.
 * Limits      64 threads for the batches of all batchers that have no executor of their own. They
 *             are started as they are needed, so that a broker that stalls holds up only its own
 *             batches.
 * Threads     The runner's, but for `work`.
 */
#pragma once

#include "base/executor.h"

struct job;
struct runner;

enum {
    BATCH_JOBS_MAX = 1024,
    BATCH_EXECUTORS_MAX = 64,
};

/* The owner sets the first two, and zeroes the rest. */
struct batcher {
    /* Sets each job's `ok`. The jobs agree on `outlasts_stop`. */
    void (*work)(struct job **jobs, size_t count);
    struct executor *executor; /* NULL for any that is free */

    struct job *waiting;
    bool is_running;
    struct batcher *prev, *next;
};

/* What the batchers of a runner share. Zeroed at first. */
struct batchers {
    struct batcher *due; /* those with jobs that wait, and no batch in flight */
    struct executor *executors[BATCH_EXECUTORS_MAX];
    bool is_busy[BATCH_EXECUTORS_MAX];
};

/* As job_run(). */
void batcher_add(struct batcher *batcher, struct job *job, void (*done)(struct job *job));
bool batcher_is_idle(const struct batcher *batcher);

/* At the end of each turn of the runner's loop. */
void batchers_flush(struct runner *runner);
/* Once the runner's thread has ended. */
void batchers_fini(struct batchers *batchers);

/* For `work`: gives every job the outcome of the first. */
void batch_share_outcome(struct job **jobs, size_t count);
