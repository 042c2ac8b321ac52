/* command_handlers: one function for each kind of command. Each returns its response, or
 * command_fail(). */
#pragma once

#include "shadow/ledger/ledger_internal.h"

/* cmd_read.c */
json_t *handle_topics(struct ledger *l, struct command *cmd);
json_t *handle_drift(struct ledger *l, struct command *cmd);
json_t *handle_export(struct ledger *l, struct command *cmd);

/* cmd_audit.c */
json_t *handle_audit(struct ledger *l, struct command *cmd);
json_t *handle_summary(struct ledger *l, struct command *cmd);

/* The oldest lines after `seq`, as the audit command responds. With a time, only those that have
 * been repeated since then. */
MUST_USE json_t *audit_search_after(struct ledger *l, int64_t seq, int64_t repeated_since_ms,
                                    size_t limit);

/* The newest lines of a refusal, as an array; NULL if the store failed. */
MUST_USE json_t *audit_search_refusal(struct ledger *l, struct command *cmd, const char *id);

/* cmd_approve_refusal.c: describes the refusal in its approval, or refuses the command. */
MUST_USE bool refusal_look_up(struct ledger *l, struct command *cmd, struct permit *approval);

/* cmd_permits.c */
json_t *handle_permits(struct ledger *l, struct command *cmd);
json_t *handle_approve(struct ledger *l, struct command *cmd);
json_t *handle_override(struct ledger *l, struct command *cmd);
json_t *handle_revoke(struct ledger *l, struct command *cmd);

/* cmd_write.c: these run on the lock thread, with that guard lock on the whole cluster. */
json_t *handle_accept(struct ledger *l, struct command *cmd, int64_t lock_token);
json_t *handle_import(struct ledger *l, struct command *cmd, int64_t lock_token);
