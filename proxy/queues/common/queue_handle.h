/*
 * queue_handle: one group's queue on one topic, as a front end holds it open, and the members that
 * consume from it.
 *
 * Ownership  A handle counts its references. Each worker and each pending sync has one.
 * Threads    The runner's.
 */
#pragma once

#include "proxy/queues/common/delayed_fetch.h"
#include "proxy/queues/common/groups.h"

/* One member's use of one queue: a lane assignment, or a share consumer's acquired records. */
struct queue_worker {
    struct queue_handle *handle;
    const char *label;                /* its member's */
    struct runner_consumer *consumer; /* NULL while the queue is not ready */
    struct queue_inflight inflight;
    struct queue_worker *prev;
    struct queue_worker *next;
};

struct queue_handle;

/* What differs between the front ends. */
struct queue_handle_ops {
    struct queue_lease_shape lease_shape;
    void (*on_lease_expired)(void *worker);
    /* The queue serves: call queue_worker_join. */
    void (*on_ready)(struct queue_worker *worker);
    /* The queue is down, and every delivery is void: call queue_worker_leave. */
    void (*on_down)(struct queue_worker *worker);
    const struct delayed_fetch_ops *fetch;
    /* Optional. Follows on_down: what is remembered of records that no worker holds is void too. */
    void (*on_void)(struct queue_handle *handle);
};

struct queue_handles {
    struct frontend_ctx *frontend;
    const struct queue_handle_ops *ops;
    struct queue_handle *by_key;
};

struct queue_handle {
    struct queue_handles *handles;
    char *key; /* topic/group */
    const char *group;
    char *topic;
    struct runner_queue *queue;
    size_t references;
    struct queue_worker *workers;
    struct delayed_fetches fetches;
    UT_hash_handle hh;
};

/* Finds or opens the queue, and takes a reference. */
struct queue_handle *queue_handle_acquire(struct queue_handles *handles, const char *group,
                                          const char *topic);
void queue_handle_release(struct queue_handle *handle);

/* If the queue is refused, the text for its workers; or else null. */
struct slice queue_handle_refusal(const struct queue_handle *handle, struct arena *arena);

struct queue_sync {
    void (*done)(struct queue_sync *sync, bool durable);
    struct queue_handle *handle;
};

/* Calls `done` once the acknowledgements so far are stored, or may never be. It does so even if
 * every worker is gone by then. */
void queue_handle_sync(struct queue_handle *handle, struct queue_sync *sync);

/* Opens the queue of the member's group on `topic`. The member outlives the worker. */
void queue_worker_init(struct queue_worker *worker, struct queue_handles *handles,
                       struct member *member, const char *topic);
/* The worker must have left. */
void queue_worker_fini(struct queue_worker *worker);

/* Does nothing while the queue is not ready, or if the worker has joined. */
void queue_worker_join(struct queue_worker *worker);
/* Gives all its records back to the queue, if it has joined. `inflight` still counts them. */
void queue_worker_leave(struct queue_worker *worker, enum queue_leave_reason reason);
