/*
 * topic_identity: tells a topic from a later one of its name on a cluster without topic ids.
 *
 * It needs only ListOffsets, and so no right to read records. A copy of the log that has kept every
 * offset and timestamp counts as the same log.
 *
 * Threads  As topic_facts.h.
 */
#pragma once

#include "shadow/client/topic_facts.h"

bool topic_identity_needs_marker(const struct topic_snapshot *s);

/* For a topic whose offsets and configuration have been looked up. Sets its `identity`, and gives
 * it a marker for the log that is there now: from `since_ms` on, if it has such a record. */
void topic_identity_compare(const struct client *client, const struct cluster_snapshot *snapshot,
                            struct topic_snapshot *s, struct log_marker recorded, int64_t since_ms);
