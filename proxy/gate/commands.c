#include "proxy/gate/commands.h"

#include "base/executor.h"
#include "base/json.h"
#include "proxy/gate/gate_command.h"
#include "shadow/audit/resource_json.h"

enum {
    WAITING_MAX = 16
};

typedef json_t *gate_command_fn(struct gate_command *d);

struct gate_commands {
    const struct context *env;
    const struct client *client;
    struct gate *gate;
    struct ledger *ledger;
    struct fleet *fleet;
    struct metric *refused;
    struct executor *executor;
    bool is_running;
    atomic_int waiting;
};

struct queued_gate_command {
    struct task task;
    struct gate_commands *gate_commands;
    struct command *command;
    gate_command_fn *handle;
};

const struct cluster_check *gate_command_inspect(struct gate_command *d)
{
    if (!d->was_inspected) {
        cluster_check_run(&d->inspection, d->gate, &d->site, d->settings);
        d->was_inspected = true;
    }
    return &d->inspection;
}

void gate_command_record(struct gate_command *d, const char *verdict, const char *group, char *text)
{
    json_t *line = ledger_command_line(d->command, verdict);
    if (group != NULL) {
        field_set_resource(line, (struct resource){RESOURCE_GROUP, group});
    }
    field_set_text(line, "text", text, AUDIT_TEXT_MAX);
    log_info(d->env->log, "an operator worked the recovery gate", log_text("event", verdict),
             log_text("group", group), log_text("text", text),
             log_text("reason", json_string_value(json_object_get(line, "reason"))));
    ledger_audit_line(d->ledger, line);
    free(text);
}

static json_t *confirm_hold(struct gate_command *d)
{
    gate_command_record(d, "gate-held", NULL, mem_string("held all applications"));
    if (!gate_save(d->gate, &d->command->failure)) {
        failure_wrap(&d->command->failure, "the gate is held, but a restart would forget that");
        return command_fail(d->command, COMMAND_UNAVAILABLE);
    }
    if (!gate_share(d->gate, &d->command->failure)) {
        failure_wrap(&d->command->failure,
                     "the gate is held here, but the other instances have not been told");
        return command_fail(d->command, COMMAND_UNAVAILABLE);
    }
    return json_pack("{s:s}", "stage", gate_stage_name(GATE_HELD));
}

static void warn_if_unshared(struct gate *gate, gate_command_fn *handle, json_t *answer)
{
    struct failure failure;
    if (answer != NULL &&
        (handle == gate_command_open || handle == gate_command_decide ||
         handle == gate_command_adopt) &&
        !gate_share(gate, &failure)) {
        failure_wrap(&failure, "the other instances have not been told yet");
        field_set_text(answer, "warning", failure.cause, AUDIT_TEXT_MAX);
    }
}

static void carry_out(struct task *task)
{
    struct queued_gate_command *order = CONTAINER_OF(task, struct queued_gate_command, task);
    struct gate_commands *o = order->gate_commands;
    struct gate_command d = {
        .env = o->env,
        .settings = settings_acquire(o->env->settings),
        .gate = o->gate,
        .fleet = o->fleet,
        .executor = o->executor,
        .ledger = o->ledger,
        .command = order->command,
        .state = gate_copy_state(o->gate),
    };
    struct address other;
    const json_t *against = json_object_get(d.command->request, "against");
    json_t *answer = NULL;
    if (against != NULL && order->handle != gate_command_check) {
        command_refuse(d.command, COMMAND_INVALID,
                       "only a check can be made against another cluster");
    } else if (against != NULL && !address_parse(&other, field_text(d.command->request, "against"),
                                                 false, &d.command->failure)) {
        command_fail(d.command, COMMAND_INVALID);
    } else {
        target_cluster_init(&d.site, o->env, o->client, against != NULL ? &other : NULL,
                            executor_stop_fd(o->executor));
        answer = order->handle(&d);
        target_cluster_fini(&d.site);
        warn_if_unshared(o->gate, order->handle, answer);
    }
    cluster_check_fini(&d.inspection);
    gate_state_release(d.state);
    settings_release(d.settings);
    command_finish(order->command, answer);
    o->waiting--;
    free(order);
}

/* Returns false if the gate cannot be held, with the cause in the command. */
static bool hold_now(struct gate *gate, struct command *command)
{
    const char *reason = field_text(command->request, "reason");
    char *cause = mem_format("an operator closed it%s%s", reason[0] != '\0' ? ": " : "", reason);
    bool is_held = gate_hold(gate, cause, &command->failure);
    free(cause);
    return is_held;
}

void gate_commands_submit(struct gate_commands *o, enum gate_command_kind kind,
                          struct command *command)
{
    static gate_command_fn *const handlers[] = {
        [GATE_COMMAND_CHECK] = gate_command_check, [GATE_COMMAND_HOLD] = confirm_hold,
        [GATE_COMMAND_OPEN] = gate_command_open,   [GATE_COMMAND_DECIDE] = gate_command_decide,
        [GATE_COMMAND_ADOPT] = gate_command_adopt, [GATE_COMMAND_RESTORE] = gate_command_restore,
    };
    if (!o->is_running) {
        ledger_not_running(&command->failure);
        command_finish(command, command_fail(command, COMMAND_UNAVAILABLE));
    } else if (kind == GATE_COMMAND_HOLD && !hold_now(o->gate, command)) {
        command_finish(command, command_fail(command, COMMAND_CONFLICT));
    } else if (kind != GATE_COMMAND_HOLD && o->waiting >= WAITING_MAX) {
        metric_add(o->refused, 1);
        command_finish(command,
                       command_refuse(command, COMMAND_UNAVAILABLE,
                                      "%d commands are waiting for the gate already", WAITING_MAX));
    } else {
        struct queued_gate_command *order = mem_alloc(sizeof *order);
        *order = (struct queued_gate_command){
            .gate_commands = o, .command = command, .handle = handlers[kind]};
        o->waiting++;
        executor_submit(o->executor, &order->task, carry_out);
    }
}

struct gate_commands *gate_commands_new(const struct context *env, const struct client *client,
                                        struct gate *gate, struct ledger *ledger,
                                        struct fleet *fleet)
{
    struct gate_commands *o = mem_alloc(sizeof *o);
    *o = (struct gate_commands){.env = env,
                                .client = client,
                                .gate = gate,
                                .ledger = ledger,
                                .fleet = fleet,
                                .refused = metrics_limit(env->metrics, "gate.commands"),
                                .executor =
                                    executor_new((struct executor_config){.name = "gate-command"})};
    return o;
}

void gate_commands_start(struct gate_commands *o)
{
    executor_start(o->executor);
    o->is_running = true;
}

void gate_commands_stop(struct gate_commands *o)
{
    o->is_running = false;
    executor_stop(o->executor);
}

void gate_commands_free(struct gate_commands *o)
{
    executor_free(o->executor);
    free(o);
}
