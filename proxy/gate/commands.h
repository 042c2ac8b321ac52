/*
 * commands: the gate's commands, and the thread that carries them out one after the other.
 * docs/recovery.md lists their requests and responses.
 *
 * Invariants  A hold takes effect as it arrives, whatever the thread is busy with.
 * Limits      16 requests wait; a further one is refused.
 * Threads     The main loop.
 */
#pragma once

#include "base/command.h"
#include "shadow/gate/gate.h"

struct fleet;

enum gate_command_kind {
    GATE_COMMAND_CHECK,
    GATE_COMMAND_HOLD,
    GATE_COMMAND_OPEN,
    GATE_COMMAND_DECIDE,
    GATE_COMMAND_ADOPT,
    GATE_COMMAND_RESTORE,
    GATE_COMMAND_FAILOVER,
};

struct gate_commands *gate_commands_new(const struct context *env, const struct client *client,
                                        struct gate *gate, struct ledger *ledger,
                                        struct fleet *fleet);
void gate_commands_start(struct gate_commands *commands);

void gate_commands_submit(struct gate_commands *commands, enum gate_command_kind kind,
                          struct command *command);

/* Ends every command that waits. Call it while the ledger and the fleet still run. */
void gate_commands_stop(struct gate_commands *commands);
void gate_commands_free(struct gate_commands *commands);
