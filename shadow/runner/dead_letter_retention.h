/* dead_letter_retention: what a dead-letter topic's settings do to the dead letters in it. */
#pragma once

#include "shadow/runner/queue_instance.h"

/* Zeroed, it is unknown. */
struct dlq_retention {
    bool is_known;
    bool is_compacted;
    int64_t ms; /* these two are -1 for no limit */
    int64_t bytes;
};

/* On a job's thread. The retention stays unknown if holdfast may not read the topic's settings. */
MUST_USE bool dlq_retention_read(struct job *job, const char *topic, struct dlq_retention *r);

/* Whether the retention could have deleted a dead letter of that age. An unknown retention
 * could. */
bool dlq_retention_may_delete(const struct dlq_retention *r, int64_t age_ms);

/* Whether the retention will soon delete a dead letter of that age, from a log that starts at
 * `log_start`. */
bool dlq_retention_is_near(const struct dlq_retention *r, int64_t age_ms, int64_t log_start);

/* Returns false, with `warning` untouched, unless the retention is known to delete dead letters. */
bool dlq_retention_warn(const struct dlq_retention *r, const char *topic, bool is_near,
                        struct failure *warning);
