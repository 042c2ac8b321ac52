/*
 * assignment: one member's ownership of one lane, which joins that lane to its group's queue.
 *
 * Offsets start at the Unix time in microseconds, or past every earlier one if that is later. So
 * they never repeat, need no storing and stay below 2^53, and whatever a former owner fetches or
 * commits lies below the assignment.
 *
 * Invariants  Only an active assignment is given records. An ended one has no records and no lane.
 * Ownership   An assignment may end by itself, but only its member frees it.
 * Threads     The runner's.
 */
#pragma once

#include "proxy/queues/common/client_library.h"
#include "proxy/queues/common/queue_handle.h"
#include "proxy/queues/lanes/auto_commit.h"
#include "proxy/queues/lanes/lane.h"
#include "proxy/queues/lanes/lane_allocator.h"
#include "proxy/queues/lanes/late_commit.h"
#include "proxy/queues/lanes/prefetch.h"
#include "proxy/queues/lanes/shown_lanes.h"
#include "shadow/runner/transactions.h"

/* Below every assignment: where a lane without an owner starts and ends. */
#define LANE_ASSIGNMENT_DEAD_OFFSET INT64_C(1000000000000000)

enum {
    LOW_LANE_STARTS = 4096
};

struct lane_assignments {
    struct queue_handles handles;
    size_t lane_count;
    struct shown_lanes *shown;
    /* By a hash of the topic: the low lane after the one that was given last, or 0. It outlasts the
     * topic's last worker, which could otherwise come back to the lane that it has just lost. */
    uint16_t low_lane_starts[LOW_LANE_STARTS];
    struct lane_topic *topics;
    int64_t highest_offset;
    struct former_lanes former;
    struct metric *seek_failures;
};

enum lane_assignment_state {
    LANE_ASSIGNMENT_ACTIVE,
    LANE_ASSIGNMENT_RECALLED, /* its worker is being asked to give it up, and may still commit */
    LANE_ASSIGNMENT_ENDED,
};

/* See long_job.c. Any record that the worker settles ends it. */
enum long_job {
    LONG_JOB_NONE,
    LONG_JOB_REJOINING, /* recalled: the records behind the job go once the worker rejoins */
    LONG_JOB_REVOKED,   /* recalled: they go once the worker has had time to drop them */
    LONG_JOB_RUNNING,   /* they have gone, and the worker is served last, one record at a time */
};

/* A parked fetch. `wake` is called when there are deliveries for it, or none can come. */
struct parked_fetch {
    void (*wake)(struct parked_fetch *parked);
    struct lane_assignment *assignment; /* NULL when it is not waiting */
    size_t room_bytes;
};

/* See transaction.c. */
struct lane_transactions {
    struct lane_txn_commit *commit;  /* whose marker is being written, or NULL */
    struct runner_transaction *last; /* that took records, or NULL */
    int64_t last_offset;
    bool has_gone_back;  /* since then */
    bool has_given_back; /* records that the worker may still have */
    bool has_accepted_outside;
};

struct lane_assignment {
    enum lane_assignment_state state;
    int32_t number;               /* of its lane */
    size_t likely_response_bytes; /* before compression */
    struct lane lane;
    struct queue_worker worker;
    struct close_watch fetcher;
    const struct close_watch *coordinator; /* its member's */
    int64_t reset_offset; /* below the lane, where its worker began to fetch; or 0 */
    uint64_t principal;
    struct queue_worker_ids worker_ids;
    uint64_t start_ms;
    uint64_t sent_ms;    /* of the newest delivery */
    uint64_t settled_ms; /* when the worker last settled one */
    bool was_fetched;
    bool has_sought_back; /* with its latest fetch */
    bool has_had_verb;
    bool allows_late_commit;
    struct client_library library;

    /* The delivery that is accepted only tentatively. */
    struct {
        int64_t offset; /* 0 for none; below 0 if it was on an earlier lane */
        uint64_t sent_ms;
        struct runner_timer *timer;
    } tentative;

    struct lane_transactions transactions;
    struct auto_commit auto_commit;
    enum long_job long_job;
    uint64_t recalled_ms;

