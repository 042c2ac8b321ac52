#include "proxy/gate/commands.h"

#include "base/json.h"
#include "proxy/gate/gate_command.h"

enum {
    WAITING_MAX = 16
};

struct gate_commands {
    struct gate_command blank; /* what every command starts with */
    struct metric *refused;
    bool is_running;
    atomic_int waiting;
};

struct queued_gate_command {
    struct task task;
    struct gate_commands *gate_commands;
    struct command *command;
    enum gate_command_kind kind;
};

void gate_command_record(struct gate_command *cmd, const char *verdict, const char *group,
                         char *text)
{
    json_t *line = ledger_command_line(cmd->command, verdict);
    if (group != NULL) {
        field_set_resource(line, (struct resource){RESOURCE_GROUP, group});
    }
    field_set_text(line, "text", text, AUDIT_TEXT_MAX);
    log_info(cmd->env->log, "an operator worked the recovery gate", log_text("event", verdict),
             log_text("group", group), log_text("text", text),
             log_text("reason", json_string_value(json_object_get(line, "reason"))));
    ledger_audit_line(cmd->ledger, line);
    free(text);
}

json_t *gate_command_confirm_hold(struct gate_command *cmd)
{
    gate_command_record(cmd, "gate-held", NULL, mem_string("held all applications"));
    if (!gate_save(cmd->gate, &cmd->command->failure)) {
        failure_wrap(&cmd->command->failure, "the gate is held, but a restart would forget that");
        return command_fail(cmd->command, COMMAND_UNAVAILABLE);
    }
    if (!gate_share(cmd->gate, &cmd->command->failure)) {
        failure_wrap(&cmd->command->failure,
                     "the gate is held here, but the other instances have not been told");
        return command_fail(cmd->command, COMMAND_UNAVAILABLE);
    }
    return json_pack("{s:s}", "stage", gate_stage_name(GATE_HELD));
}

static const struct {
    json_t *(*handle)(struct gate_command *cmd);
    bool replaces_state;
    const char *target; /* the member that may name another cluster */
} kinds[] = {
    [GATE_COMMAND_CHECK] = {gate_command_check, false, "against"},
    [GATE_COMMAND_HOLD] = {gate_command_confirm_hold, false, NULL},
    [GATE_COMMAND_OPEN] = {gate_command_open, true, NULL},
    [GATE_COMMAND_DECIDE] = {gate_command_decide, true, NULL},
    [GATE_COMMAND_ADOPT] = {gate_command_adopt, true, NULL},
    [GATE_COMMAND_RESTORE] = {gate_command_restore, false, NULL},
    [GATE_COMMAND_FAILOVER] = {gate_command_failover, true, "to"},
};

static void carry_out(struct task *task)
{
    struct queued_gate_command *queued = CONTAINER_OF(task, struct queued_gate_command, task);
    struct gate_commands *commands = queued->gate_commands;
    struct gate_command cmd = commands->blank;
    cmd.command = queued->command;
    cmd.settings = settings_acquire(cmd.env->settings);
    cmd.state = gate_copy_state(cmd.gate);
    struct address other;
    const json_t *request = cmd.command->request;
    const char *target = kinds[queued->kind].target;
    bool has_other = target != NULL && json_object_get(request, target) != NULL;
    json_t *response = NULL;
    if (json_object_get(request, "against") != NULL && queued->kind != GATE_COMMAND_CHECK) {
        command_refuse(cmd.command, COMMAND_INVALID,
                       "only a check can be made against another cluster");
    } else if (has_other &&
               !address_parse(&other, field_text(request, target), false, &cmd.command->failure)) {
        command_fail(cmd.command, COMMAND_INVALID);
    } else {
        target_cluster_init(&cmd.target, cmd.env, cmd.client, has_other ? &other : NULL,
                            executor_stop_fd(cmd.executor));
        response = kinds[queued->kind].handle(&cmd);
        target_cluster_fini(&cmd.target);
    }
    struct failure failure;
    if (response != NULL && kinds[queued->kind].replaces_state && !gate_share(cmd.gate, &failure)) {
        failure_wrap(&failure, "the other instances have not been told yet");
        field_set_text(response, "warning", failure.cause, AUDIT_TEXT_MAX);
    }
    cluster_check_fini(&cmd.check);
    gate_state_release(cmd.state);
    settings_release(cmd.settings);
    command_finish(queued->command, response);
    commands->waiting--;
    free(queued);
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

void gate_commands_submit(struct gate_commands *commands, enum gate_command_kind kind,
                          struct command *command)
{
    if (!commands->is_running) {
        command->failure = ledger_not_running;
        command_finish(command, command_fail(command, COMMAND_UNAVAILABLE));
    } else if (kind == GATE_COMMAND_HOLD && !hold_now(commands->blank.gate, command)) {
        command_finish(command, command_fail(command, COMMAND_CONFLICT));
    } else if (kind != GATE_COMMAND_HOLD && commands->waiting >= WAITING_MAX) {
        metric_add(commands->refused, 1);
        command_finish(command,
                       command_refuse(command, COMMAND_UNAVAILABLE,
                                      "%d commands are waiting for the gate already", WAITING_MAX));
    } else {
        struct queued_gate_command *queued = mem_alloc(sizeof *queued);
        *queued = (struct queued_gate_command){
            .gate_commands = commands, .command = command, .kind = kind};
        commands->waiting++;
        executor_submit(commands->blank.executor, &queued->task, carry_out);
    }
}

struct gate_commands *gate_commands_new(const struct context *env, const struct client *client,
                                        struct gate *gate, struct ledger *ledger,
                                        struct fleet *fleet)
{
    struct gate_commands *commands = mem_alloc(sizeof *commands);
    commands->blank = (struct gate_command){
        env,    client, gate,
        ledger, fleet,  .executor = executor_new((struct executor_config){.name = "gate-command"})};
    commands->refused = metrics_limit(env->metrics, "gate.commands");
    return commands;
}

void gate_commands_start(struct gate_commands *commands)
{
    executor_start(commands->blank.executor);
    commands->is_running = true;
}

void gate_commands_stop(struct gate_commands *commands)
{
    commands->is_running = false;
    executor_stop(commands->blank.executor);
}

void gate_commands_free(struct gate_commands *commands)
{
    executor_free(commands->blank.executor);
    free(commands);
}
