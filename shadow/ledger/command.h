/*
 * command: what an operator asks of the ledger. Requests and responses are JSON objects, whose
 * members docs/ledger.md lists.
 *
 * Threads  Any may call, and none waits. The response comes on any thread, perhaps during the call.
 */
#pragma once

#include "base/command.h"
#include "shadow/ledger/ledger.h"

enum ledger_command_kind {
    LEDGER_COMMAND_TOPICS,
    LEDGER_COMMAND_DRIFT,
    LEDGER_COMMAND_EXPORT,
    LEDGER_COMMAND_AUDIT,
    LEDGER_COMMAND_SUMMARY,
    LEDGER_COMMAND_PERMITS,
    LEDGER_COMMAND_APPROVE,
    LEDGER_COMMAND_OVERRIDE,
    LEDGER_COMMAND_REVOKE,
    LEDGER_COMMAND_ACCEPT,
    LEDGER_COMMAND_IMPORT,
    LEDGER_COMMAND_KIND_COUNT,
};

void ledger_command_submit(struct ledger *l, enum ledger_command_kind kind,
                           struct command *command);

/* A line for the audit log, with who gave the command and why. */
MUST_USE json_t *ledger_command_line(const struct command *c, const char *verdict);

/* Takes over such a line, and calls `then` once the store has it or has failed. */
void ledger_command_audit(struct ledger *l, json_t *line, struct command *command,
                          void (*then)(struct command *command));

/* The ledger's section of the status. It does not wait. */
MUST_USE json_t *ledger_command_status(struct ledger *l);
