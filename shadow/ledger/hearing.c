/* The three steps of a hearing, and the lines that its rulings leave in the audit log. */
#include "base/clock.h"
#include "shadow/ledger/field.h"
#include "shadow/ledger/lines.h"
#include "shadow/ledger/permits.h"
#include "shadow/ledger/state.h"

/* A hearing's `ledger_state`, from its open to its close. */
struct sitting {
    struct turn turn;
    struct hearing *hearing;
    bool was_opened;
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

static bool take_turn(struct turn *turn)
{
    struct sitting *s = CONTAINER_OF(turn, struct sitting, turn);
    struct ledger *l = turn->ledger;
    struct hearing *h = s->hearing;

    bool ok = h->needs_no_facts || evidence_gather(l, h);
    pthread_mutex_lock(&l->memory);
    memcpy(h->id_key, l->id_key, sizeof h->id_key);
    if (ok) {
        h->approval_count =
            permits_approvals(l->approvals, clock_unix_ms(), &h->arena, &h->approvals);
    }
    pthread_mutex_unlock(&l->memory);
    s->was_opened = ok;
    hand_back(h, ok);
    return ok;
}

static void refuse_turn(struct turn *turn, const struct failure *failure)
{
    struct hearing *h = CONTAINER_OF(turn, struct sitting, turn)->hearing;
    h->failure = *failure;
    hand_back(h, false);
}

void ledger_open(struct ledger *l, struct hearing *h)
{
    struct sitting *s = mem_alloc(sizeof *s);
    *s = (struct sitting){{.take = take_turn, .refuse = refuse_turn}, .hearing = h};
    h->ledger_state = s;
    h->live = h->recorded = (struct view){0};
    h->approval_count = 0;
    clerk_queue(l, &s->turn);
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

struct reservation {
    struct book_edit edit;
    struct hearing *hearing;
    json_t *approvals; /* those that are not in force at the moment; or NULL */
};

/* This commit also makes a topic's record durable before the topic is deleted. */
static bool reserve(struct ledger *l, struct book_edit *edit, struct failure *failure)
{
    struct reservation *r = CONTAINER_OF(edit, struct reservation, edit);
    struct hearing *h = r->hearing;
    if (!guard_lock_check(l, failure)) {
        return false;
    }
    json_decref(r->approvals);
    r->approvals = h->use_count > 0 ? json_deep_copy(l->approvals) : NULL;
    for (size_t i = 0; i < h->use_count; i++) {
        if (!permits_spend(r->approvals, h->uses[i], failure)) {
            return false;
        }
    }
    /* If holdfast dies before the close, these lines are all that tells of the change. */
    for (size_t i = 0; i < h->use_count; i++) {
        struct audit_note note = note_of_use(h, "approval-spent", r->approvals, h->uses[i]);
        note.is_provisional = true;
        audit_add(l->audit, note, clock_unix_ms());
    }
    if (r->approvals != NULL) {
        book_swap_approvals(l, &r->approvals);
    }
    guard_lock_set_forwarding(l, true);
    h->forward_by_ms = clock_monotonic_ms() + HEARING_FORWARD_MS;
    return true;
}

static void unreserve(struct ledger *l, struct book_edit *edit)
{
    struct reservation *r = CONTAINER_OF(edit, struct reservation, edit);
    if (r->approvals != NULL) {
        book_swap_approvals(l, &r->approvals);
    }
    guard_lock_set_forwarding(l, false);
}

static void on_reserve(struct task *task)
{
    struct sitting *s = sitting_of(task);
    struct ledger *l = s->turn.ledger;
    struct hearing *h = s->hearing;
    if (!clerk_is_held_by(l->clerk, &s->turn)) {
        hand_back(h, failure_set(&h->failure, "the change lost the guard's lock: try again"));
        return;
    }
    struct reservation r = {{reserve, unreserve}, .hearing = h};
    bool ok = book_begin(l, &h->failure) && book_commit(l, &r.edit, &h->failure);
    book_end(l);
    json_decref(r.approvals);
    clerk_extend(l->clerk); /* the broker's minute starts now, however long the judging took */
    hand_back(h, ok);
}

void ledger_reserve(struct ledger *l, struct hearing *h)
{
    struct sitting *s = h->ledger_state;
    if (!ledger_post(l, clerk_mailbox(l->clerk), &s->turn.task, on_reserve)) {
        hand_back(h, ledger_not_running(&h->failure));
    }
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

static void return_approvals(struct ledger *l, const struct hearing *h)
{
    for (size_t i = 0; i < h->return_count; i++) {
        pthread_mutex_lock(&l->memory);
        permits_return(l->approvals, h->returns[i]);
        struct audit_note note = note_of_use(h, "approval-returned", l->approvals, h->returns[i]);
        l->permits_are_unsaved = true;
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

static void on_close(struct task *task)
{
    struct sitting *s = sitting_of(task);
    struct ledger *l = s->turn.ledger;
    struct hearing *h = s->hearing;
    audit_rulings(l, h);
    ledger_write_journal(l);

    /* With the store down, memory takes the changes all the same, and they are saved later. */
    bool ok = book_begin(l, &h->failure);
    return_approvals(l, h);
    apply_rulings(l, h);
    if (s->was_opened) {
        clerk_release(l->clerk, &s->turn);
    }
    ok = ok && book_save(l, false, &h->failure);
    book_end(l);
    end_sitting(s, ok);
}

void ledger_close(struct ledger *l, struct hearing *h)
{
    struct sitting *s = h->ledger_state;
    bool has_work = s->was_opened;
    for (size_t i = 0; i < h->ruling_count; i++) {
        has_work = has_work || may_have_changed(&h->rulings[i]);
    }
    /* After a failed open, the clerk may be waiting for the cluster on another's behalf. */
    struct mailbox *mailbox = s->was_opened ? clerk_mailbox(l->clerk) : l->desk.mailbox;
    if (!has_work || !ledger_post(l, mailbox, &s->turn.task, on_close)) {
        audit_rulings(l, h);
        end_sitting(s, !has_work || ledger_not_running(&h->failure));
    }
}
