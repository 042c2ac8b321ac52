/*
 * lane: the deliveries that one worker has been sent and has not acknowledged, numbered as the
 * offsets of a partition, and what a commit does to them. Pure.
 *
 * Invariants  A commit is applied whole or not at all, and repeating one changes nothing.
 *             Memory follows what is held, not how far apart it lies.
 */
#pragma once

#include "proxy/queues/lanes/ack_metadata.h"

/* One record, or a run of them at consecutive offsets. */
struct delivery {
    int64_t offset;
    uint32_t count;
    uint64_t sent_ms;
    struct queue_delivery held; /* its entry is NULL once it is acknowledged */
    struct queue_record_id id;  /* unlike those pointers, this outlasts the worker's hold */
};

struct lane;

/* Returns a delivery of the first `count` records of a run, and leaves the rest in `run`. */
typedef struct queue_delivery lane_split_fn(struct lane *lane, struct queue_delivery *run,
                                            uint32_t count);

struct lane {
    lane_split_fn *split; /* NULL in a copy, whose deliveries are known only by their ids */
    int64_t base;         /* the first delivery's offset */
    int64_t end;          /* the next one's */
    size_t held;

    struct delivery
        *items; /* by offset; those before `first` are acknowledged, and others may be */
    size_t first;
    size_t used;
    size_t capacity;

    int64_t *failed; /* a ring of the latest offsets that were released or rejected */
    size_t failed_count;

    int64_t served_end; /* the deliveries below this have been in a response */
    int64_t position;   /* of the worker's latest fetch */
    int64_t refetched;  /* the one that the worker last sought back to */
    uint32_t refetches;
};

/* What a commit without a verb does. */
enum plain_commit {
    PLAIN_COMMIT_FINAL,
    PLAIN_COMMIT_TENTATIVE, /* of the delivery just below its offset, which may still be running */
    PLAIN_COMMIT_REFUSED,   /* and a bare verb other than `accept` touches one delivery only */
};

struct lane_commit {
    int64_t offset;
    const struct ack_metadata *acks;
    enum plain_commit plain;
};

enum commit_verdict {
    COMMIT_APPLIED,
    COMMIT_STALE,     /* it names an offset from before this lane was granted */
    COMMIT_UNSERVED,  /* or one that has not been delivered */
    COMMIT_TOO_LATE,  /* it fails a delivery that has been accepted */
    COMMIT_MALFORMED, /* its verb */
    COMMIT_NEEDS_VERB,
};

void lane_init(struct lane *lane, int64_t base, lane_split_fn *split);
void lane_fini(struct lane *lane);
/* Initialises `copy`. */
void lane_copy(struct lane *copy, const struct lane *lane);

/* Results last until the lane is next changed. */
const struct delivery *lane_append(struct lane *lane, struct queue_delivery held, uint32_t count,
                                   struct queue_record_id id, uint64_t now_ms);
/* The first that is held at or after `offset`, or NULL. A run may begin before that. */
const struct delivery *lane_seek(const struct lane *lane, int64_t offset);

/* Where a worker that starts afresh must fetch from. */
int64_t lane_ack_point(const struct lane *lane);

typedef void lane_ack_fn(void *context, const struct delivery *delivery,
                         enum queue_ack_type ack_type);

/* Calls `acknowledge` for each delivery that the commit touches, in rising order. Only an accept
 * takes a run. */
enum commit_verdict lane_commit(struct lane *lane, const struct lane_commit *commit,
                                lane_ack_fn *acknowledge, void *context);

/* Takes the deliveries from `offset` on off the lane, each as QUEUE_RETURN. */
void lane_give_back(struct lane *lane, int64_t offset, lane_ack_fn *acknowledge, void *context);

/* The worker fetches from `offset`. Returns the offset of the record there, if it has sought back
 * to that one too often for a pause to explain it; or else 0. */
int64_t lane_note_fetch(struct lane *lane, int64_t offset);
/* The last response may have been lost, so to ask for the same again says nothing. To ask for less
 * still does: franz-go closes its connection to seek. */
void lane_forget_fetches(struct lane *lane);
