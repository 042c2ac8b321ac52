/*
 * gate_hook: what the relay asks of the recovery gate.
 *
 * While the gate is wholly open, a request costs one comparison. Otherwise, and on each new
 * connection, the first request that the gate screens waits, unread, until that connection's own
 * broker has named its cluster, and after a loss of the whole cluster until the gate has compared
 * that with the ledger. A client sends no such request before it has logged in, so the probe never
 * disturbs SASL.
 *
 * Threads  Its functions are called on every relay loop.
 */
#pragma once

#include "proxy/relay/request_ctx.h"

#define GATE_HELD_MESSAGE "held by holdfast's recovery gate: see holdfast status"

enum gate_decision {
    GATE_DECISION_OPEN,     /* and so is that of every other request, until the gate changes */
    GATE_DECISION_FREE,     /* for this request */
    GATE_DECISION_SCREENED, /* the gate's filter must see all of it */
    GATE_DECISION_HELD,     /* the same, but the filter will refuse it, whatever is in it */
};

/* A connection that waits for the gate to compare the cluster with the ledger. */
struct check_wait {
    struct task task; /* is posted to `mailbox` when the wait ends, to run `resume` */
    struct mailbox *mailbox;
    void (*resume)(struct task *task);
    void *owner; /* the gate's, like the next */
    struct check_wait *next;
};

struct gate_hook {
    void *context;
    bool (*screens)(enum api_key key);
    bool (*wants_cluster_id)(void *context);
    void (*see_cluster_id)(void *context, struct slice id);

    /* Returns whether the connection must wait. */
    bool (*await_check)(void *context, const struct settings *settings, struct check_wait *wait);
    enum gate_decision (*decide)(void *context, const struct settings *settings,
                                 const struct peer *peer, const struct request_header *header,
                                 uint64_t closings);

    /* As a filter's. Its state for the connection is forgotten whenever the gate changes. */
    void (*on_request)(void *context, struct request_ctx *ctx);

    /* A held Produce was too large to be worth reading, and its connection is being closed. */
    void (*on_dropped)(void *context);

    /* Records with acks=0 have been given up while the gate held them. */
    void (*on_lost)(void *context, size_t records);
};

/* For the gate's filter. */

/* How often the gate has closed. */
uint64_t gate_hook_closings(const struct request_ctx *ctx);

/* The connection must not outlast the gate as it is now. Once that changes it has lapsed, and is
 * closed within a tick. Until then the filter sees each of its Produce requests. */
void gate_hook_bind(struct request_ctx *ctx);
bool gate_hook_has_lapsed(const struct request_ctx *ctx);
