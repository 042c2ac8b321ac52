/* The three steps of a transaction, and the lines that its outcomes leave in the audit log. */
#include "base/clock.h"
#include "base/json.h"
#include "shadow/audit/audit_format.h"
#include "shadow/ledger/ledger_internal.h"

/* A transaction's `ledger_state`, from its open to its close. */
struct txn_state {
    struct lock_waiter waiter;
    struct lookup_wait lookup;
    struct deleted_topics_wait deleted;
    struct change_txn *change_txn;
    struct txn_state *next; /* among those that wait for the same commit */
    bool was_opened;
    bool is_reserved; /* in the commit that is being tried */
};

static void on_looked_up(struct lookup_wait *wait, bool ok);
static bool on_lock_granted(struct lock_waiter *waiter);
static void on_lock_refused(struct lock_waiter *waiter, const struct failure *failure);
static void on_deleted_topics_read(struct deleted_topics_wait *wait, const struct failure *failure);
static void reserve_all(struct ledger *l, struct txn_state *txn_states);
static void post_reserve(struct ledger *l, struct txn_state *s);
static void on_deleted_topics_written(struct deleted_topics_wait *wait,
                                      const struct failure *failure);
static bool may_have_changed(const struct change_outcome *outcome);
static void audit_outcomes(struct ledger *l, const struct change_txn *txn);
static void end_txn_state(struct txn_state *s, bool ok);
static void close_all(struct ledger *l, struct txn_state *txn_states);
static void on_close(struct task *task);

void ledger_open(struct ledger *l, struct change_txn *txn)
{
    struct txn_state *s = mem_alloc(sizeof *s);
    *s = (struct txn_state){
        .waiter = {.ledger = l, .take = on_lock_granted, .refuse = on_lock_refused},
        .lookup = {.change_txn = txn, .done = on_looked_up},
        .change_txn = txn};
    txn->ledger_state = s;
    txn->live = txn->recorded = (struct view){0};
    txn->approval_count = 0;
    s->deleted.done = on_deleted_topics_read;
    if (txn->creates_topics) {
        deleted_topics_await(l->deleted_topics, &s->deleted);
    } else {
        on_deleted_topics_read(&s->deleted, NULL);
    }
}

void ledger_reserve(struct ledger *l, struct change_txn *txn)
{
    struct txn_state *s = txn->ledger_state;
    if (!txn->deletes_topics) {
        post_reserve(l, s);
        return;
    }
    s->deleted =
        (struct deleted_topics_wait){.doomed = &txn->live, .done = on_deleted_topics_written};
    deleted_topics_await(l->deleted_topics, &s->deleted);
}

void ledger_close(struct ledger *l, struct change_txn *txn)
{
    struct txn_state *s = txn->ledger_state;
    bool has_work = s->was_opened;
    for (size_t i = 0; i < txn->change_outcome_count; i++) {
        has_work = has_work || may_have_changed(&txn->outcomes[i]);
    }
    if (!has_work ||
        !ledger_post(l, lock_queue_executor(l->lock_queue), &s->waiter.task, on_close)) {
        audit_outcomes(l, txn);
        end_txn_state(s, !has_work || ledger_not_running(&txn->failure));
    }
}

void change_txns_commit(struct ledger *l)
{
    if (l->reserving != NULL) {
        reserve_all(l, l->reserving);
    }
    if (l->closing != NULL) {
        close_all(l, l->closing);
    }
    l->reserving = l->closing = NULL;
}

static struct txn_state *txn_state_of(struct task *task)
{
    return CONTAINER_OF(task, struct txn_state, waiter.task);
}

/* The transaction is its caller's again, and may be freed at any moment. */
static void reply(struct change_txn *txn, bool ok)
{
    txn->ok = ok;
    mailbox_post(txn->mailbox, &txn->task, txn->resume);
}

static void on_looked_up(struct lookup_wait *wait, bool ok)
{
    struct txn_state *s = CONTAINER_OF(wait, struct txn_state, lookup);
    struct ledger *l = s->waiter.ledger;
    struct change_txn *txn = s->change_txn;
    pthread_mutex_lock(&l->memory);
    memcpy(txn->id_key, l->id_key, sizeof txn->id_key);
    if (ok) {
        txn->approval_count =
            permits_approvals(&l->approvals, clock_unix_ms(), &txn->arena, &txn->approvals);
    }
    pthread_mutex_unlock(&l->memory);
    if (!ok) {
        lock_queue_release(l->lock_queue, s->waiter.token);
    }
    s->was_opened = ok;
    reply(txn, ok);
}

