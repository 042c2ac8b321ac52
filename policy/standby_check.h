/*
 * standby_check: the verdicts on a standby, which holds a copy of the recorded topics under other
 * ids and offsets, and on the positions of groups and queues in that copy.
 *
 * Ownership  As in gate_check.h.
 */
#pragma once

#include "policy/gate_check.h"

/* What the records show of one topic's copy. */
struct copy_facts {
    const char *renamed;   /* the name that the standby has it under instead; or NULL */
    int64_t behind;        /* offsets of the source that the copy lacks */
    int64_t waited_ms;     /* for how long the oldest of those has been there */
    int64_t diverged;      /* partitions whose last records are not the source's */
    int64_t unread;        /* partitions that could not be compared */
    const char *trouble;   /* why not */
    int64_t likely_behind; /* of those, by the ledger's offsets */
    int64_t newest_ms;     /* the latest timestamp at the ends of those; or 0 */
};

/* `copy` is NULL for a topic that the standby lacks. */
struct gate_verdict standby_check_topic(const struct policy_settings *policy,
                                        const struct topic_facts *recorded,
                                        const struct topic_facts *copy,
                                        const struct copy_facts *facts, int64_t lag_max_ms,
                                        struct arena *arena);

/* Where one group or queue would go on from. The counts are of partitions, or else of offsets. */
struct carry_facts {
    const char *name;
    bool is_queue;
    const char *trouble; /* why its positions on the source are not known; or NULL */

    int64_t by_records;
    int64_t by_checkpoint;
    int64_t from_start;
    int64_t repeated; /* at most */
    int64_t missed;   /* that it has not read, and that precede the copy's first record */

    /* If the source were lost now. */
    int64_t uncarried; /* partitions that have no checkpoint */
    int64_t ahead;     /* partitions whose checkpoint is past the position */
};

struct gate_verdict standby_check_group(const struct carry_facts *facts, struct arena *arena);
