/* Takes orders in, and carries out the simple ones. */
#include <utlist.h>

#include "base/format.h"
#include "shadow/runner/command_internal.h"

enum {
    WORKERS_SHOWN_MAX = 2000
};

static void show(struct queue_command *order);
static void pause_or_resume(struct queue_command *order);

static const struct {
    void (*begin)(struct queue_command *order);
    const char *name; /* of those that change something */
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
};

void queue_command_end(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    if (s != NULL) {
        DL_DELETE(s->orders, order);
        s->is_held = false;
        summary_publish(s);
        queue_instance_stir(s);
    }
    if (order->command.status == COMMAND_OK && kinds[order->kind].name != NULL) {
        log_info(order->runner->env->log, "changed a queue",
                 log_text("order", kinds[order->kind].name), log_text("group", order->group),
                 log_text("topic", order->topic), log_number("count", (int64_t)order->count),
                 log_text("peer", order->command.peer));
    }
    order->command.done(&order->command);
}

void queue_command_fail(struct queue_command *order, enum command_status outcome,
                        const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    order->command.failure = failure_of(format, arguments);
    va_end(arguments);
    order->command.status = outcome;
    queue_command_end(order);
}

bool queue_command_has_queue(struct queue_command *order)
{
    const struct queue_instance *s = order->queue_instance;
    if (s->queue != NULL) {
        return true;
    }
    if (s->summary.alarms[ALARM_DOWN] != NULL) {
        queue_command_fail(order, COMMAND_UNAVAILABLE, "the queue is down: %s",
                           s->summary.alarms[ALARM_DOWN]);
    } else if (!s->is_stored && s->doors.all == NULL) {
        queue_command_fail(order, COMMAND_NOT_FOUND, "the queue has been deleted");
    }
    return false;
}

static void await_saving(struct queue_command *order)
{
    const struct queue_instance *s = order->queue_instance;
    if (queue_command_has_queue(order) && s->saving.landed >= order->commit && save_is_settled(s)) {
        queue_command_end(order);
    }
}

void queue_command_end_when_saved(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    order->commit = s->saving.begun + queue_has_changes(s->queue);
    order->resume = await_saving;
    queue_instance_stir(s);
}

static void job_ended(struct job *job)
{
    struct queue_command_job *ended = (struct queue_command_job *)job;
    ended->order->has_job = false;
    if (job->ok) {
        ended->then(ended);
    } else {
        queue_command_fail(ended->order,
                           job->trouble == RUNNER_UNAVAILABLE ? COMMAND_UNAVAILABLE
                                                              : COMMAND_CONFLICT,
                           "%s", job->failure.cause);
    }
}

void queue_command_run(struct queue_command *order, struct executor *executor,
                       bool (*work)(struct job *job), void (*then)(struct queue_command_job *job))
{
    struct queue_instance *s = order->queue_instance;
    struct queue_command_job *job = job_new(s->runner, s, sizeof *job);
    job->order = order;
    job->then = then;
    order->has_job = true;
    job_run(&job->job, executor, work, job_ended);
}

static void show_worker(void *context, const char *name, const struct queue_consumer *holder)
{
    struct queue_command *order = context;
    if (order->worker_count == WORKERS_SHOWN_MAX) {
        return;
    }
    struct shown_worker *worker = &order->workers[order->worker_count++];
    struct queue_delivery held[QUEUE_COMMAND_SHOWN_RECORDS];
    worker->name = arena_string(&order->arena, slice_of(name));
    worker->held = queue_holdings(holder, held, COUNT_OF(held));
    for (size_t i = 0; i < worker->held && i < COUNT_OF(held); i++) {
        worker->records[i] = (struct shown_record){held[i].record->partition,
                                                   held[i].record->offset, held[i].deliveries};
    }
}

static void show(struct queue_command *order)
{
    struct queue_instance *s = order->queue_instance;
    if (s->queue == NULL && s->jobs > 0 && s->summary.alarms[ALARM_DOWN] == NULL) {
        return;
    }
    summary_publish(s);
    order->summary = s->summary;
    order->summary.group = order->group;
    order->summary.topic = order->topic;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        const char *alarm = s->summary.alarms[i];
        order->summary.alarms[i] =
            alarm != NULL ? arena_string(&order->arena, slice_of(alarm)) : NULL;
    }
    order->partition_count = s->queue != NULL ? (size_t)queue_partition_count(s->queue) : 0;
    order->partitions =
        arena_array(&order->arena, order->partition_count, sizeof *order->partitions);
    for (int32_t i = 0; (size_t)i < order->partition_count; i++) {
        struct queue_position position = queue_position(s->queue, i);
        int64_t end = queue_instance_track(s, i)->end;
        order->partitions[i] =
            (struct shown_partition){position, end > position.cursor ? end : position.cursor,
                                     queue_unfinished_below(s->queue, i, position.cursor)};
    }
    order->workers = arena_array(&order->arena, s->doors.holder_count, sizeof *order->workers);
    handles_visit_holders(s, show_worker, order);
    queue_command_end(order);
}

static void pause_or_resume(struct queue_command *order)
{
    if (queue_command_has_queue(order)) {
        queue_pause(order->queue_instance->queue, order->kind == QUEUE_COMMAND_PAUSE);
        queue_command_end_when_saved(order);
    }
}

void orders_step(struct queue_instance *s)
{
    struct queue_command *order = s->orders;
    if (order == NULL || order->has_job) {
        return;
    }
    if (s->runner->is_stopping) {
        queue_command_fail(order, COMMAND_UNAVAILABLE, "holdfast is stopping");
    } else if (s->tenure.is_away) {
        queue_command_fail(order, COMMAND_UNAVAILABLE,
                           "the queue is going to another instance: try again");
    } else {
        order->resume(order);
    }
}

static void arrive(struct task *task)
{
    struct queue_command *order = CONTAINER_OF(task, struct queue_command, task);
    struct queue_instance *found = NULL;
    size_t count = 0;
    for (struct queue_instance *s = order->runner->queue_instances; s != NULL; s = s->hh.next) {
        if (strcmp(s->group, order->group) == 0 &&
            (order->topic == NULL || strcmp(s->topic, order->topic) == 0)) {
            found = s;
            count++;
        }
    }
    if (count > 1) {
        queue_command_fail(order, COMMAND_CONFLICT, "the group has %zu queues: name the topic too",
                           count);
    } else if (found == NULL && !order->runner->is_discovered) {
        queue_command_fail(order, COMMAND_UNAVAILABLE, "the store has not yet listed its queues");
    } else if (found == NULL) {
        queue_command_fail(order, COMMAND_NOT_FOUND,
                           "there is no such queue; `holdfast queue list` shows them");
    } else {
        order->topic = arena_string(&order->arena, slice_of(found->topic));
        order->queue_instance = found;
        order->resume = kinds[order->kind].begin;
        DL_APPEND(found->orders, order);
        queue_instance_stir(found);
    }
}

void runner_give(struct runner *runner, struct queue_command *order)
{
    order->runner = runner;
    mailbox_post(runner_mailbox(runner), &order->task, arrive);
}
