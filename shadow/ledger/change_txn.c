/*
 * The three steps of a transaction, and the lines that its outcomes leave in the audit log.
 *
 * Its `ledger_state` is one wait, which goes from queue to queue. That has a token from an open
 * that succeeded until the close.
 */
#include "base/clock.h"
#include "base/json.h"
#include "shadow/audit/audit_format.h"
#include "shadow/ledger/ledger_internal.h"

/* Ends a step. The transaction is its caller's again, and may be freed at any moment. */
static void reply(struct ledger_wait *wait)
{
    struct change_txn *txn = wait->txn;
    txn->ok = wait->ok;
    txn->failure = wait->failure;
    mailbox_post(txn->mailbox, &txn->task, txn->resume);
}

static void on_looked_up(struct ledger_wait *wait)
{
    struct ledger *l = wait->ledger;
    struct change_txn *txn = wait->txn;
    pthread_mutex_lock(&l->memory);
    memcpy(txn->id_key, l->id_key, sizeof txn->id_key);
    if (wait->ok) {
        txn->approval_count =
            permits_approvals(&l->approvals, clock_unix_ms(), &txn->arena, &txn->approvals);
    }
    pthread_mutex_unlock(&l->memory);
    if (!wait->ok) {
        lock_thread_release(l, wait->token);
        wait->token = 0;
    }
    reply(wait);
}

static void on_locked(struct ledger_wait *wait)
{
    if (wait->ok) {
        wait->done = on_looked_up;
        lookups_add(wait->ledger, wait);
    } else {
        wait->txn->is_retriable = wait->is_overdue;
        reply(wait);
    }
}

/* A topic whose name the ledger does not know could be any. */
static struct lock_scope scope_of(struct ledger *l, struct change_txn *txn)
{
    size_t count = txn->topic_count + txn->topic_id_count;
    const char **names = arena_array(&txn->arena, count, sizeof *names);
    bool is_cluster = txn->all_topics;
    for (size_t i = 0; i < count && !is_cluster; i++) {
        names[i] = i < txn->topic_count
                       ? txn->topics[i]
                       : ledger_peek_name(l, txn->topic_ids[i - txn->topic_count], &txn->arena);
        is_cluster = names[i] == NULL;
    }
    return is_cluster ? (struct lock_scope){.is_cluster = true}
                      : lock_scope_of(names, count, &txn->arena);
}

static void on_deleted_topics_read(struct ledger_wait *wait)
{
    if (wait->ok) {
        wait->scope = scope_of(wait->ledger, wait->txn);
        ledger_await(wait->ledger, &wait->ledger->lock_waits, wait, on_locked);
    } else {
        wait->txn->is_retriable = false;
        reply(wait);
    }
}

void ledger_open(struct ledger *l, struct change_txn *txn)
{
    struct ledger_wait *wait = txn->ledger_state = mem_alloc(sizeof *wait);
    *wait = (struct ledger_wait){.ok = true, .txn = txn, .ledger = l};
    txn->live = txn->recorded = (struct view){0};
    txn->approval_count = 0;
    if (txn->creates_topics && !l->knows_deleted_topics) {
        ledger_await(l, &l->deleted_waits, wait, on_deleted_topics_read);
    } else {
        on_deleted_topics_read(wait);
    }
}

static void on_deleted_topics_written(struct ledger_wait *wait)
{
    if (wait->ok) {
        ledger_await(wait->ledger, &wait->ledger->reserving, wait, reply);
    } else {
        wait->txn->is_retriable = true;
        reply(wait);
    }
}

void ledger_reserve(struct ledger *l, struct change_txn *txn)
{
    struct ledger_wait *wait = txn->ledger_state;
    if (txn->deletes_topics) {
        wait->doomed = &txn->live;
        ledger_await(l, &l->deleted_waits, wait, on_deleted_topics_written);
    } else {
        ledger_await(l, &l->reserving, wait, reply);
    }
}

