/*
 * late_commit: what was unsettled on lanes that have ended, so that a worker which finishes a job
 * after it has lost its lane can still accept it.
 *
 * Such a commit comes with the old member id, with a new one or with none. So it is known by its
 * group, principal, lane and offset, and a lane's offsets never repeat.
 *
 * A worker that has lost its lane may not send a failed release again. So a verb that fails ends
 * this too, and a worker that has used verbs must use one to accept late.
 *
 * Limits   A lane is remembered for a lease, 30 minutes at least, or until a minute after its
 *          worker's connection has closed. Past 4,096 lanes or 262,144 deliveries, the oldest go.
 * Threads  The runner's.
 */
#pragma once

#include "proxy/queues/common/queue_handle.h"
#include "proxy/queues/lanes/lane.h"

/* Zeroed, it is empty. */
struct former_lanes {
    struct former_lane *oldest;
    size_t count;
    size_t deliveries;
};

struct former_lane_key {
    struct slice group;
    struct uuid topic_id;
    int32_t number;
    uint64_t principal;
};

struct former_lane_terms {
    struct former_lane_key key;
    const struct lane *lane;     /* is copied */
    struct queue_handle *handle; /* is kept open */
    struct conn_state *conn;     /* may be NULL */
    uint64_t lease_ms;
    enum plain_commit plain; /* not tentative, since the worker is no longer watched */
};

void former_lanes_add(struct former_lanes *all, const struct former_lane_terms *terms);

/* Accepts what the commit accepts. If that is all that it asks for and is something, this calls
 * `sync` back once the store has it. Otherwise it returns false. */
MUST_USE bool former_lanes_commit(struct former_lanes *all, struct former_lane_key key,
                                  int64_t offset, const struct ack_metadata *acks,
                                  struct queue_sync *sync);

/* After a verb has failed: a later commit must not turn it into an accept. */
void former_lanes_forget(struct former_lanes *all, struct former_lane_key key);
void former_lanes_forget_queue(struct former_lanes *all, const struct queue_handle *handle);
/* A null `group` stands for every group. */
void former_lanes_forget_group(struct former_lanes *all, struct slice group);
