/*
 * assignment: one worker's tenure of one lane, which joins that lane to its group's queue.
 *
 * Offsets start at the Unix time in microseconds, or past every earlier one if that is later. So
 * they never repeat, need no storing and stay below 2^53, and whatever a former owner fetches or
 * commits lies below the grant.
 *
 * Invariants  Only an active grant is given records. An ended one holds neither records nor a lane.
 * Ownership   A grant may end by itself, but only its member frees it.
 * Threads     The runner's.
 */
#pragma once

#include "base/uuid.h"
#include "proxy/queues/common/member_inflight.h"
#include "proxy/queues/common/queue_request.h"
#include "proxy/queues/lanes/lane.h"
#include "proxy/queues/lanes/lane_allocator.h"
#include "proxy/queues/lanes/prefetch.h"

/* Below every grant: where a lane without an owner starts and ends. */
#define GRANT_DEAD_OFFSET INT64_C(1000000000000000)

struct grants {
    struct doorway *doorway;
    size_t lane_count;
    struct queue_topic *topics;
    int64_t highest_offset;
};

enum grant_state {
    GRANT_ACTIVE,
    GRANT_RECALLED, /* its worker is being asked to give it up, and may still commit */
    GRANT_ENDED,
};

/* A parked fetch. `wake` is called when there are deliveries for it, or none can come. */
struct waiter {
    void (*wake)(struct waiter *waiter);
    struct grant *grant; /* NULL when it is not waiting */
    size_t room_bytes;
    bool is_fed;
};

struct grant {
    enum grant_state state;
    int32_t number; /* of its lane */
    struct lane lane;
    struct portion portion;
    struct tie fetcher;
    const struct tie *coordinator; /* its member's */
    uint64_t principal;
    uint64_t start_ms;
    uint64_t sent_ms; /* of the newest delivery */
    bool was_fetched;

    const char *worker;
    struct source *source;
    struct runner_holder *holder; /* NULL while the queue is not ready */
    struct window window;
    struct runner_timer *probe_timer;
    struct waiter *waiter;
    struct grant **hungry_list; /* the one that it is on, if any */
    struct grant *prev_hungry;
    struct grant *next_hungry;
    struct grant *next_fed;
    struct grant *prev;
    struct grant *next;
};

struct grant_terms {
    const char *group;
    const char *worker; /* what `holdfast queue show` calls it; outlives the grant */
    const char *topic;  /* the real one */
    const char *name;   /* the queue topic's */
    struct uuid id;     /* the queue topic's */
    uint64_t principal;
    struct lane_layout layout;
    struct workload *workload;     /* its member's */
    const struct tie *coordinator; /* the fetcher's tie reports to the same place */
};

/* NULL when the topic has no free lane. */
struct grant *grant_new(struct grants *grants, const struct grant_terms *terms);
/* Ends it, if it has not ended. Takes NULL. */
void grant_free(struct grant *grant, enum queue_leave_reason parting);

/* The grant that has a lane now, or NULL. */
struct grant *grant_find(const struct grants *grants, struct uuid id, int32_t lane);
const char *grant_group(const struct grant *grant);

/* `cause` is a literal, for the log and a metric. A recall that the worker asked for has none. */
void grant_recall(struct grant *grant, const char *cause);
void grant_revoke(struct grant *grant, enum queue_leave_reason parting, const char *cause);

/* Takes up a change of the queue's `prefetch`. */
void grant_configure(struct grant *grant);

/* A new delivery, or NULL when there is none, the window is full or it exceeds `max_bytes`. */
const struct delivery *grant_take(struct grant *grant, size_t max_bytes);

/* A newer waiter displaces an older one. */
void grant_wait(struct grant *grant, struct waiter *waiter);
void waiter_cancel(struct waiter *waiter);

enum commit_verdict grant_commit(struct grant *grant, int64_t offset, const struct verbs *verbs);

struct grant_sync {
    void (*done)(struct grant_sync *sync, bool durable);
    struct source *source;
};

/* Calls back once the commits so far are stored, even if the grant is gone by then. Returns false
 * instead when there is nothing to wait for. */
MUST_USE bool grant_sync(struct grant *grant, struct grant_sync *sync);
