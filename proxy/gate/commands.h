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

struct gate_commands *gate_commands_new(const struct context *env, const struct topology *topology,
                                        struct gate *gate, struct ledger *ledger,
                                        struct fleet *fleet, struct admin *admin);
void gate_commands_start(struct gate_commands *o);

/* Answers all that waits. Call it while the ledger and the fleet still run. */
void gate_commands_stop(struct gate_commands *o);
void gate_commands_free(struct gate_commands *o);