static struct audit_note note_of_use(const struct change_txn *txn, const char *verdict,
                                     const struct permit_list *approvals, struct approval_use use)
{
    const struct permit *approval = permits_find(approvals, use.approval_id);
    json_t *line = audit_line(verdict);
    audit_format_set_actor(line, &txn->actor);
    if (approval != NULL) {
        field_set_word(line, "permit", approval->id);
        field_set_word(line, "id", approval->refusal_id);
        field_set_word(line, "action", approval->action);
        field_set_word(line, "kind", approval->resource_kind);
        field_set_word(line, "resource", approval->resource_name);
        field_set_word(line, "reason", approval->reason);
    }
    if (use.partition != NO_PARTITION) {
        field_set_number(line, "partition", use.partition);
    }
    return (struct audit_note){line, .ring = RING_PERMITS};
}

/* Spends all of a transaction's approvals or none. */
static bool spend_approvals(struct ledger *l, struct ledger_wait *wait)
{
    const struct change_txn *txn = wait->txn;
    struct permit_list approvals = permits_copy(&l->approvals);
    for (size_t i = 0; i < txn->use_count; i++) {
        if (!approval_spend(&approvals, txn->uses[i], wait->token, &wait->failure)) {
            permits_fini(&approvals);
            return false;
        }
    }
    pthread_mutex_lock(&l->memory);
    permits_fini(&l->approvals);
    l->approvals = approvals;
    l->permits_are_unsaved = true;
    pthread_mutex_unlock(&l->memory);
    /* If holdfast dies before the close, these lines are all that tells of the change. */
    for (size_t i = 0; i < txn->use_count; i++) {
        struct audit_note note = note_of_use(txn, "approval-spent", &approvals, txn->uses[i]);
        note.is_provisional = true;
        audit_add(l->audit, note, clock_unix_ms());
    }
    return true;
}

/* One commit for all the transactions that wait to forward. It also makes a topic's record durable
 * before the topic is deleted. */
static bool reserve(struct ledger *l, struct persist_edit *edit, struct failure *failure)
{
    (void)edit, (void)failure; /* each transaction has its own */
    for (struct ledger_wait *wait = l->reserving.first; wait != NULL; wait = wait->next) {
        struct change_txn *txn = wait->txn;
        txn->is_retriable = !guard_lock_check(&l->locks, wait->token, &wait->failure);
        wait->ok = !txn->is_retriable && (txn->use_count == 0 || spend_approvals(l, wait));
        if (wait->ok) {
            guard_lock_set_forwarding(&l->locks, wait->token, true);
            txn->forward_by_ms = clock_monotonic_ms() + CHANGE_TXN_FORWARD_MS;
        }
    }
    return true;
}

static void unreserve(struct ledger *l, struct persist_edit *edit)
{
    (void)edit;
    for (const struct ledger_wait *wait = l->reserving.first; wait != NULL; wait = wait->next) {
        guard_lock_set_forwarding(&l->locks, wait->token, false);
    }
}

/* With the persist lock. */
static void return_approvals(struct ledger *l, int64_t token, const struct approval_use *uses,
                             size_t count)
{
    pthread_mutex_lock(&l->memory);
    for (size_t i = 0; i < count; i++) {
        approval_returns_add(&l->returns, uses[i], token);
    }
    if (count > 0) {
        l->permits_are_unsaved |= approval_returns_apply(&l->returns, &l->approvals);
    }
    pthread_mutex_unlock(&l->memory);
}

static void reserve_all(struct ledger *l)
{
    struct persist_edit edit = {reserve, unreserve};
    struct failure failure;
    bool ok = persist_begin(l, &failure) && persist_commit(l, &edit, &failure);
    for (struct ledger_wait *wait = l->reserving.first, *next; wait != NULL; wait = next) {
        next = wait->next;
        if (ok) {
            reply(wait);
        } else { /* a commit that the store left unanswered may yet show up */
            return_approvals(l, wait->token, wait->txn->uses, wait->txn->use_count);
            ledger_wait_end(wait, &failure);
        }
    }
    l->reserving.first = NULL;
    persist_end(l);
}

