#include "shadow/ledger/command.h"

#include "base/json.h"
#include "shadow/ledger/command_handlers.h"

static const struct {
    json_t *(*handle)(struct ledger_command *e);
    bool may_want_scan; /* first, when the request says "fresh" */
    bool needs_lock;
    bool reads_memory; /* which should have what other instances did a moment ago */
} kinds[LEDGER_COMMAND_KIND_COUNT] = {
    [LEDGER_COMMAND_TOPICS] = {handle_topics, .may_want_scan = true, .reads_memory = true},
    [LEDGER_COMMAND_DRIFT] = {handle_drift, .may_want_scan = true, .reads_memory = true},
    [LEDGER_COMMAND_EXPORT] = {handle_export, .may_want_scan = true, .reads_memory = true},
    [LEDGER_COMMAND_AUDIT] = {.handle = handle_audit},
    [LEDGER_COMMAND_SUMMARY] = {.handle = handle_summary},
    [LEDGER_COMMAND_PERMITS] = {handle_permits, .reads_memory = true},
    [LEDGER_COMMAND_APPROVE] = {handle_approve, .reads_memory = true},
    [LEDGER_COMMAND_OVERRIDE] = {.handle = handle_override},
    [LEDGER_COMMAND_REVOKE] = {.handle = handle_revoke},
    [LEDGER_COMMAND_ACCEPT] = {handle_accept, .needs_lock = true},
    [LEDGER_COMMAND_IMPORT] = {handle_import, .needs_lock = true},
    [LEDGER_COMMAND_ADOPT] = {handle_adopt, .needs_lock = true},
};

struct pending_command {
    struct ledger_command errand;
    enum ledger_command_kind kind;
    struct lock_waiter turn;
    struct scan_wait scan;
};

json_t *ledger_command_line(const struct command *c, const char *verdict)
{
    const char *name = field_text(c->request, "operator");
    json_t *line = audit_line(verdict);
    field_set_text(line, "operator", name[0] != '\0' ? name : "unknown", AUDIT_NAME_MAX);
    field_set_word(line, "address", c->peer);
    field_set_text(line, "reason", field_text(c->request, "reason"), AUDIT_TEXT_MAX);
    return line;
}

static void end_trip(struct pending_command *t, json_t *answer)
{
    command_finish(t->errand.command, answer);
    free(t);
}

static void refuse_turn(struct lock_waiter *turn, const struct failure *failure)
{
    struct pending_command *t = CONTAINER_OF(turn, struct pending_command, turn);
    end_trip(t, command_refuse(t->errand.command, COMMAND_UNAVAILABLE, "%s", failure->cause));
}

static void run(struct task *task)
{
    struct pending_command *t = CONTAINER_OF(task, struct pending_command, turn.task);
    if (kinds[t->kind].reads_memory && t->errand.ledger->is_shared) {
        persist_follow(t->errand.ledger);
    }
    end_trip(t, kinds[t->kind].handle(&t->errand));
}

static bool take_turn(struct lock_waiter *turn)
{
    CONTAINER_OF(turn, struct pending_command, turn)->errand.lock_token = turn->token;
    run(&turn->task);
    return false;
}

static void go_to_command_thread(struct scan_wait *scan)
{
    struct pending_command *t = CONTAINER_OF(scan, struct pending_command, scan);
    struct ledger *l = t->errand.ledger;
    struct failure failure;
    if (!ledger_post(l, l->command_executor, &t->turn.task, run)) {
        ledger_not_running(&failure);
        refuse_turn(&t->turn, &failure);
    }
}

static void dispatch(struct ledger_command errand, enum ledger_command_kind kind)
{
    struct ledger *l = errand.ledger;
    struct pending_command *t = mem_alloc(sizeof *t);
    *t = (struct pending_command){
        .errand = errand,
        .kind = kind,
        .turn = {.scope.is_cluster = true, .take = take_turn, .refuse = refuse_turn},
        .scan = {.done = go_to_command_thread},
    };
    if (kinds[kind].needs_lock) {
        lock_queue_queue(l, &t->turn);
    } else if ((kinds[kind].may_want_scan && command_flag(t->errand.command, "fresh")) ||
               (kind == LEDGER_COMMAND_APPROVE &&
                field_text(errand.command->request, "id")[0] != '\0')) {
        scanner_await_scan(l->watcher, &t->scan);
    } else {
        go_to_command_thread(&t->scan);
    }
}

void ledger_command_submit(struct ledger *l, enum ledger_command_kind kind, struct command *command)
{
    dispatch((struct ledger_command){.ledger = l, .command = command}, kind);
}

void ledger_command_adopt(struct ledger *l, const struct adopted_view *view,
                          struct command *command)
{
    dispatch((struct ledger_command){l, command, .adopted = view}, LEDGER_COMMAND_ADOPT);
}
