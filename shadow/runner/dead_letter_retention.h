/* dead_letter_retention: what a dead-letter topic's settings do to the dead letters in it. */
#pragma once

#include "shadow/runner/topic_lookup.h"

/* Whether the retention could have deleted a dead letter of that age. An unknown retention
 * could. */
bool dlq_retention_may_delete(const struct topic_retention *r, int64_t age_ms);

/* Whether the retention will soon delete a dead letter of that age, from a log that starts at
 * `log_start`. */
bool dlq_retention_is_near(const struct topic_retention *r, int64_t age_ms, int64_t log_start);

/* Returns false, with `warning` untouched, unless the retention is known to delete dead letters. */
bool dlq_retention_warn(const struct topic_retention *r, const char *topic, bool is_near,
                        struct failure *warning);
