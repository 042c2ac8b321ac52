/*
 * positions: how far each queue has read, from the store, whether or not the queue is loaded.
 *
 * Threads  Any but a relay loop. It waits for the store, and writes nothing there.
 */
#pragma once

#include "base/context.h"
#include "base/failure.h"
#include "policy/gate_check.h"

/* Is called for each queue. The queue's strings live in the arena. */
typedef void positions_visit_fn(void *context, const struct group_facts *queue);

MUST_USE bool positions_read(const struct context *env, positions_visit_fn *visit, void *context,
                             struct arena *arena, struct failure *failure);