static bool on_lock_granted(struct lock_waiter *waiter)
{
    lookups_add(waiter->ledger->lookups, &CONTAINER_OF(waiter, struct txn_state, waiter)->lookup);
    return true;
}

static void on_lock_refused(struct lock_waiter *waiter, const struct failure *failure)
{
    struct change_txn *txn = CONTAINER_OF(waiter, struct txn_state, waiter)->change_txn;
    txn->failure = *failure;
    txn->is_retriable = waiter->is_overdue;
    reply(txn, false);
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
    return is_cluster ? (struct lock_scope){.is_cluster = true} : lock_scope_of(names, count);
}

static void on_deleted_topics_read(struct deleted_topics_wait *wait, const struct failure *failure)
{
    struct txn_state *s = CONTAINER_OF(wait, struct txn_state, deleted);
    if (failure != NULL) {
        on_lock_refused(&s->waiter, failure);
    } else {
        s->waiter.scope = scope_of(s->waiter.ledger, s->change_txn);
        lock_queue_add(s->waiter.ledger, &s->waiter);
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

/* One commit for all the transactions that wait to forward. */
struct reservation {
    struct persist_edit edit;
    struct txn_state *txn_states;
    struct permit_list approvals; /* those that are not in force at the moment */
    bool has_spent;               /* else `approvals` is not used */
};

/* Spends all of a transaction's approvals or none. */
static bool spend_approvals(struct ledger *l, struct reservation *r, const struct txn_state *s)
{
    struct change_txn *txn = s->change_txn;
    struct permit_list approvals = permits_copy(r->has_spent ? &r->approvals : &l->approvals);
    for (size_t i = 0; i < txn->use_count; i++) {
        if (!approval_spend(&approvals, txn->uses[i], s->waiter.token, &txn->failure)) {
            permits_fini(&approvals);
            return false;
        }
    }
    permits_fini(&r->approvals);
    r->approvals = approvals;
    r->has_spent = true;
    /* If holdfast dies before the close, these lines are all that tells of the change. */
    for (size_t i = 0; i < txn->use_count; i++) {
        struct audit_note note = note_of_use(txn, "approval-spent", &approvals, txn->uses[i]);
        note.is_provisional = true;
        audit_add(l->audit, note, clock_unix_ms());
    }
    return true;
}

/* This commit also makes a topic's record durable before the topic is deleted. */
static bool reserve(struct ledger *l, struct persist_edit *edit, struct failure *failure)
{
    (void)failure; /* each transaction has its own */
    struct reservation *r = CONTAINER_OF(edit, struct reservation, edit);
    r->has_spent = false;
    for (struct txn_state *s = r->txn_states; s != NULL; s = s->next) {
        struct change_txn *txn = s->change_txn;
        txn->is_retriable = !guard_lock_check(l->locks, s->waiter.token, &txn->failure);
        s->is_reserved = !txn->is_retriable;
        if (s->is_reserved && txn->use_count > 0) {
            s->is_reserved = spend_approvals(l, r, s);
        }
        if (s->is_reserved) {
            guard_lock_set_forwarding(l->locks, s->waiter.token, true);
            txn->forward_by_ms = clock_monotonic_ms() + CHANGE_TXN_FORWARD_MS;
        }
    }
    if (r->has_spent) {
        persist_swap_approvals(l, &r->approvals);
    }
    return true;
}

static void unreserve(struct ledger *l, struct persist_edit *edit)
{
    struct reservation *r = CONTAINER_OF(edit, struct reservation, edit);
    if (r->has_spent) {
        persist_swap_approvals(l, &r->approvals);
    }
    for (const struct txn_state *s = r->txn_states; s != NULL; s = s->next) {
        guard_lock_set_forwarding(l->locks, s->waiter.token, false);
    }
}

/* With the persist lock. */
static void return_approvals(struct ledger *l, const struct txn_state *s,
                             const struct approval_use *uses, size_t count)
{
    pthread_mutex_lock(&l->memory);
    for (size_t i = 0; i < count; i++) {
        approval_returns_add(&l->returns, uses[i], s->waiter.token);
    }
    if (count > 0) {
        l->permits_are_unsaved |= approval_returns_apply(&l->returns, &l->approvals);
    }
    pthread_mutex_unlock(&l->memory);
}

static void reserve_all(struct ledger *l, struct txn_state *txn_states)
{
    struct reservation r = {{reserve, unreserve}, .txn_states = txn_states};
    struct failure failure;
    bool ok = persist_begin(l, &failure) && persist_commit(l, &r.edit, &failure);
    for (struct txn_state *s = txn_states, *next; s != NULL; s = next) {
        next = s->next;
        struct change_txn *txn = s->change_txn;
        if (!ok) { /* a commit that the store left unanswered may yet show up */
            txn->failure = failure;
            return_approvals(l, s, txn->uses, txn->use_count);
        }
        reply(txn, ok && s->is_reserved);
    }
    persist_end(l);
    permits_fini(&r.approvals);
}

static void on_reserve(struct task *task)
{
    struct txn_state *s = txn_state_of(task);
    s->next = s->waiter.ledger->reserving;
    s->waiter.ledger->reserving = s;
}

static void post_reserve(struct ledger *l, struct txn_state *s)
{
    if (!ledger_post(l, lock_queue_executor(l->lock_queue), &s->waiter.task, on_reserve)) {
        reply(s->change_txn, ledger_not_running(&s->change_txn->failure));
    }
}

static void on_deleted_topics_written(struct deleted_topics_wait *wait,
                                      const struct failure *failure)
{
    struct txn_state *s = CONTAINER_OF(wait, struct txn_state, deleted);
    if (failure == NULL) {
        post_reserve(s->waiter.ledger, s);
        return;
    }
    s->change_txn->failure = *failure;
    s->change_txn->is_retriable = true;
    reply(s->change_txn, false);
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
    struct moment m;
    const struct settings *settings = ledger_moment(l, &m);
    for (size_t i = 0; i < txn->change_outcome_count; i++) {
        const struct change_outcome *outcome = &txn->outcomes[i];
        if (!may_have_changed(outcome)) {
            continue;
        }
        pthread_mutex_lock(&l->memory);
        if (l->is_loaded && outcome->result == RESULT_DONE) {
            catalog_apply(&l->catalog, outcome, &m);
        }
        pthread_mutex_unlock(&l->memory);
        if (outcome->change->resource.kind != RESOURCE_GROUP) {
            ledger_notice(l, slice_of(outcome->change->resource.name));
        }
    }
    settings_release(settings);
}

static void audit_outcomes(struct ledger *l, const struct change_txn *txn)
{
    for (size_t i = 0; i < txn->change_outcome_count; i++) {
        ledger_audit(l, &txn->actor, &txn->outcomes[i]);
    }
}

static void end_txn_state(struct txn_state *s, bool ok)
{
    struct change_txn *txn = s->change_txn;
    txn->ledger_state = NULL;
    free(s);
    reply(txn, ok);
}

static void close_all(struct ledger *l, struct txn_state *txn_states)
{
    for (const struct txn_state *s = txn_states; s != NULL; s = s->next) {
        audit_outcomes(l, s->change_txn);
    }
    ledger_flush_override_log(l);

    /* With the store down, memory takes the changes all the same, and they are saved later. */
    struct failure failure = {""};
    bool ok = persist_begin(l, &failure);
    for (const struct txn_state *s = txn_states; s != NULL; s = s->next) {
        return_approvals(l, s, s->change_txn->returns, s->change_txn->return_count);
        audit_returns(l, s->change_txn);
        apply_outcomes(l, s->change_txn);
        guard_lock_release(l->locks, s->waiter.token);
    }
    ok = ok && persist_save(l, false, &failure);
    persist_end(l);
    for (struct txn_state *s = txn_states, *next; s != NULL; s = next) {
        next = s->next;
        s->change_txn->failure = failure;
        end_txn_state(s, ok);
    }
}

static void on_close(struct task *task)
{
    struct txn_state *s = txn_state_of(task);
    s->next = s->waiter.ledger->closing;
    s->waiter.ledger->closing = s;
}
