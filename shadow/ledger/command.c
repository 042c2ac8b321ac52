#include "shadow/ledger/command.h"

#include "base/format.h"
#include "shadow/ledger/command_handlers.h"
#include "shadow/ledger/json_fields.h"

static const struct {
    json_t *(*handle)(struct errand *e);
    bool may_want_scan; /* first, when the request says "fresh" */
    bool needs_lock;
    bool reads_memory; /* which should have what other instances did a moment ago */
} kinds[ERRAND_KIND_COUNT] = {
    [ERRAND_TOPICS] = {handle_topics, .may_want_scan = true, .reads_memory = true},
    [ERRAND_DRIFT] = {handle_drift, .may_want_scan = true, .reads_memory = true},
    [ERRAND_EXPORT] = {handle_export, .may_want_scan = true, .reads_memory = true},
    [ERRAND_AUDIT] = {.handle = handle_audit},
    [ERRAND_SUMMARY] = {.handle = handle_summary},
    [ERRAND_PERMITS] = {handle_permits, .reads_memory = true},
    [ERRAND_APPROVE] = {handle_approve, .reads_memory = true},
    [ERRAND_OVERRIDE] = {.handle = handle_override},
    [ERRAND_REVOKE] = {.handle = handle_revoke},
    [ERRAND_ACCEPT] = {handle_accept, .needs_lock = true},
    [ERRAND_IMPORT] = {handle_import, .needs_lock = true},
    [ERRAND_ADOPT] = {handle_adopt, .needs_lock = true},
};

struct trip {
    struct errand errand;
    enum errand_kind kind;
    errand_done *done;
    void *context;
    struct turn turn;
    struct scan_wait scan;
};

json_t *errand_fail(struct errand *e, enum errand_trouble trouble)
{
    e->trouble = trouble;
    return NULL;
}

json_t *errand_refuse(struct errand *e, enum errand_trouble trouble, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    e->failure = failure_of(format, arguments);
    va_end(arguments);
    return errand_fail(e, trouble);
}

bool errand_flag(const struct errand *e, const char *key)
{
    return field_flag(e->request, key) || strcmp(field_text(e->request, key), "true") == 0;
}

bool errand_number(struct errand *e, const char *key, int64_t most, int64_t *number)
{
    const char *text = field_text(e->request, key);
    return text[0] == '\0' ||
           (slice_to_int64(slice_of(text), number) && *number >= 0 && *number <= most) ||
           failure_set(&e->failure, "%s must be a number from 0 to %lld", key, (long long)most);
}

json_t *errand_line(const struct errand *e, const char *verdict)
{
    const char *name = field_text(e->request, "operator");
    json_t *line = audit_line(verdict);
    field_set_text(line, "operator", name[0] != '\0' ? name : "unknown", AUDIT_NAME_MAX);
    field_set_word(line, "address", e->address);
    field_set_text(line, "reason", field_text(e->request, "reason"), AUDIT_TEXT_MAX);
    return line;
}

static void end_trip(struct trip *t, json_t *answer)
{
    json_decref(t->errand.request);
    t->done(t->context, answer, t->errand.trouble, t->errand.failure.cause);
    free(t);
}

static void refuse_turn(struct turn *turn, const struct failure *failure)
{
    struct trip *t = CONTAINER_OF(turn, struct trip, turn);
    end_trip(t, errand_refuse(&t->errand, ERRAND_UNAVAILABLE, "%s", failure->cause));
}

static void run(struct task *task)
{
    struct trip *t = CONTAINER_OF(task, struct trip, turn.task);
    if (kinds[t->kind].reads_memory && t->errand.ledger->is_shared) {
        book_follow(t->errand.ledger);
    }
    end_trip(t, kinds[t->kind].handle(&t->errand));
}

static bool take_turn(struct turn *turn)
{
    CONTAINER_OF(turn, struct trip, turn)->errand.lock_token = turn->token;
    run(&turn->task);
    return false;
}

static void go_to_desk(struct scan_wait *scan)
{
    struct trip *t = CONTAINER_OF(scan, struct trip, scan);
    struct ledger *l = t->errand.ledger;
    struct failure failure;
    if (!ledger_post(l, l->desk.mailbox, &t->turn.task, run)) {
        ledger_not_running(&failure);
        refuse_turn(&t->turn, &failure);
    }
}

static void dispatch(struct errand errand, enum errand_kind kind, errand_done *done, void *context)
{
    struct ledger *l = errand.ledger;
    struct trip *t = mem_alloc(sizeof *t);
    *t = (struct trip){
        .errand = errand,
        .kind = kind,
        .done = done,
        .context = context,
        .turn = {.scope.is_cluster = true, .take = take_turn, .refuse = refuse_turn},
        .scan = {.done = go_to_desk},
    };
    if (kinds[kind].needs_lock) {
        clerk_queue(l, &t->turn);
    } else if ((kinds[kind].may_want_scan && errand_flag(&t->errand, "fresh")) ||
               (kind == ERRAND_APPROVE && field_text(errand.request, "id")[0] != '\0')) {
        watcher_await_scan(l->watcher, &t->scan);
    } else {
        go_to_desk(&t->scan);
    }
}

void errand_send(struct ledger *l, enum errand_kind kind, json_t *request, const char *address,
                 errand_done *done, void *context)
{
    dispatch((struct errand){l, request, .address = address}, kind, done, context);
}

void errand_adopt(struct ledger *l, const struct adopted_view *view, json_t *request,
                  const char *address, errand_done *done, void *context)
{
    dispatch((struct errand){l, request, address, .adopted = view}, ERRAND_ADOPT, done, context);
}
