/* command_handlers: one function for each kind of errand. Each returns its answer, or
 * errand_fail(). */
#pragma once

#include "shadow/ledger/ledger_internal.h"

struct errand {
    struct ledger *ledger;
    json_t *request;
    const char *address;
    const struct adopted_view *adopted;
    int64_t lock_token; /* if it has a guard lock */
    enum errand_trouble trouble;
    struct failure failure;
};

/* command.c */

/* Both return NULL. For the first, the cause is in `e->failure` already. */
json_t *errand_fail(struct errand *e, enum errand_trouble trouble);
PRINTF_LIKE(3)
json_t *errand_refuse(struct errand *e, enum errand_trouble trouble, const char *format, ...);

/* A member that is true, or the text "true" as it comes from a query. */
bool errand_flag(const struct errand *e, const char *key);

/* A number from a query. One that is missing leaves `number` as it is. */
MUST_USE bool errand_number(struct errand *e, const char *key, int64_t most, int64_t *number);

/* A line for the audit log, with who did it and why. */
MUST_USE json_t *errand_line(const struct errand *e, const char *verdict);

/* cmd_read.c */
json_t *handle_topics(struct errand *e);
json_t *handle_drift(struct errand *e);
json_t *handle_export(struct errand *e);

/* cmd_audit.c */
json_t *handle_audit(struct errand *e);
json_t *handle_summary(struct errand *e);

/* The newest lines of a refusal, as an array; NULL if the store failed. */
MUST_USE json_t *audit_search_refusal(struct errand *e, const char *id);

/* cmd_approve_refusal.c: describes the refusal in its approval, or refuses the errand. */
MUST_USE bool refusal_look_up(struct errand *e, json_t *approval);

/* cmd_permits.c */
json_t *handle_permits(struct errand *e);
json_t *handle_approve(struct errand *e);
json_t *handle_override(struct errand *e);
json_t *handle_revoke(struct errand *e);

/* cmd_write.c: these run with a guard lock on the whole cluster. */
json_t *handle_accept(struct errand *e);
json_t *handle_import(struct errand *e);
json_t *handle_adopt(struct errand *e);