void ledger_audit(struct ledger *l, const struct actor *actor, const struct change_outcome *outcome)
{
    const struct findings *findings = &outcome->verdict->findings;
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        char *reason = NULL;
        if (finding->decision == DECISION_ALLOWED) {
            continue;
        }
        if (finding->decision == DECISION_APPROVED || finding->decision == DECISION_OVERRIDDEN) {
            pthread_mutex_lock(&l->memory);
            const struct permit *permit =
                permits_find(finding->decision == DECISION_APPROVED ? &l->approvals : &l->overrides,
                             finding->permit_id);
            reason = mem_string(permit != NULL ? permit->reason : "");
            pthread_mutex_unlock(&l->memory);
        }
        audit_add(l->audit, audit_format_outcome(actor, outcome, finding, reason), clock_unix_ms());
        free(reason);
    }
}

void ledger_audit_observation(struct ledger *l, json_t *line)
{
    audit_add(l->audit, (struct audit_note){line, .ring = RING_CHANGES}, clock_unix_ms());
}

static void audit_returns(struct ledger *l, const struct change_txn *txn)
{
    for (size_t i = 0; i < txn->return_count; i++) {
        pthread_mutex_lock(&l->memory);
        struct audit_note note =
            note_of_use(txn, "approval-returned", &l->approvals, txn->returns[i]);
        pthread_mutex_unlock(&l->memory);
        audit_add(l->audit, note, clock_unix_ms());
    }
}

static bool may_have_changed(const struct change_outcome *outcome)
{
    return !outcome->validate_only &&
           (outcome->result == RESULT_DONE || outcome->result == RESULT_UNKNOWN);
}

static void apply_outcomes(struct ledger *l, const struct change_txn *txn)
{
    for (size_t i = 0; i < txn->change_outcome_count; i++) {
        const struct change_outcome *outcome = &txn->outcomes[i];
        if (l->is_loaded && may_have_changed(outcome) && outcome->result == RESULT_DONE) {
            struct moment m = ledger_enter(l);
            catalog_apply(&l->catalog, outcome, &m);
            ledger_leave(l, &m);
        }
        if (may_have_changed(outcome) && outcome->change->resource.kind != RESOURCE_GROUP) {
            ledger_notice(l, slice_of(outcome->change->resource.name));
        }
    }
}

static void on_closed(struct ledger_wait *wait)
{
    wait->txn->ledger_state = NULL;
    reply(wait);
    free(wait);
}

static void audit_outcomes(struct ledger *l, const struct change_txn *txn)
{
    for (size_t i = 0; i < txn->change_outcome_count; i++) {
        ledger_audit(l, &txn->actor, &txn->outcomes[i]);
    }
}

/* For a close that never reaches the lock thread. */
static void audit_and_close(struct ledger_wait *wait)
{
    audit_outcomes(wait->ledger, wait->txn);
    on_closed(wait);
}

static void close_all(struct ledger *l)
{
    for (struct ledger_wait *wait = l->closing.first; wait != NULL; wait = wait->next) {
        audit_outcomes(l, wait->txn);
        wait->done = on_closed;
    }
    ledger_flush_override_log(l);

    /* With the store down, memory takes the changes all the same, and they are saved later. */
    struct failure failure;
    bool ok = persist_begin(l, &failure);
    for (const struct ledger_wait *wait = l->closing.first; wait != NULL; wait = wait->next) {
        return_approvals(l, wait->token, wait->txn->returns, wait->txn->return_count);
        audit_returns(l, wait->txn);
        apply_outcomes(l, wait->txn);
        guard_lock_release(&l->locks, wait->token);
    }
    ok = ok && persist_save(l, false, &failure);
    persist_end(l);
    ledger_waits_end(&l->closing.first, ok ? NULL : &failure);
}

void ledger_close(struct ledger *l, struct change_txn *txn)
{
    struct ledger_wait *wait = txn->ledger_state;
    bool has_work = wait->token != 0;
    for (size_t i = 0; i < txn->change_outcome_count; i++) {
        has_work = has_work || may_have_changed(&txn->outcomes[i]);
    }
    if (has_work) {
        ledger_await(l, &l->closing, wait, audit_and_close);
    } else {
        wait->ok = true;
        audit_and_close(wait);
    }
}

void change_txns_commit(struct ledger *l)
{
    if (l->reserving.first != NULL) {
        reserve_all(l);
    }
    if (l->closing.first != NULL) {
        close_all(l);
    }
}
