/*
 * admin_request: one admin request on its way through the guard.
 *
 *     1. Read its changes.
 *     2. Deny a client that may make none of them (admin_request_preauth.c).
 *     3. Open a change transaction, which takes the guard lock and gets facts, and ask the broker
 *        what only it knows (admin_request_facts.c).
 *     4. Evaluate the changes, and check that the client is authorised (authz.c).
 *     5. Confirm the lock, spend approvals, and forward the items that pass.
 *     6. Name the consumer groups that a refused item would cut off (admin_request_groups.c).
 *     7. Record the outcomes (admin_request_outcome.c), free the lock, and respond.
 *
 * Invariants  A request of which no item is rejected reaches the broker byte for byte, and so does
 *             its response the client. But a default count that a verdict rests on is written in.
 *             A change transaction that was opened is closed, whatever becomes of the connection.
 * Ownership   A guarded_request lives in the request's arena.
 */
#pragma once

#include "proxy/guard/api_table.h"
#include "proxy/guard/guard_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

/* What is known and decided about the item of the same index in `list`. */
struct item_state {
    bool guarded; /* else the rest is unset, and the item passes */
    bool denied;  /* by the broker, which has then had the last word */
    struct change change;
    struct verdict verdict;
    struct approval_use *uses;
    size_t use_count;
    bool reserved;
    bool has_refusal;    /* the client is sent this verdict's message */
    bool is_known_topic; /* it creates a topic that holdfast knows of */
    bool settled; /* it was rejected by preauth, or before the lock was lost; it is not evaluated */
    bool only_validated; /* it is rejected, and answered as a success */
};

struct guarded_request {
    const struct guard *guard;
    struct request_ctx *ctx;
    struct arena *arena;
    const struct guarded_api *api;
    int16_t version;
    struct request_items list;
    struct item_state *states;

    struct change_txn change_txn;
    bool is_txn_opened; /* ledger_open was called */
    struct eval_input eval_input;
    struct authz_state {
        request_ctx_event_fn *done;
        struct topic_index topics;
        enum api_key dry_run_key;
        int16_t dry_run_version;
    } authz;

    bool is_rewritten; /* `list` spells out something that the client left to the broker */
    bool forwarded;
    struct slice broker_response; /* null if there is none */
};

/* admin_request_facts.c: fills in what the change transaction is to look up. False if it need not
 * be opened at all. */
bool guarded_request_list_needs(struct guarded_request *r);

/* Completes the changes, once the change transaction is open: names for ids, the counts behind
 * "default", reassignments under way. Then calls guarded_request_evaluate. */
void guarded_request_resolve(struct guarded_request *r);

bool guarded_request_is_named_by_id(const struct guarded_request *r, size_t i);

/* admin_request_preauth.c: calls guarded_request_open_txn, or guarded_request_evaluate if the
 * client may make none of the changes. */
void guarded_request_preauthorize(struct guarded_request *r);

/* admin_request_outcome.c: what became of an item, by the response that `list` holds. */
enum change_result guarded_request_result(const struct guarded_request *r, size_t i);

/* Whether an item that failed is audited all the same. */
bool guarded_request_failure_is_audited(const struct guarded_request *r, size_t i);

/* admin_request_groups.c: adds to the refusals' words, and then calls `done` with `r`. */
void guarded_request_name_groups(struct guarded_request *r, request_ctx_event_fn *done);

/* authz.c: asks the broker about the selected items, if any, and then calls `done` with `r`. */
void authz_ask(struct guarded_request *r, request_ctx_event_fn *done);

/* Rejects the item unless the client may delete that topic, or records of it. */
void authz_check_deletion(struct item *item, const struct metadata_topic *topic);

/* admin_request.c */
void guarded_request_open_txn(struct guarded_request *r);
void guarded_request_evaluate(struct guarded_request *r);
struct slice guarded_request_refusal(struct guarded_request *r, size_t i, const char *cutoffs);
