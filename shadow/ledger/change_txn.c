/* The three steps of a hearing, and the lines that its rulings leave in the audit log. */
#include "base/clock.h"
#include "shadow/ledger/audit_format.h"
#include "shadow/ledger/json_fields.h"
#include "shadow/ledger/ledger_internal.h"
#include "shadow/ledger/permits.h"

/* A hearing's `ledger_state`, from its open to its close. */
struct sitting {
    struct turn turn;
    struct lookup_wait lookup;
    struct deleted_topics_wait deleted;
    struct hearing *hearing;
    struct sitting *next; /* among those that wait for the same commit */
    bool was_opened;
    bool is_reserved; /* in the commit that is being tried */
};

static struct sitting *sitting_of(struct task *task)
{
    return CONTAINER_OF(task, struct sitting, turn.task);
}

/* The hearing is its caller's again, and may be freed at any moment. */
static void hand_back(struct hearing *h, bool ok)
{
    h->ok = ok;
    mailbox_post(h->mailbox, &h->task, h->resume);
}

static void on_looked_up(struct lookup_wait *wait, bool ok)
{
    struct sitting *s = CONTAINER_OF(wait, struct sitting, lookup);
    struct ledger *l = s->turn.ledger;
    struct hearing *h = s->hearing;
    pthread_mutex_lock(&l->memory);
    memcpy(h->id_key, l->id_key, sizeof h->id_key);
    if (ok) {
        h->approval_count =
            permits_approvals(l->approvals, clock_unix_ms(), &h->arena, &h->approvals);
    }
    pthread_mutex_unlock(&l->memory);
    if (!ok) {
        clerk_release(l->clerk, s->turn.token);
    }
    s->was_opened = ok;
    hand_back(h, ok);
}

static bool take_turn(struct turn *turn)
{
    lookups_add(turn->ledger->lookups, &CONTAINER_OF(turn, struct sitting, turn)->lookup);
    return true;
}

static void refuse_turn(struct turn *turn, const struct failure *failure)
{
    struct hearing *h = CONTAINER_OF(turn, struct sitting, turn)->hearing;
    h->failure = *failure;
    h->is_retriable = turn->is_overdue;
    hand_back(h, false);
}

/* A topic whose name the ledger does not know could be any. */
static struct lock_scope scope_of(struct ledger *l, struct hearing *h)
{
    size_t count = h->topic_count + h->topic_id_count;
    const char **names = arena_array(&h->arena, count, sizeof *names);
    bool is_cluster = h->all_topics;
    for (size_t i = 0; i < count && !is_cluster; i++) {
        names[i] = i < h->topic_count
                       ? h->topics[i]
                       : ledger_peek_name(l, h->topic_ids[i - h->topic_count], &h->arena);
        is_cluster = names[i] == NULL;
    }
    return is_cluster ? (struct lock_scope){.is_cluster = true} : lock_scope_of(names, count);
}

static void on_deleted_topics_read(struct deleted_topics_wait *wait, const struct failure *failure)
{
    struct sitting *s = CONTAINER_OF(wait, struct sitting, deleted);
    if (failure != NULL) {
        refuse_turn(&s->turn, failure);
    } else {
        s->turn.scope = scope_of(s->turn.ledger, s->hearing);
        clerk_queue(s->turn.ledger, &s->turn);
    }
}

void ledger_open(struct ledger *l, struct hearing *h)
{
    struct sitting *s = mem_alloc(sizeof *s);
    *s = (struct sitting){.turn = {.ledger = l, .take = take_turn, .refuse = refuse_turn},
                          .lookup = {.hearing = h, .done = on_looked_up},
                          .hearing = h};
    h->ledger_state = s;
    h->live = h->recorded = (struct view){0};
    h->approval_count = 0;
    s->deleted.done = on_deleted_topics_read;
    if (h->creates_topics) {
        deleted_topics_await(l->deleted_topics, &s->deleted);
    } else {
        on_deleted_topics_read(&s->deleted, NULL);
    }
}

static struct audit_note note_of_use(const struct hearing *h, const char *verdict,
                                     const json_t *approvals, struct approval_use use)
{
    static const char *const kept[] = {"permit", "id", "action", "kind", "resource", "reason"};
    const json_t *approval = permits_find(approvals, use.approval_id);
    json_t *line = audit_line(verdict);
    lines_set_actor(line, &h->actor);
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        field_set_word(line, kept[i], field_text(approval, kept[i]));
    }
    if (use.partition != NO_PARTITION) {
        field_set_number(line, "partition", use.partition);
    }
    return (struct audit_note){line, .ring = RING_PERMITS};
}

