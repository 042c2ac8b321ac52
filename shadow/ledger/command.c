#include "shadow/ledger/command.h"

#include "base/json.h"
#include "shadow/ledger/command_handlers.h"

static const struct {
    json_t *(*handle)(struct ledger *l, struct command *cmd);
    json_t *(*handle_locked)(struct ledger *l, struct command *cmd, int64_t lock_token);
    bool may_want_scan; /* first, when the request says "fresh" */
    bool reads_memory;  /* which should have what other instances did a moment ago */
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
    [LEDGER_COMMAND_ACCEPT] = {.handle_locked = handle_accept},
    [LEDGER_COMMAND_IMPORT] = {.handle_locked = handle_import},
};

struct pending_command {
    struct ledger_wait wait;
    struct command *command;
    enum ledger_command_kind kind;
};

json_t *ledger_command_line(const struct command *c, const char *verdict)
{
    const char *name = c->operator_name != NULL ? c->operator_name : "";
    json_t *line = audit_line(verdict);
    field_set_text(line, "operator", name[0] != '\0' ? name : "unknown", AUDIT_NAME_MAX);
    field_set_text(line, "claimed", field_text(c->request, "operator"), AUDIT_NAME_MAX);
    field_set_word(line, "address", c->peer);
    field_set_text(line, "reason", field_text(c->request, "reason"), AUDIT_TEXT_MAX);
    return line;
}

static void run(struct ledger_wait *wait)
{
    struct pending_command *p = CONTAINER_OF(wait, struct pending_command, wait);
    struct ledger *l = wait->ledger;
    if (!wait->ok) {
        command_finish(p->command,
                       command_refuse(p->command, COMMAND_UNAVAILABLE, "%s", wait->failure.cause));
    } else if (kinds[p->kind].handle_locked != NULL) {
        command_finish(p->command, kinds[p->kind].handle_locked(l, p->command, wait->token));
        lock_thread_release(l, wait->token);
    } else {
        if (kinds[p->kind].reads_memory) {
            ledger_follow_store(l);
        }
        command_finish(p->command, kinds[p->kind].handle(l, p->command));
    }
    free(p);
}

struct pending_line {
    struct ledger_wait wait;
    struct command *command;
    void (*then)(struct command *command);
};

static void save_line(struct ledger_wait *wait)
{
    struct pending_line *p = CONTAINER_OF(wait, struct pending_line, wait);
    if (wait->ok) {
        (void)persist_catch_up(wait->ledger);
    }
    p->then(p->command);
    free(p);
}

void ledger_command_audit(struct ledger *l, json_t *line, struct command *command,
                          void (*then)(struct command *command))
{
    struct pending_line *p = mem_alloc(sizeof *p);
    *p = (struct pending_line){.command = command, .then = then};
    ledger_audit_line(l, line);
    ledger_await(l, &l->commands, &p->wait, save_line);
}

static void on_scanned(struct ledger_wait *wait)
{
    ledger_await(wait->ledger, &wait->ledger->commands, wait, run);
}

void ledger_command_submit(struct ledger *l, enum ledger_command_kind kind, struct command *command)
{
    struct pending_command *p = mem_alloc(sizeof *p);
    *p = (struct pending_command){{.scope.is_cluster = true}, command, kind};
    if (kinds[kind].handle_locked != NULL) {
        ledger_await(l, &l->lock_waits, &p->wait, run);
    } else if ((kinds[kind].may_want_scan && command_flag(command, "fresh")) ||
               (kind == LEDGER_COMMAND_APPROVE && field_text(command->request, "id")[0] != '\0')) {
        ledger_await(l, &l->scan_waits, &p->wait, on_scanned);
    } else {
        ledger_await(l, &l->commands, &p->wait, run);
    }
}
