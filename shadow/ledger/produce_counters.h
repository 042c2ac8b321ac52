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
#include "shadow/ledger/ledger.h"

struct tallies *tallies_new(struct metrics *metrics);
void tallies_free(struct tallies *t);

/* The counter lives until tallies_free. */
struct metric *tallies_find(struct tallies *t, enum tally_kind kind, const struct actor *actor);

/* Moves all counts into the audit log. */
void tallies_drain(struct tallies *t, struct audit *audit, int64_t unix_ms);
