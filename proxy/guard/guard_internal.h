/* guard_internal: what the files of the guard share. */
#pragma once

#include "policy/evaluate.h"
#include "proxy/guard/guard.h"

enum {
    GUARD_ADVANCE_SLOTS = 4096
};

struct guard {
    const struct context *env;
    struct ledger *ledger;
    struct group_monitor *groups;
    struct guard_queues queues;
    struct metric *writes[PRODUCE_COUNTER_KINDS];
    _Atomic uint64_t *advances; /* GUARD_ADVANCE_SLOTS of them, for offset_reset.c */
};

struct actor guard_actor(const struct peer *peer, struct slice client_id, struct arena *arena);

/* The policy's input for this request, with the overrides in force and no facts yet. */
struct eval_input guard_eval_input(const struct guard *g, struct request_ctx *ctx);

/* Takes room in the memory budget for a request that will wait. False once it has ended the request
 * for want of it. */
MUST_USE bool guard_charge(struct request_ctx *ctx, size_t bytes);

/* Counts and logs an outcome. The audit log is the caller's to write. */
void guard_report(const struct guard *g, const struct actor *actor,
                  const struct change_outcome *outcome);

void guarded_request_start(const struct guard *g, struct request_ctx *ctx);
/* The same for a commit, of which offset_reset_request has found that it is this change. */
void guarded_request_start_commit(const struct guard *g, struct request_ctx *ctx,
                                  const struct change *reset);
void offset_reset_request(const struct guard *g, struct request_ctx *ctx);
void auto_create_request(const struct guard *g, struct request_ctx *ctx);
void retry_topics_request(const struct guard *g, struct request_ctx *ctx);

enum produce_plan force_acks_plan(void *guard, const struct produce_query *query);
void produce_request_start(const struct guard *g, struct request_ctx *ctx);
void produce_on_close(void *guard, void *connection_state, bool by_client);

/* acl_audit.c */
void acl_audit_request(const struct guard *guard, struct request_ctx *ctx);
