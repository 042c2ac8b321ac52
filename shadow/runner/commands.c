/* Routes each operator command to its queue, and runs show, pause and resume. */
#include <utlist.h>

#include "base/format.h"
#include "shadow/runner/log_scan.h"

enum {
    WORKERS_SHOWN_MAX = 2000
};

static void show(struct queue_command *cmd);
static void pause_or_resume(struct queue_command *cmd);

static const struct {
    void (*begin)(struct queue_command *cmd);
    const char *name; /* for the log; NULL for a command that changes nothing */
} kinds[] = {
    [QUEUE_COMMAND_SHOW] = {show, NULL},
    [QUEUE_COMMAND_LIST_LETTERS] = {queue_command_list_letters, NULL},
    [QUEUE_COMMAND_PAUSE] = {pause_or_resume, "pause"},
    [QUEUE_COMMAND_RESUME] = {pause_or_resume, "resume"},
    [QUEUE_COMMAND_REPLAY] = {queue_command_replay, "replay"},
    [QUEUE_COMMAND_SEEK] = {queue_command_seek, "seek"},
    [QUEUE_COMMAND_REDRIVE] = {queue_command_redrive, "redrive"},
    [QUEUE_COMMAND_EJECT] = {queue_command_remove, "eject"},
    [QUEUE_COMMAND_DELETE] = {queue_command_remove, "delete"},
    [QUEUE_COMMAND_FIND] = {queue_command_find, NULL},
    [QUEUE_COMMAND_DISCARD] = {queue_command_discard, "discard"},
    [QUEUE_COMMAND_PURGE] = {queue_command_seek, "purge"},
};

void queue_command_end(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    log_scan_end(cmd);
    if (s != NULL) {
        DL_DELETE(s->commands, cmd);
        s->is_being_removed = false;
        summary_publish(s);
        queue_instance_schedule(s);
    }
    if (cmd->command.status == COMMAND_OK && kinds[cmd->kind].name != NULL) {
        log_info(cmd->runner->env->log, "changed a queue", log_text("order", kinds[cmd->kind].name),
                 log_text("group", cmd->group), log_text("topic", cmd->topic),
                 log_number("count", (int64_t)cmd->count), log_text("peer", cmd->command.peer));
    }
    cmd->command.done(&cmd->command);
}

void queue_command_fail(struct queue_command *cmd, enum command_status status, const char *format,
                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    cmd->command.failure = failure_of(format, arguments);
    va_end(arguments);
    cmd->command.status = status;
    queue_command_end(cmd);
}

bool queue_command_has_queue(struct queue_command *cmd)
{
    const struct queue_instance *s = cmd->instance;
    if (s->queue != NULL) {
        return true;
    }
    if (s->summary.alarms[ALARM_DOWN] != NULL) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "the queue is down: %s",
                           s->summary.alarms[ALARM_DOWN]);
    } else if (!s->is_stored && s->handles.all == NULL) {
        queue_command_fail(cmd, COMMAND_NOT_FOUND, "the queue has been deleted");
    }
    return false;
}

static void await_saving(struct queue_command *cmd)
{
    const struct queue_instance *s = cmd->instance;
    if (queue_command_has_queue(cmd) && s->commit.durable >= cmd->commit && commit_is_mirrored(s)) {
        queue_command_end(cmd);
    }
}

void queue_command_end_when_saved(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    cmd->commit = s->commit.begun + commit_has_changes(s);
    cmd->resume = await_saving;
    queue_instance_schedule(s);
}

void queue_command_fail_job(struct queue_command *cmd, const struct job *job)
{
    bool may_pass = job->error_kind == RUNNER_UNAVAILABLE;
    queue_command_fail(cmd, may_pass ? COMMAND_UNAVAILABLE : COMMAND_CONFLICT, "%s",
                       job->failure.cause);
}

static void job_ended(struct job *job)
{
    struct queue_command_job *ended = (struct queue_command_job *)job;
    ended->cmd->has_job = false;
    if (job->ok) {
        ended->then(ended);
    } else {
        queue_command_fail_job(ended->cmd, job);
    }
}

void queue_command_run(struct queue_command *cmd, struct executor *executor,
                       bool (*work)(struct job *job), void (*then)(struct queue_command_job *job))
{
    struct queue_instance *s = cmd->instance;
    struct queue_command_job *job = job_new(s->runner, s, sizeof *job);
    job->cmd = cmd;
    job->then = then;
    cmd->has_job = true;
    job_run(&job->job, executor, work, job_ended);
}

static void show_worker(void *context, const char *name, const struct queue_consumer *consumer)
{
    struct queue_command *cmd = context;
    if (cmd->worker_count == WORKERS_SHOWN_MAX) {
        return;
    }
    struct shown_worker *worker = &cmd->workers[cmd->worker_count++];
    struct queue_delivery held[QUEUE_COMMAND_SHOWN_RECORDS];
    worker->name = arena_string(&cmd->arena, slice_of(name));
    worker->held = queue_inflight(consumer, held, COUNT_OF(held));
    const struct queue_delivery *delivery = held;
    uint32_t index = 0;
    for (size_t i = 0; i < worker->held && i < COUNT_OF(held); i++) {
        const struct record *run = delivery->record;
        worker->records[i] =
            (struct shown_record){run->partition, run->offset + index, delivery->deliveries};
        index = index < run->following ? index + 1 : 0;
        delivery += index == 0;
    }
}

