/*
 * retention_check: the log check's part on what the topic's own settings will delete. It warns of
 * work that is at risk, and tells the queue which waiting records cannot wait any longer.
 *
 * A log check plans one, asks on its job's thread, and applies it once the partitions' bounds are
 * in.
 */
#pragma once

#include "shadow/runner/queue_instance.h"

struct retention_check {
    bool counts_risk;
    bool has_waits;    /* the queue has records in a delay or a back-off */
    int64_t oldest_ms; /* of its unfinished records, or -1 */
    int64_t unix_ms;

    bool is_answered;
    bool is_compacted;
    int64_t retention_ms; /* this and the next are negative for no limit */
    int64_t retention_bytes;
    size_t count;
    /* For each partition, or NULL for 0: the first offset that retention.ms is not near, and the
     * first that it cannot take within RETENTION_NOTICE_MS. Negative if there is none. */
    int64_t *safe_from;
    int64_t *kept_from;
};

struct retention_check retention_check_plan(struct queue_instance *s);
void retention_check_ask(struct retention_check *check, struct job *job,
                         const struct topic_view *topic, size_t count);
void retention_check_apply(const struct retention_check *check, struct queue_instance *s);
