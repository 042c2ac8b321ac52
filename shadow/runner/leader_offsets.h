/*
 * leader_offsets: lists a topic's offsets, in ListOffsets requests that it shares with other
 * topics. Each leader has batches of its own, so that one that stalls delays only its own topics.
 *
 * Threads  The runner's.
 */
#pragma once

#include "shadow/runner/queue_instance.h"

struct leader_batchers;

enum {
    LEADER_OFFSETS_TIMES = 3
};

struct leader_offsets {
    const struct topic_view *topic;
    size_t count; /* the first so many partitions */
    /* Asked for in this order; QUEUE_ADMIN_SKIP for none. All that are not by time have the same.
     */
    int64_t times[LEADER_OFFSETS_TIMES];
    bool is_by_time; /* those may go to remote storage, so they are batched apart */

    /* For each time and partition, in the job's arena: the offset, or -1 if there is none, the
     * partition has no leader, or the request failed. */
    int64_t *found[LEADER_OFFSETS_TIMES];

    struct job *job;
    size_t parts_left;
};

/* As job_run(). The job is `ok` if every leader answered for each of its partitions. `*all` is NULL
 * at first. */
void leader_offsets_run(struct leader_batchers **all, struct leader_offsets *offsets,
                        struct job *job, void (*done)(struct job *job));

void leader_batchers_free(struct leader_batchers *all);