/* One commit for all the hearings that wait to forward. */
struct reservation {
    struct book_edit edit;
    struct sitting *sittings;
    json_t *approvals; /* those that are not in force at the moment; or NULL */
};

/* Spends all of a hearing's approvals or none. */
static bool spend(struct ledger *l, struct reservation *r, const struct sitting *s)
{
    struct hearing *h = s->hearing;
    json_t *approvals = json_deep_copy(r->approvals != NULL ? r->approvals : l->approvals);
    for (size_t i = 0; i < h->use_count; i++) {
        if (!permits_spend(approvals, h->uses[i], s->turn.token, &h->failure)) {
            json_decref(approvals);
            return false;
        }
    }
    json_decref(r->approvals);
    r->approvals = approvals;
    /* If holdfast dies before the close, these lines are all that tells of the change. */
    for (size_t i = 0; i < h->use_count; i++) {
        struct audit_note note = note_of_use(h, "approval-spent", approvals, h->uses[i]);
        note.is_provisional = true;
        audit_add(l->audit, note, clock_unix_ms());
    }
    return true;
}

/* This commit also makes a topic's record durable before the topic is deleted. */
static bool reserve(struct ledger *l, struct book_edit *edit, struct failure *failure)
{
    (void)failure; /* each hearing has its own */
    struct reservation *r = CONTAINER_OF(edit, struct reservation, edit);
    json_decref(r->approvals);
    r->approvals = NULL;
    for (struct sitting *s = r->sittings; s != NULL; s = s->next) {
        struct hearing *h = s->hearing;
        h->is_retriable = !guard_lock_check(l->locks, s->turn.token, &h->failure);
        s->is_reserved = !h->is_retriable && (h->use_count == 0 || spend(l, r, s));
        if (s->is_reserved) {
            guard_lock_set_forwarding(l->locks, s->turn.token, true);
            h->forward_by_ms = clock_monotonic_ms() + HEARING_FORWARD_MS;
        }
    }
    if (r->approvals != NULL) {
        book_swap_approvals(l, &r->approvals);
    }
    return true;
}

static void unreserve(struct ledger *l, struct book_edit *edit)
{
    struct reservation *r = CONTAINER_OF(edit, struct reservation, edit);
    if (r->approvals != NULL) {
        book_swap_approvals(l, &r->approvals);
    }
    for (const struct sitting *s = r->sittings; s != NULL; s = s->next) {
        guard_lock_set_forwarding(l->locks, s->turn.token, false);
    }
}

/* With the book's lock. */
static void return_approvals(struct ledger *l, const struct sitting *s,
                             const struct approval_use *uses, size_t count)
{
    pthread_mutex_lock(&l->memory);
    for (size_t i = 0; i < count; i++) {
        permits_note_return(l->returns, uses[i], s->turn.token);
    }
    l->permits_are_unsaved |= count > 0 && permits_apply_returns(l->approvals, l->returns);
    pthread_mutex_unlock(&l->memory);
}

static void reserve_all(struct ledger *l, struct sitting *sittings)
{
    struct reservation r = {{reserve, unreserve}, .sittings = sittings};
    struct failure failure;
    bool ok = book_begin(l, &failure) && book_commit(l, &r.edit, &failure);
    for (struct sitting *s = sittings, *next; s != NULL; s = next) {
        next = s->next;
        struct hearing *h = s->hearing;
        if (!ok) { /* a commit that the store left unanswered may yet show up */
            h->failure = failure;
            return_approvals(l, s, h->uses, h->use_count);
        }
        hand_back(h, ok && s->is_reserved);
    }
    book_end(l);
    json_decref(r.approvals);
}

static void on_reserve(struct task *task)
{
    struct sitting *s = sitting_of(task);
    s->next = s->turn.ledger->reserving;
    s->turn.ledger->reserving = s;
}

static void post_reserve(struct ledger *l, struct sitting *s)
{
    if (!ledger_post(l, clerk_mailbox(l->clerk), &s->turn.task, on_reserve)) {
        hand_back(s->hearing, ledger_not_running(&s->hearing->failure));
    }
}

static void on_deleted_topics_written(struct deleted_topics_wait *wait,
                                      const struct failure *failure)
{
    struct sitting *s = CONTAINER_OF(wait, struct sitting, deleted);
    if (failure == NULL) {
        post_reserve(s->turn.ledger, s);
        return;
    }
    s->hearing->failure = *failure;
    s->hearing->is_retriable = true;
    hand_back(s->hearing, false);
}