    struct lane_topic *topic;
    struct prefetch prefetch;
    struct runner_timer *probe_timer;
    struct parked_fetch *parked;
    struct delayed_fetch delayed; /* listed while it has a parked fetch and room for a record */
};

struct lane_assignment_terms {
    struct member *member; /* outlives the assignment */
    const char *topic;     /* the real one */
    const char *name;      /* the queue topic's */
    struct uuid id;        /* the queue topic's */
    uint64_t principal;
    struct queue_worker_ids worker_ids;
    struct client_library library;
    struct lane_layout layout;
    const struct close_watch *coordinator; /* the fetcher's watch gets the same callback */
};

void lane_assignments_init(struct lane_assignments *assignments, struct frontend_ctx *frontend,
                           size_t lane_count);
void lane_assignments_fini(struct lane_assignments *assignments);

/* NULL when the topic has no free lane. */
struct lane_assignment *lane_assignment_new(struct lane_assignments *assignments,
                                            const struct lane_assignment_terms *terms);
/* Ends it, if it has not ended. Takes NULL. */
void lane_assignment_free(struct lane_assignment *assignment, enum queue_leave_reason reason);
/* Before it ends: its worker will not, or must not, commit on it any more. */
void lane_assignment_forbid_late_commit(struct lane_assignment *assignment);

/* The assignment that has a lane now, or NULL. */
struct lane_assignment *lane_assignment_find(const struct lane_assignments *assignments,
                                             struct uuid id, int32_t lane);

/* `cause` is a literal, for the log and a metric. A recall that the worker asked for has none. */
void lane_assignment_recall(struct lane_assignment *assignment, const char *cause);
void lane_assignment_revoke(struct lane_assignment *assignment, enum queue_leave_reason reason,
                            const char *cause);

/* Takes up a change of the queue's `prefetch`. */
void lane_assignment_configure(struct lane_assignment *assignment);

/* A new delivery, or NULL when there is none, the window is full or there is no room for it. */
const struct delivery *lane_assignment_take(struct lane_assignment *assignment,
                                            struct queue_room room);

/* A newer fetch displaces an older one. */
void lane_assignment_park(struct lane_assignment *assignment, struct parked_fetch *parked);
void parked_fetch_cancel(struct parked_fetch *parked);

/* acknowledge.c */

/* `transaction` may be NULL. */
enum commit_verdict lane_assignment_commit(struct lane_assignment *assignment, int64_t offset,
                                           const struct ack_metadata *acks,
                                           const struct runner_transaction *transaction);

/* Before a fetch is served: to seek back may be the worker's way to fail a record. */
void lane_assignment_note_fetch(struct lane_assignment *assignment, int64_t offset);
/* The worker has got past what it has committed. */
void lane_assignment_confirm(struct lane_assignment *assignment);

struct lane_assignment_sync {
    void (*done)(struct lane_assignment_sync *sync, bool durable);
    struct queue_sync stored;
    struct lane_topic *topic;
};

/* Calls back once the commits so far are stored, even if the assignment is gone by then. Returns
 * false instead when there is nothing to wait for. */
MUST_USE bool lane_assignment_sync(struct lane_assignment *assignment,
                                   struct lane_assignment_sync *sync);

/* A commit that no assignment takes. Calls back if it returns true: see former_lanes_commit. */
MUST_USE bool lane_assignments_commit_late(struct lane_assignments *assignments,
                                           struct former_lane_key key, int64_t offset,
                                           const struct ack_metadata *acks,
                                           struct lane_assignment_sync *sync);

/* long_job.c */

/* The longest that its worker can have been running one of its jobs. 0 if it has none. */
uint64_t lane_assignment_busy_ms(const struct lane_assignment *assignment, uint64_t now_ms);
/* Its worker has left the group, but may still be running a job, which stays its own. */
void lane_assignment_abandon(struct lane_assignment *assignment);
/* Before a heartbeat is answered. It may recall the lane. */
void lane_assignment_note_heartbeat(struct lane_assignment *assignment);
/* Its worker rejoins, and does not claim the lane. Returns true if it is to have it again. */
MUST_USE bool lane_assignment_outlasts_rejoin(struct lane_assignment *assignment);
