/*
 * command_audit: the audit log's lines for the commands that write none of their own, and for
 * those that fail or are denied.
 *
 * Threads  Any.
 */
#pragma once

#include "proxy/admin/admin.h"

/* For a command that has finished. Calls `then`, after the line of a change has been saved. */
void command_audit_outcome(struct ledger *ledger, struct admin_request *request,
                           void (*then)(struct command *command));

/* For a request whose token lacks the role. */
void command_audit_denial(struct ledger *ledger, const struct admin_request *request);
