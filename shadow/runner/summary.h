/*
 * summary: the queues' figures, for other threads. They are at most a second old.
 *
 * Threads  Any, from runner_new() to runner_free(). These calls wait for no I/O.
 */
#pragma once

#include "shadow/queue/queue.h"
#include "shadow/runner/runner.h"

enum alarm {
    ALARM_DOWN,
    ALARM_READING,
    ALARM_DEAD_LETTERS,
    ALARM_DLQ_COUNT,
    ALARM_DLQ_RETENTION,
    ALARM_MIRROR,
    ALARM_CLUSTER,
    ALARM_RETENTION,
    ALARM_FULL,
    ALARM_COMPACTED,
    ALARM_TRANSACTION,
    ALARM_OUTAGE,
    ALARM_RETIRED,
    ALARM_SHARE_SETTING,
    ALARM_MARKERS,
    ALARM_OUTCOMES,
    ALARM_COUNT,
};

struct queue_summary {
    const char *group;
    const char *topic;
    struct queue_stats stats;    /* while it is down, the last that were known */
    uint64_t unread;             /* offsets past the fetch offsets */
    uint64_t behind_transaction; /* of those, past the first record of an open transaction */
    uint64_t at_risk;            /* of the unfinished and the unread: soon deleted by retention */
    uint64_t dead_letters;       /* in their topics, and not yet redriven */
    uint64_t failed_in_a_row;    /* deliveries, since an accept was last seen */
    uint64_t oldest_age_ms;
    size_t workers;
    bool is_up; /* it is loaded, or would be for a worker */
    bool is_abandoned;
    bool is_retired;
    uint64_t skipped_at_start; /* for a week, or until the queue is moved back */
    char *alarms[ALARM_COUNT]; /* each a sentence, or NULL */
};

/* Records that a worker could have now, the unread included. */
uint64_t summary_ready(const struct queue_summary *summary);

/* `visit` runs under a lock that the runner needs, and may keep no pointer. */
void runner_summarise(struct runner *runner,
                      void (*visit)(void *context, const struct queue_summary *summary),
                      void *context);

/* Records of the topic that its queues have yet to finish, summed over all groups and owners. */
uint64_t runner_unfinished(struct runner *runner, struct slice topic);

/* Whether the group has a queue here. */
bool runner_knows_group(struct runner *runner, struct slice group);

/* Until the store has listed its queues, the functions above know none of them. */
bool runner_has_discovered(const struct runner *runner);
