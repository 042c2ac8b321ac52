/*
 * acquired: the records that one member holds of one queue, through whichever of its sessions.
 *
 * The queue sees one consumer for the member, because it blames a death on all records that were
 * held together. It also takes back only all of a consumer's records at once. So when one session
 * ends and others go on, its records are abandoned: the member acquires nothing more, and they go
 * back to the queue once it holds nothing else.
 *
 * Ownership  Counted references, one for each session that fetches the topic.
 * Threads    The runner's.
 */
#pragma once

#include "proxy/queues/common/queue_handle.h"
#include "proxy/queues/share/acquired_index.h"
#include "proxy/queues/share/batch_limit.h"
#include "proxy/queues/share/lost_records.h"

struct acquired {
    struct queue_worker worker;
    size_t references;
    struct acquired_index index;
    size_t abandoned_count;
    enum queue_leave_reason reason; /* the gravest reason why any was abandoned */
    struct lost_records lost;
    size_t prefetch; /* the most that it may hold; 0 to go by `batch_limit` */
    struct batch_limit batch_limit;
};

extern const struct queue_handle_ops acquired_queue_ops;

/* Opens the queue of the member's group on `topic`. The member outlives the result. */
struct acquired *acquired_new(struct queue_handles *handles, struct member *member,
                              const char *topic);
/* All that it holds must have been abandoned. */
void acquired_release(struct acquired *acquired);

/* The partition in which a share consumer gets this record. That is its own, unless it is a
 * redriven one and its topic has since been made again with fewer. */
int32_t acquired_partition_of(const struct acquired *acquired, const struct record *record);

/* The most records that the next response may have. */
size_t acquired_room(const struct acquired *acquired);
/* That response has been filled. */
void acquired_note_sent(struct acquired *acquired);

/* Gives all of its records back to the queue. It may still accept them. */
void acquired_take_back(struct acquired *acquired, enum queue_leave_reason reason);

/* The filter must not want a record whose partition and offset are acquired already. */
bool acquired_take(struct acquired *acquired, const void *session_topic,
                   struct queue_filter *filter, struct queue_room room, struct queue_delivery *out);

/* Whether it holds each of the records, or has lost it. */
bool acquired_knows(struct acquired *acquired, struct offset_range range);

/* These two leave abandoned records where they are. Call acquired_return_abandoned after a series
 * of them. The first takes records that it knows, and is false if the word comes too late. */
bool acquired_acknowledge(struct acquired *acquired, struct offset_range range,
                          enum queue_ack_type ack_type);
void acquired_abandon(struct acquired *acquired, struct acquired_record *acquired_record,
                      enum queue_leave_reason reason);
void acquired_return_abandoned(struct acquired *acquired);
