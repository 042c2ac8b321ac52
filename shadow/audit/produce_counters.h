/*
 * produce_counters: counters of Produce requests by who sent them, which become lines of the audit
 * log.
 *
 * Limits   2,000 clients. Further ones are counted by principal alone, and past as many principals
 *          all together.
 * Threads  Any.
 */
#pragma once

#include "shadow/audit/audit.h"
#include "shadow/audit/change_outcome.h"

enum produce_counter_kind {
    PRODUCE_ACKS_FORCED,
    PRODUCE_ACKS_WOULD_FORCE,
    PRODUCE_WRITES_REFUSED, /* by `acks: reject`, or below a floor */
    PRODUCE_WRITES_WOULD_REFUSE,
    PRODUCE_COUNTER_KINDS,
};

struct produce_counters *produce_counters_new(struct metrics *metrics);
void produce_counters_free(struct produce_counters *c);

/* The counter lives until produce_counters_free. */
struct metric *produce_counters_find(struct produce_counters *c, enum produce_counter_kind kind,
                                     const struct actor *actor);

/* Moves all counts into the audit log. */
void produce_counters_drain(struct produce_counters *c, struct audit *audit, int64_t unix_ms);
