/*
 * acquired: the records that one member holds of one queue, through whichever of its sessions.
 *
 * The queue sees one holder for the member, because it blames a death on all that died together.
 * It also takes back only a whole hand. So when one session ends and others go on, its records are
 * abandoned: the hand takes nothing more, and is emptied once it holds nothing else.
 *
 * Ownership  Counted references, one for each session that fetches the topic.
 * Threads    The runner's.
 */
#pragma once

#include "proxy/queues/common/member_inflight.h"
#include "proxy/queues/share/acquired_index.h"
#include "proxy/queues/share/delayed_fetch.h"

struct acquired {
    struct share_queue *supply;
    const char *label;
    size_t references;
    struct runner_holder *holder; /* NULL while the queue is not ready */
    struct acquired_index holdings;
    struct queue_inflight portion;
    size_t abandoned_count;
    enum queue_leave_reason parting; /* the gravest reason why any was abandoned */
    struct acquired *prev;
    struct acquired *next;
};

/* Takes over a reference to `supply`. `label` is what operators see. It and `workload` are the
 * member's, and outlive the hand. */
struct acquired *acquired_new(struct share_queue *supply, const char *label,
                              struct member_inflight *workload);
/* All that it holds must have been abandoned. */
void acquired_release(struct acquired *hand);

void acquired_join(struct acquired *hand);
void acquired_empty(struct acquired *hand, enum queue_leave_reason parting);

/* The partition in which a share consumer gets this record. That is its own, unless it is a
 * redriven one and its topic has since been made again with fewer. */
int32_t acquired_partition_of(const struct acquired *hand, const struct record *record);

/* The sieve must not want a record whose partition and offset the hand has. */
bool acquired_take(struct acquired *hand, const void *taker, struct queue_filter *sieve,
                   size_t max_bytes, struct queue_delivery *out);

/* These two leave abandoned records where they are. Call acquired_tidy after a run of them. */
void acquired_settle(struct acquired *hand, int32_t partition, int64_t offset,
                     enum queue_ack_type verb);
void acquired_abandon(struct acquired *hand, struct holding *holding,
                      enum queue_leave_reason parting);
void acquired_tidy(struct acquired *hand);
