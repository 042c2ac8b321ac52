/*
 * guard: the relay filter that has the policy evaluate requests, and turns its verdicts into
 * responses.
 *
 * Produce goes to force_acks.c and produce_request.c, Metadata that may create a topic to
 * auto_create.c, commits to offset_reset.c, and every other guarded request to admin_request.c.
 * Only admin_request.c ever waits for the ledger.
 *
 * Ownership  The guard, the ledger and the queues outlive every connection.
 * Threads    The filter runs on every relay loop; only atomic counters of the guard change.
 */
#pragma once

#include "proxy/relay/request_ctx.h"
#include "shadow/groups/group_monitor.h"
#include "shadow/ledger/ledger.h"
#include "shadow/runner/summary.h"

/* What the guard needs of holdfast's queues. */
struct guard_queues {
    struct runner *runner;
    bool (*has_group)(void *context, struct slice group_id); /* on any instance of the fleet */
    void *context;
};

struct guard *guard_new(const struct context *env, struct ledger *ledger,
                        struct group_monitor *groups, struct guard_queues queues);
void guard_free(struct guard *g);

struct request_filter guard_filter(struct guard *g);
