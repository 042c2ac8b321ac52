/*
 * process_stats: what the process knows of itself, read when it is asked for.
 *
 * Threads  Any. It reads /proc, which does not block.
 */
#pragma once

#include <jansson.h>

#include "base/context.h"

/* Brings the metrics of the process and of its log up to date. */
void process_stats_measure(const struct context *env, int64_t started_unix_ms, bool is_ready);

/* The status's section "traffic": sums of other modules' counters since the start. */
MUST_USE json_t *process_stats_traffic(struct metrics *metrics);
