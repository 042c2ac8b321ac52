/*
 * retention_check: the log check's part on what the topic's own settings will delete. It warns of
 * work that is at risk, and tells the queue which waiting records cannot wait any longer.
 *
 * A log check plans one, which adds to its look-up's question, and applies it once the partitions'
 * bounds are in.
 */
#pragma once

#include "shadow/runner/topic_lookup.h"

void retention_check_plan(struct queue_instance *s, struct topic_lookup *lookup);
void retention_check_apply(struct queue_instance *s, const struct topic_lookup *lookup);
