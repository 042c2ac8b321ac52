#include "shadow/ledger/command.h"

#include "base/json.h"
#include "shadow/ledger/command_handlers.h"

static const struct {
    json_t *(*handle)(struct ledger_command *cmd);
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
    struct ledger_command cmd;
    enum ledger_command_kind kind;
    struct lock_waiter waiter;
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

static void finish(struct pending_command *p, json_t *response)
{
    command_finish(p->cmd.command, response);
    free(p);
}

static void on_lock_refused(struct lock_waiter *waiter, const struct failure *failure)
{
    struct pending_command *p = CONTAINER_OF(waiter, struct pending_command, waiter);
    finish(p, command_refuse(p->cmd.command, COMMAND_UNAVAILABLE, "%s", failure->cause));
}

static void run(struct task *task)
{
    struct pending_command *p = CONTAINER_OF(task, struct pending_command, waiter.task);
    if (kinds[p->kind].reads_memory && p->cmd.ledger->is_shared) {
        persist_follow(p->cmd.ledger);
    }
    finish(p, kinds[p->kind].handle(&p->cmd));
}

static bool on_lock_granted(struct lock_waiter *waiter)
{
    CONTAINER_OF(waiter, struct pending_command, waiter)->cmd.lock_token = waiter->token;
    run(&waiter->task);
    return false;
}

static void submit_to_executor(struct scan_wait *scan)
{
    struct pending_command *p = CONTAINER_OF(scan, struct pending_command, scan);
    struct ledger *l = p->cmd.ledger;
    struct failure failure;
    if (!ledger_post(l, l->command_executor, &p->waiter.task, run)) {
        ledger_not_running(&failure);
        on_lock_refused(&p->waiter, &failure);
    }
}

static void dispatch(struct ledger_command cmd, enum ledger_command_kind kind)
{
    struct ledger *l = cmd.ledger;
    struct pending_command *p = mem_alloc(sizeof *p);
    *p = (struct pending_command){
        .cmd = cmd,
        .kind = kind,
        .waiter = {.scope.is_cluster = true, .take = on_lock_granted, .refuse = on_lock_refused},
        .scan = {.done = submit_to_executor},
    };
    if (kinds[kind].needs_lock) {
        lock_queue_add(l, &p->waiter);
    } else if ((kinds[kind].may_want_scan && command_flag(p->cmd.command, "fresh")) ||
               (kind == LEDGER_COMMAND_APPROVE &&
                field_text(cmd.command->request, "id")[0] != '\0')) {
        scanner_await_scan(l->scanner, &p->scan);
    } else {
        submit_to_executor(&p->scan);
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