void commands_show_partitions(struct queue_instance *s, struct shown_partition *partitions)
{
    for (int32_t i = 0; i < queue_partition_count(s->queue); i++) {
        struct queue_position position = queue_position(s->queue, i);
        int64_t end = queue_instance_partition(s, i)->high_watermark;
        partitions[i] = (struct shown_partition){
            position, end > position.fetch_offset ? end : position.fetch_offset,
            queue_unfinished_below(s->queue, i, position.fetch_offset)};
    }
}

static void show(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    bool is_loading = s->queue == NULL && !s->idle.is_unloaded && (s->jobs > 0 || s->is_stored);
    if (is_loading && s->summary.alarms[ALARM_DOWN] == NULL) {
        return;
    }
    summary_publish(s);
    cmd->summary = s->summary;
    cmd->summary.group = cmd->group;
    cmd->summary.topic = cmd->topic;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        const char *alarm = s->summary.alarms[i];
        cmd->summary.alarms[i] = alarm != NULL ? arena_string(&cmd->arena, slice_of(alarm)) : NULL;
    }
    size_t count = s->idle.is_unloaded ? s->idle.partition_count : 0;
    cmd->partition_count = s->queue != NULL ? (size_t)queue_partition_count(s->queue) : count;
    cmd->partitions = arena_array(&cmd->arena, cmd->partition_count, sizeof *cmd->partitions);
    if (s->queue != NULL) {
        commands_show_partitions(s, cmd->partitions);
    } else if (count > 0) {
        memcpy(cmd->partitions, s->idle.partitions, count * sizeof *cmd->partitions);
    }
    cmd->workers = arena_array(&cmd->arena, s->handles.consumer_count, sizeof *cmd->workers);
    handles_visit_consumers(s, show_worker, cmd);
    queue_command_end(cmd);
}

static void pause_or_resume(struct queue_command *cmd)
{
    if (queue_command_has_queue(cmd)) {
        queue_pause(cmd->instance->queue, cmd->kind == QUEUE_COMMAND_PAUSE);
        queue_command_end_when_saved(cmd);
    }
}

static bool waits_for_restart_check(const struct queue_command *cmd)
{
    const struct queue_instance *s = cmd->instance;
    bool reads_log = cmd->kind == QUEUE_COMMAND_REDRIVE || cmd->kind == QUEUE_COMMAND_DISCARD ||
                     cmd->kind == QUEUE_COMMAND_FIND || cmd->kind == QUEUE_COMMAND_LIST_LETTERS;
    return s->restart_check.is_late && s->queue != NULL && cmd->kind != QUEUE_COMMAND_SHOW &&
           (reads_log || !commit_is_mirrored(s));
}

void commands_step(struct queue_instance *s)
{
    struct queue_command *cmd = s->commands;
    if (cmd == NULL || cmd->has_job) {
        return;
    }
    if (s->runner->is_stopping) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "holdfast is stopping");
    } else if (s->ownership.is_elsewhere) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE,
                           "the queue is going to another instance: try again");
    } else if (waits_for_restart_check(cmd)) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, RESTART_CHECK_CAUSE);
    } else {
        cmd->resume(cmd);
    }
}

static void enqueue_command(struct task *task)
{
    struct queue_command *cmd = CONTAINER_OF(task, struct queue_command, task);
    struct queue_instance *found = NULL;
    size_t count = 0;
    struct queue_instance *first = queue_instance_find_group(cmd->runner, slice_of(cmd->group));
    for (struct queue_instance *s = first; s != NULL; s = s->sibling != first ? s->sibling : NULL) {
        if (cmd->topic == NULL || strcmp(s->topic, cmd->topic) == 0) {
            found = s;
            count++;
        }
    }
    if (count > 1) {
        queue_command_fail(cmd, COMMAND_CONFLICT, "the group has %zu queues: name the topic too",
                           count);
    } else if (found == NULL && !cmd->runner->is_discovered) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "the store has not yet listed its queues");
    } else if (found == NULL) {
        queue_command_fail(cmd, COMMAND_NOT_FOUND,
                           "there is no such queue; `holdfast queue list` shows them");
    } else {
        cmd->topic = arena_string(&cmd->arena, slice_of(found->topic));
        cmd->instance = found;
        cmd->resume = kinds[cmd->kind].begin;
        DL_APPEND(found->commands, cmd);
        queue_instance_schedule(found);
    }
}

void runner_submit_command(struct runner *runner, struct queue_command *cmd)
{
    cmd->runner = runner;
    mailbox_post(runner_mailbox(runner), &cmd->task, enqueue_command);
}
