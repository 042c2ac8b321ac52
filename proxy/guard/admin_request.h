/*
 * admin_request: one admin request on its way through the guard.
 *
 *     1. Read its changes.
 *     2. Turn a stranger away (admin_request_preauth.c).
 *     3. Take the guard lock, get facts, and ask the broker what only it knows
 * (admin_request_facts.c).
 *     4. Judge, and probe the client's rights (authz.c).
 *     5. Confirm the lock, spend approvals, and forward what passes.
 *     6. Record the outcome, free the lock, and answer.
 *
 * Invariants  A request from which nothing is withheld reaches the broker byte for byte, and so
 *             does its answer the client. But a default count that a verdict rests on is written
 * in. A hearing that was opened is closed, whatever becomes of the connection. Ownership   A review
 * lives in its exchange's arena.
 */
#pragma once

#include "proxy/guard/authz.h"
#include "proxy/guard/guard_internal.h"

/* What is known and decided about the docket's item of the same index. */
struct item_state {
    bool guarded; /* else the rest is unset, and the item passes */
    bool denied;  /* by the broker, which has then had the last word */
    struct change change;
    struct verdict verdict;
    struct approval_use *uses;
    size_t use_count;
    bool reserved;
    bool settled; /* it was withheld at the door or before the lock was lost, and is not judged */
    bool only_validated; /* it is withheld, and answered as a success */
};

struct guarded_request {
    const struct guard *guard;
    struct request_ctx *exchange;
    struct arena *arena;
    const struct guarded_api *route;
    int16_t version;
    struct request_items docket;
    struct item_state *matters;

    struct change_txn change_txn;
    bool heard; /* ledger_open was called */
    struct eval_input eval_input;
    struct authz_question rights;

    bool is_rewritten; /* the docket spells out something that the client left to the broker */
    bool forwarded;
    struct slice broker_answer; /* null if there is none */
};

/* admin_request_facts.c: fills in what the hearing is to look up. False if it need not be held at
 * all. */
bool guarded_request_list_needs(struct guarded_request *r);

/* Completes the changes, once the hearing is open: names for ids, the counts behind "default",
 * reassignments under way. Then calls guarded_request_judge. */
void guarded_request_resolve(struct guarded_request *r);

bool guarded_request_is_named_by_id(const struct guarded_request *r, size_t i);

/* admin_request_preauth.c: calls guarded_request_hear, or guarded_request_judge if the client may
 * make none of the changes. */
void guarded_request_check_at_door(struct guarded_request *r);

/* admin_request_outcome.c: what became of an item, by the answer that the docket holds. */
enum change_result guarded_request_result(const struct guarded_request *r, size_t i);

/* Whether an item that failed is audited all the same. */
bool guarded_request_failure_is_audited(const struct guarded_request *r, size_t i);

/* admin_request.c */
void guarded_request_hear(struct guarded_request *r);
void guarded_request_judge(struct guarded_request *r);
