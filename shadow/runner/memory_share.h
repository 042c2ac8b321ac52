/*
 * memory_share: how much of queue_limits.memory a queue may take, given what the others hold.
 *
 * Half is for the tables, and an eighth for fetched batches. Of the rest, payloads are shared among
 * the queues that are at work, and ids among those that have any. So idle queues take little from
 * busy ones, and a quarter of an even share is kept for each.
 */
#pragma once

#include "shadow/queue/queue.h"

enum {
    FETCH_MEMORY_PART = 8,  /* one in so many bytes of queue_limits.memory */
    CACHE_MEMORY_PART = 32, /* the same, for payloads on their way to the disk */
};

/* Of one queue, whose counts are then 0 or 1, or the sum over several. */
struct memory_use {
    size_t table_bytes;
    size_t payload_bytes;
    size_t working_queues; /* with workers and payloads */
    size_t id_queues;
};

struct memory_use memory_use_of(const struct queue_stats *stats, bool has_workers);
/* Replaces `*part`, which `total` includes. */
void memory_use_update(struct memory_use *total, struct memory_use *part, struct memory_use now);

/* The limits of the queue whose use is `own`, among `queue_count` whose use is `total`. */
struct queue_limits memory_share_limits(size_t memory_bytes, size_t queue_count,
                                        struct memory_use total, struct memory_use own,
                                        bool has_workers, const struct queue_rule *rule);
