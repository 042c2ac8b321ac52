/* The types that the queue engine shares with the protocol front ends. */
#pragma once

#include <stdint.h>

#include "base/wire/records/record_run.h"
#include "shadow/queue/control_headers.h"

struct queue_entry;

/* A record in flight, or a run of them (record_run.h). Both pointers last until it is acknowledged
 * or its consumer leaves. */
struct queue_delivery {
    struct queue_entry *entry; /* identifies the delivery in an acknowledgement */
    struct record *record;
    uint32_t deliveries; /* 1 the first time */
};

struct queue_delivery queue_delivery_of(struct queue_entry *entry);

/* The most that one delivery may have. `bytes` is held against its record's `size`. */
struct queue_room {
    size_t records;
    size_t bytes;
    bool takes_one; /* whatever its size */
};

/* Names a record after its delivery has ended. It is good until the queue's consumers are recalled.
 * The partition and offset are the table's own, which differ from a redriven record's. */
struct queue_record_id {
    int32_t partition;
    uint32_t generation; /* a redrive may go on in another dead-letter topic */
    int64_t offset;
};

/* Of a run, that of its first record. */
struct queue_record_id queue_record_id(const struct queue_entry *entry);

/*
 * Narrows a series of acquisitions to the records that a front end can deliver just now. It
 * remembers what it has stepped over, so nothing else may touch the queue meanwhile. NULL takes
 * all.
 */
struct queue_filter {
    bool (*wants)(void *context, const struct record *record);
    void *context;
    size_t skips_left;
    /* If it wants only some partitions, their fresh records are found with no skips. */
    const int32_t *partitions;
    size_t partition_count;

    /* The last that was stepped over in each list. They start as NULL. */
    struct queue_entry *fresh[PRIORITY_LEVELS];
    struct queue_entry *retries[PRIORITY_LEVELS];
    struct queue_entry *suspects;
};

enum queue_ack_type {
    QUEUE_ACCEPT,  /* done */
    QUEUE_RELEASE, /* failed: deliver again after the back-off, or dead-letter at the limit */
    QUEUE_REJECT,  /* hopeless: dead-letter now */
    QUEUE_RENEW,   /* still working: restart the consumer's lease. The delivery stays held. */
    /* Done, unless the worker is lost before it shows that it got past the record. Its next accept,
     * release or reject shows that too. */
    QUEUE_ACCEPT_TENTATIVE,
    QUEUE_RETURN, /* never begun: due again at once, as if it had not been delivered */
};

/* Why a consumer leaves, which decides what counts against the records that it still holds. */
enum queue_leave_reason {
    QUEUE_RECALLED, /* holdfast's own doing: nothing counts */
    QUEUE_LEFT,     /* it left cleanly: its oldest record may be why, and is retried alone */
    QUEUE_DIED,     /* it vanished: a lone record has failed, several are retried apart */
    QUEUE_EXPIRED,  /* its lease ran out: as QUEUE_DIED */
};

/*
 * A lease covers a consumer, because workers commit in batches. It starts when a record becomes the
 * consumer's oldest, restarts on a renewal, and lasts
 *
 *     grace_ms + the queue's lease x min(most records held since it started, max_leases).
 */
struct queue_lease_shape {
    uint32_t grace_ms;
    uint32_t max_leases;
};

/* What shows in Kafka whether a worker's transaction has committed. See transaction.h. */
struct queue_marker {
    uint64_t id;
    uint64_t sequence;
};

/* Hashes of a worker's member ids. It has a new id after its coordinator has forgotten it. */
struct queue_worker_ids {
    uint64_t current;
    uint64_t former; /* or 0 */
};
