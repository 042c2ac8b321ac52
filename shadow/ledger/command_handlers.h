/* command_handlers: one function for each kind of errand. Each returns its answer, or
 * ledger_command_fail(). */
#pragma once

#include "shadow/ledger/ledger_internal.h"

struct ledger_command {
    struct ledger *ledger;
    json_t *request;
    const char *address;
    const struct adopted_view *adopted;
    int64_t lock_token; /* if it has a guard lock */
    enum ledger_command_trouble trouble;
    struct failure failure;
};

/* command.c */

/* Both return NULL. For the first, the cause is in `e->failure` already. */
json_t *ledger_command_fail(struct ledger_command *e, enum ledger_command_trouble trouble);
PRINTF_LIKE(3)
json_t *ledger_command_refuse(struct ledger_command *e, enum ledger_command_trouble trouble,
                              const char *format, ...);

/* A member that is true, or the text "true" as it comes from a query. */
bool ledger_command_flag(const struct ledger_command *e, const char *key);

/* A number from a query. One that is missing leaves `number` as it is. */
MUST_USE bool ledger_command_number(struct ledger_command *e, const char *key, int64_t most,
                                    int64_t *number);

/* A line for the audit log, with who did it and why. */
MUST_USE json_t *ledger_command_line(const struct ledger_command *e, const char *verdict);

/* cmd_read.c */
json_t *handle_topics(struct ledger_command *e);
json_t *handle_drift(struct ledger_command *e);
json_t *handle_export(struct ledger_command *e);

/* cmd_audit.c */
json_t *handle_audit(struct ledger_command *e);
json_t *handle_summary(struct ledger_command *e);

/* The newest lines of a refusal, as an array; NULL if the store failed. */
MUST_USE json_t *audit_search_refusal(struct ledger_command *e, const char *id);

/* cmd_approve_refusal.c: describes the refusal in its approval, or refuses the errand. */
MUST_USE bool refusal_look_up(struct ledger_command *e, json_t *approval);

/* cmd_permits.c */
json_t *handle_permits(struct ledger_command *e);
json_t *handle_approve(struct ledger_command *e);
json_t *handle_override(struct ledger_command *e);
json_t *handle_revoke(struct ledger_command *e);

/* cmd_write.c: these run with a guard lock on the whole cluster. */
json_t *handle_accept(struct ledger_command *e);
json_t *handle_import(struct ledger_command *e);
json_t *handle_adopt(struct ledger_command *e);
