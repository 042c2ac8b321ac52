/* Takes orders in, and carries out the simple ones. */
#include <utlist.h>

#include "base/format.h"
#include "shadow/runner/command_internal.h"

enum {
    WORKERS_SHOWN_MAX = 2000
};

static void show(struct runner_order *order);
static void pause_or_resume(struct runner_order *order);

static const struct {
    void (*begin)(struct runner_order *order);
    const char *name; /* of those that change something */
} kinds[] = {
    [ORDER_SHOW] = {show, NULL},
    [ORDER_LIST_LETTERS] = {order_list_letters, NULL},
    [ORDER_PAUSE] = {pause_or_resume, "pause"},
    [ORDER_RESUME] = {pause_or_resume, "resume"},
    [ORDER_REPLAY] = {order_replay, "replay"},
    [ORDER_SEEK] = {order_seek, "seek"},
    [ORDER_REDRIVE] = {order_redrive, "redrive"},
    [ORDER_EJECT] = {order_remove, "eject"},
    [ORDER_DELETE] = {order_remove, "delete"},
};

void order_end(struct runner_order *order)
{
    struct station *s = order->station;
    if (s != NULL) {
        DL_DELETE(s->orders, order);
        s->is_held = false;
        summary_publish(s);
        station_stir(s);
    }
    if (order->outcome == ORDER_DONE && kinds[order->kind].name != NULL) {
        log_info(order->runner->env->log, "changed a queue",
                 log_text("order", kinds[order->kind].name), log_text("group", order->group),
                 log_text("topic", order->topic), log_number("count", (int64_t)order->count),
                 log_text("peer", order->peer));
    }
    order->done(order);
}

void order_fail(struct runner_order *order, enum order_outcome outcome, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    order->failure = failure_of(format, arguments);
    va_end(arguments);
    order->outcome = outcome;
    order_end(order);
}

bool order_has_queue(struct runner_order *order)
{
    const struct station *s = order->station;
    if (s->queue != NULL) {
        return true;
    }
    if (s->summary.alarms[ALARM_DOWN] != NULL) {
        order_fail(order, ORDER_UNAVAILABLE, "the queue is down: %s",
                   s->summary.alarms[ALARM_DOWN]);
    } else if (!s->is_stored && s->doors.all == NULL) {
        order_fail(order, ORDER_NO_QUEUE, "the queue has been deleted");
    }
    return false;
}

static void await_saving(struct runner_order *order)
{
    const struct station *s = order->station;
    if (order_has_queue(order) && s->saving.landed >= order->commit && save_is_settled(s)) {
        order_end(order);
    }
}

void order_end_when_saved(struct runner_order *order)
{
    struct station *s = order->station;
    order->commit = s->saving.begun + queue_has_changes(s->queue);
    order->resume = await_saving;
    station_stir(s);
}

static void job_ended(struct job *job)
{
    struct order_job *ended = (struct order_job *)job;
    ended->order->has_job = false;
    if (job->ok) {
        ended->then(ended);
    } else {
        order_fail(ended->order,
                   job->trouble == RUNNER_UNAVAILABLE ? ORDER_UNAVAILABLE : ORDER_REFUSED, "%s",
                   job->failure.cause);
    }
}

void order_run(struct runner_order *order, struct crew *crew, bool (*work)(struct job *job),
               void (*then)(struct order_job *job))
{
    struct station *s = order->station;
    struct order_job *job = job_new(s->runner, s, sizeof *job);
    job->order = order;
    job->then = then;
    order->has_job = true;
    job_run(&job->job, crew, work, job_ended);
}

static void show_worker(void *context, const char *name, const struct queue_holder *holder)
{
    struct runner_order *order = context;
    if (order->worker_count == WORKERS_SHOWN_MAX) {
        return;
    }
    struct shown_worker *worker = &order->workers[order->worker_count++];
    struct queue_delivery held[ORDER_SHOWN_RECORDS];
    worker->name = arena_string(&order->arena, slice_of(name));
    worker->held = queue_holdings(holder, held, COUNT_OF(held));
    for (size_t i = 0; i < worker->held && i < COUNT_OF(held); i++) {
        worker->records[i] = (struct shown_record){held[i].record->partition,
                                                   held[i].record->offset, held[i].deliveries};
    }
}

static void show(struct runner_order *order)
{
    struct station *s = order->station;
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
        int64_t end = station_track(s, i)->end;
        order->partitions[i] =
            (struct shown_partition){position, end > position.cursor ? end : position.cursor,
                                     queue_unfinished_below(s->queue, i, position.cursor)};
    }
    order->workers = arena_array(&order->arena, s->doors.holder_count, sizeof *order->workers);
    opens_visit_holders(s, show_worker, order);
    order_end(order);
}

static void pause_or_resume(struct runner_order *order)
{
    if (order_has_queue(order)) {
        queue_pause(order->station->queue, order->kind == ORDER_PAUSE);
        order_end_when_saved(order);
    }
}

void orders_step(struct station *s)
{
    struct runner_order *order = s->orders;
    if (order == NULL || order->has_job) {
        return;
    }
    if (s->runner->is_stopping) {
        order_fail(order, ORDER_UNAVAILABLE, "holdfast is stopping");
    } else if (s->tenure.is_away) {
        order_fail(order, ORDER_UNAVAILABLE, "the queue is going to another instance: try again");
    } else {
        order->resume(order);
    }
}

static void arrive(struct task *task)
{
    struct runner_order *order = CONTAINER_OF(task, struct runner_order, task);
    struct station *found = NULL;
    size_t count = 0;
    for (struct station *s = order->runner->stations; s != NULL; s = s->hh.next) {
        if (strcmp(s->group, order->group) == 0 &&
            (order->topic == NULL || strcmp(s->topic, order->topic) == 0)) {
            found = s;
            count++;
        }
    }
    if (count > 1) {
        order_fail(order, ORDER_REFUSED, "the group has %zu queues: name the topic too", count);
    } else if (found == NULL && !order->runner->is_discovered) {
        order_fail(order, ORDER_UNAVAILABLE, "the store has not yet listed its queues");
    } else if (found == NULL) {
        order_fail(order, ORDER_NO_QUEUE,
                   "there is no such queue; `holdfast queue list` shows them");
    } else {
        order->topic = arena_string(&order->arena, slice_of(found->topic));
        order->station = found;
        order->resume = kinds[order->kind].begin;
        DL_APPEND(found->orders, order);
        station_stir(found);
    }
}

void runner_give(struct runner *runner, struct runner_order *order)
{
    order->runner = runner;
    mailbox_post(runner->mailbox, &order->task, arrive);
}
