/*
 * commands: the gate's admin routes, and the thread that carries them out one after the other.
 * docs/recovery.md lists their requests and answers.
 *
 * Invariants  A hold takes effect as it arrives, whatever the thread is busy with.
 * Limits      16 requests wait; a further one is refused.
 * Threads     The main loop.
 */
#pragma once

#include "proxy/admin/admin.h"
#include "shadow/gate/gate.h"

struct fleet;

struct office *office_new(const struct context *env, const struct topology *topology,
                          struct gate *gate, struct ledger *ledger, struct fleet *fleet,
                          struct admin *admin);
void office_start(struct office *o);

/* Answers all that waits. Call it while the ledger and the fleet still run. */
void office_stop(struct office *o);
void office_free(struct office *o);
