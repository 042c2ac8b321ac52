/*
 * outage_simulator: one seeded run of a queue at its default settings, whose workers fail.
 *
 * Either their database is down for ten minutes, or a run of poison records lies among good ones.
 * The seed chooses that, the backlog, the workers, how they fail, and when holdfast restarts.
 */
#pragma once

#include <stdint.h>

/* Aborts with the seed when the queue breaks a promise. */
void outage_sim_run(uint64_t seed);
