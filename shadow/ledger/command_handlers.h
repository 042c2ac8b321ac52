/* command_handlers: one function for each kind of command. Each returns its response, or
 * command_fail(). */
#pragma once

#include "shadow/ledger/ledger_internal.h"

struct ledger_command {
    struct ledger *ledger;
    struct command *command;
    const struct adopted_view *adopted;
    int64_t lock_token; /* if it has a guard lock */
};

/* cmd_read.c */
json_t *handle_topics(struct ledger_command *cmd);
json_t *handle_drift(struct ledger_command *cmd);
json_t *handle_export(struct ledger_command *cmd);

/* cmd_audit.c */
json_t *handle_audit(struct ledger_command *cmd);
json_t *handle_summary(struct ledger_command *cmd);

/* The newest lines of a refusal, as an array; NULL if the store failed. */
MUST_USE json_t *audit_search_refusal(struct ledger_command *cmd, const char *id);

/* cmd_approve_refusal.c: describes the refusal in its approval, or refuses the command. */
MUST_USE bool refusal_look_up(struct ledger_command *cmd, struct permit *approval);

/* cmd_permits.c */
json_t *handle_permits(struct ledger_command *cmd);
json_t *handle_approve(struct ledger_command *cmd);
json_t *handle_override(struct ledger_command *cmd);
json_t *handle_revoke(struct ledger_command *cmd);

/* cmd_write.c: these run with a guard lock on the whole cluster. */
json_t *handle_accept(struct ledger_command *cmd);
json_t *handle_import(struct ledger_command *cmd);
json_t *handle_adopt(struct ledger_command *cmd);