void ledger_reserve(struct ledger *l, struct hearing *h)
{
    struct sitting *s = h->ledger_state;
    if (!h->deletes_topics) {
        post_reserve(l, s);
        return;
    }
    s->deleted =
        (struct deleted_topics_wait){.doomed = &h->live, .done = on_deleted_topics_written};
    deleted_topics_await(l->deleted_topics, &s->deleted);
}

void ledger_audit(struct ledger *l, const struct actor *actor, const struct ruling *ruling)
{
    const struct findings *findings = &ruling->verdict->findings;
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        char *reason = NULL;
        if (finding->decision == DECISION_ALLOWED) {
            continue;
        }
        if (finding->decision == DECISION_APPROVED || finding->decision == DECISION_OVERRIDDEN) {
            pthread_mutex_lock(&l->memory);
            const json_t *list =
                finding->decision == DECISION_APPROVED ? l->approvals : l->overrides;
            reason = mem_string(field_text(permits_find(list, finding->permit_id), "reason"));
            pthread_mutex_unlock(&l->memory);
        }
        audit_add(l->audit, lines_of_ruling(actor, ruling, finding, reason), clock_unix_ms());
        free(reason);
    }
}

static void audit_returns(struct ledger *l, const struct hearing *h)
{
    for (size_t i = 0; i < h->return_count; i++) {
        pthread_mutex_lock(&l->memory);
        struct audit_note note = note_of_use(h, "approval-returned", l->approvals, h->returns[i]);
        pthread_mutex_unlock(&l->memory);
        audit_add(l->audit, note, clock_unix_ms());
    }
}

static bool may_have_changed(const struct ruling *ruling)
{
    return !ruling->validate_only &&
           (ruling->result == RESULT_DONE || ruling->result == RESULT_UNKNOWN);
}

static void apply_rulings(struct ledger *l, const struct hearing *h)
{
    struct moment m;
    const struct settings *settings = ledger_moment(l, &m);
    for (size_t i = 0; i < h->ruling_count; i++) {
        const struct ruling *ruling = &h->rulings[i];
        if (!may_have_changed(ruling)) {
            continue;
        }
        pthread_mutex_lock(&l->memory);
        if (l->is_loaded && ruling->result == RESULT_DONE) {
            catalog_apply(&l->catalog, ruling, &m);
        }
        pthread_mutex_unlock(&l->memory);
        if (ruling->change->resource.kind != RESOURCE_GROUP) {
            ledger_notice(l, slice_of(ruling->change->resource.name));
        }
    }
    settings_release(settings);
}

static void audit_rulings(struct ledger *l, const struct hearing *h)
{
    for (size_t i = 0; i < h->ruling_count; i++) {
        ledger_audit(l, &h->actor, &h->rulings[i]);
    }
}

static void end_sitting(struct sitting *s, bool ok)
{
    struct hearing *h = s->hearing;
    h->ledger_state = NULL;
    free(s);
    hand_back(h, ok);
}

static void close_all(struct ledger *l, struct sitting *sittings)
{
    for (const struct sitting *s = sittings; s != NULL; s = s->next) {
        audit_rulings(l, s->hearing);
    }
    ledger_write_journal(l);

    /* With the store down, memory takes the changes all the same, and they are saved later. */
    struct failure failure = {""};
    bool ok = book_begin(l, &failure);
    for (const struct sitting *s = sittings; s != NULL; s = s->next) {
        return_approvals(l, s, s->hearing->returns, s->hearing->return_count);
        audit_returns(l, s->hearing);
        apply_rulings(l, s->hearing);
        guard_lock_release(l->locks, s->turn.token);
    }
    ok = ok && book_save(l, false, &failure);
    book_end(l);
    for (struct sitting *s = sittings, *next; s != NULL; s = next) {
        next = s->next;
        s->hearing->failure = failure;
        end_sitting(s, ok);
    }
}

static void on_close(struct task *task)
{
    struct sitting *s = sitting_of(task);
    s->next = s->turn.ledger->closing;
    s->turn.ledger->closing = s;
}

void hearings_commit(struct ledger *l)
{
    if (l->reserving != NULL) {
        reserve_all(l, l->reserving);
    }
    if (l->closing != NULL) {
        close_all(l, l->closing);
    }
    l->reserving = l->closing = NULL;
}

void ledger_close(struct ledger *l, struct hearing *h)
{
    struct sitting *s = h->ledger_state;
    bool has_work = s->was_opened;
    for (size_t i = 0; i < h->ruling_count; i++) {
        has_work = has_work || may_have_changed(&h->rulings[i]);
    }
    if (!has_work || !ledger_post(l, clerk_mailbox(l->clerk), &s->turn.task, on_close)) {
        audit_rulings(l, h);
        end_sitting(s, !has_work || ledger_not_running(&h->failure));
    }
}
