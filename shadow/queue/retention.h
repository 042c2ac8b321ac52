/*
 * retention: keeps the log's retention from deleting a record while the queue makes it wait.
 *
 * A delay or a back-off is the queue's own doing, and no number of workers shortens it. So a record
 * that would not outlive its wait is dead-lettered: early if it is delayed past retention.ms,
 * and otherwise as retention comes near. A redrive brings it back, and it is delivered when due.
 */
#pragma once

#include "shadow/queue/queue.h"

enum {
    QUEUE_NO_RETENTION = -1,
    /* How long before retention.ms runs out a record is dead-lettered. The caller looks several
     * times as often. */
    RETENTION_NOTICE_MS = 30000,
};

/* What the cluster has just said about one partition. */
struct retention_facts {
    int64_t retention_ms; /* or QUEUE_NO_RETENTION */
    int64_t start;
    int64_t by_time; /* retention.ms may take the offsets below it within RETENTION_NOTICE_MS */
    int64_t by_size; /* retention.bytes is near those below it, or has taken them */
};

/* Dead-letters the partition's waiting records that retention would reach before they are due, and
 * returns how many. Those that something other than retention has deleted count as gone. */
size_t queue_observe_retention(struct queue *queue, int32_t partition,
                               const struct retention_facts *facts, uint64_t now_ms);
