/*
 * The command that finds single records.
 *
 * The table knows each unfinished record's state, but only the log has its key and headers. So a
 * search by state alone walks the table, and any other reads the log and then the dead letters.
 */
#include <inttypes.h>

#include "base/format.h"
#include "shadow/runner/dead_letters.h"
#include "shadow/runner/log_scan.h"

static const char *explain(struct queue_command *cmd, const struct queue_job *job)
{
    const struct queue_instance *s = cmd->instance;
    const char *obstacle = queue_obstacle(s->queue);
    const char *trouble = s->summary.alarms[ALARM_DEAD_LETTERS];
    switch (job->state) {
    case JOB_UNREAD:
    case JOB_READY:
        return obstacle != NULL ? obstacle : "it waits for its turn";
    case JOB_HELD:
        return "a worker has it";
    case JOB_IN_TRANSACTION:
        return "a worker has settled it in a Kafka transaction, whose outcome is open";
    case JOB_RETRYING:
        return "it has failed, and waits out its back-off";
    case JOB_DELAYED:
        return "it is not yet due";
    case JOB_BLOCKED:
        return job->ahead.offset == QUEUE_NO_OFFSET ? "the last record of its key is being settled"
               : job->ahead.partition == QUEUE_REDRIVE
                   ? "a redriven record of its key is unfinished"
                   : arena_format(&cmd->arena,
                                  "%" PRId32 "@%" PRId64 " has its key, and is unfinished",
                                  job->ahead.partition, job->ahead.offset);
    case JOB_DEAD_LETTERING:
        return trouble != NULL ? arena_string(&cmd->arena, slice_of(trouble))
                               : "its dead letter is being written";
    default:
        return job->owner != NULL ? "a plain commit has accepted it, though it may still be running"
                                  : "the queue is done with it, and keeps no note of how it ended";
    }
}

static void describe(struct queue_command *cmd, struct shown_job *shown,
                     const struct queue_job *job)
{
    shown->state = job->state;
    shown->origin.deliveries = job->deliveries;
    shown->due_unix_ms = job->due_unix_ms;
    shown->why = explain(cmd, job);
    shown->cause =
        job->cause != QUEUE_CAUSE_NONE ? slice_of(queue_cause_name(job->cause)) : SLICE_NULL;
    shown->error = arena_slice(&cmd->arena, job->error);
    if (job->owner != NULL) {
        shown->worker = arena_string(&cmd->arena, slice_of(handles_consumer_name(job->owner)));
    }
}

static void end_search(struct queue_command *cmd)
{
    if (cmd->warning == NULL && log_scan_has_enough(cmd)) {
        cmd->warning = "more may match: raise the limit, or narrow the search";
    }
    queue_command_end(cmd);
}

/* By state alone. */

static bool show_entry(void *context, const struct queue_job *job)
{
    struct queue_command *cmd = context;
    struct run_member room;
    struct shown_job *shown = log_scan_show(cmd, record_run_at(job->record, job->run_index, &room));
    if (job->partition == QUEUE_REDRIVE) {
        shown->letter_offset = job->offset;
    } else {
        shown->origin = (struct shown_record){job->partition, job->offset, 0};
    }
    describe(cmd, shown, job);
    return !log_scan_has_enough(cmd);
}

static void walk_table(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    struct log_scan *scan = cmd->scan;
    if (s->queue == NULL || s->commit.generation != scan->generation) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "the queue was reloaded meanwhile: try again");
    } else if (scan->at == scan->range_count || log_scan_has_enough(cmd)) {
        end_search(cmd);
    } else {
        struct scan_range *range = &scan->ranges[scan->at];
        range->offset =
            queue_visit_jobs(s->queue, range->partition, range->offset, cmd->selection.state,
                             queue_instance_now_ms(s), show_entry, cmd);
        scan->at += range->offset == QUEUE_NO_OFFSET;
        queue_instance_schedule(s);
    }
}

static bool is_meant(const struct queue_command *cmd, int32_t partition)
{
    return cmd->partition == QUEUE_COMMAND_ALL_PARTITIONS || cmd->partition == partition;
}

static void begin_walk(struct queue_command *cmd)
{
    log_scan_new(cmd);
    for (int32_t i = QUEUE_REDRIVE; i < queue_partition_count(cmd->instance->queue); i++) {
        if (is_meant(cmd, i)) {
            log_scan_add(cmd, (struct scan_range){cmd->topic, i, .end = INT64_MAX});
        }
    }
    cmd->resume = walk_table;
    walk_table(cmd);
}

/* By reading. */

static bool wants_state(const struct queue_command *cmd, enum job_state state)
{
    return cmd->selection.state == JOB_STATE_COUNT || cmd->selection.state == state;
}

/* The topic has such a record as finished, and its dead letter says more. */
static void forget_finished(struct queue_command *cmd, const struct record *original)
{
    for (size_t i = 0; i < cmd->job_count && cmd->jobs[i].letter_offset < 0; i++) {
        struct shown_job *job = &cmd->jobs[i];
        if (job->state == JOB_FINISHED && job->origin.partition == original->partition &&
            job->origin.offset == original->offset) {
            memmove(job, job + 1, (--cmd->job_count - i) * sizeof *job);
            return;
        }
    }
}

static void visit_letter(struct queue_command *cmd, const struct scan_range *range,
                         const struct record *record)
{
    struct queue_instance *s = cmd->instance;
    struct dead_letter letter;
    if (!dead_letter_decode(record, cmd->group, cmd->topic, &letter) ||
        !is_meant(cmd, letter.original.partition) ||
        (cmd->offset >= 0 && cmd->offset != letter.original.offset) ||
        !log_scan_selects(cmd, &letter.original)) {
        return;
    }
    struct queue_job job = {.state = JOB_DEAD_LETTERED};
    if (!log_scan_is_dead(cmd, record->offset)) {
        job.state = JOB_UNREAD;
        if (cmd->scan->topic_index == 0) {
            job = queue_inspect(s->queue, &cmd->scan->cursor, QUEUE_REDRIVE, record->offset,
                                queue_instance_now_ms(s));
        } else if (record->offset < cmd->scan->topics.items[cmd->scan->topic_index].fetch_offset) {
            job.state = JOB_FINISHED;
        }
    }
    if (job.state != JOB_FINISHED && wants_state(cmd, job.state)) {
        forget_finished(cmd, &letter.original);
        struct shown_job *shown = log_scan_show_letter(cmd, range, record, &letter);
        if (job.state == JOB_DEAD_LETTERED) {
            shown->why = "it waits for a redrive or a discard";
        } else {
            describe(cmd, shown, &job);
        }
    }
}

static bool visit_record(struct queue_command *cmd, struct scan_range *range,
                         const struct record *record)
{
    struct queue_instance *s = cmd->instance;
    if (range->partition == CONSUMER_DLQ) {
        visit_letter(cmd, range, record);
    } else if (log_scan_selects(cmd, record)) {
        struct queue_job job = queue_inspect(s->queue, &cmd->scan->cursor, record->partition,
                                             record->offset, queue_instance_now_ms(s));
        if (wants_state(cmd, job.state)) {
            describe(cmd, log_scan_show(cmd, record), &job);
        }
    }
    return !log_scan_has_enough(cmd);
}

static void read_when_counted(struct queue_command *cmd)
{
    if (queue_command_has_queue(cmd) && dlq_count_is_fresh(cmd->instance) &&
        log_scan_add_dead_letters(cmd, true)) {
        log_scan_resume(cmd);
    }
}

/* `offsets` gets each partition's first offset to read, and then each one's end. */
static bool find_bounds(struct job *job)
{
    struct queue_command_job *j = (struct queue_command_job *)job;
    if (!job_describe(job, job->instance->topic, &j->view)) {
        return false;
    }
    const struct topic_view *topic = &j->view.topics[0];
    size_t count = topic->partition_count;
    if (topic->presence == TOPIC_ABSENT) {
        return failure_set(&job->failure, "the topic %s does not exist", topic->name);
    }
    int64_t time = j->cmd->time_ms >= 0 ? j->cmd->time_ms : QUEUE_ADMIN_START;
    const int64_t *starts = job_list_offsets(job, topic, count, time);
    const int64_t *ends =
        starts != NULL ? job_list_offsets(job, topic, count, QUEUE_ADMIN_END) : NULL;
    j->offsets = arena_array(&job->arena, 2 * count, sizeof *j->offsets);
    for (size_t i = 0; ends != NULL && i < count; i++) {
        if (ends[i] < 0) {
            return failure_set(&job->failure, "partition %zu of %s has no leader", i, topic->name);
        }
        j->offsets[i] = starts[i] >= 0 ? starts[i] : ends[i];
        j->offsets[count + i] = ends[i];
    }
    return ends != NULL;
}

static struct scan_range range_of(const struct queue_command *cmd, int32_t partition, int64_t start,
                                  int64_t end)
{
    struct queue_position position = queue_position(cmd->instance->queue, partition);
    enum job_state state = cmd->selection.state;
    int64_t first = cmd->offset >= 0                             ? cmd->offset
                    : state == JOB_UNREAD                        ? position.fetch_offset
                    : cmd->time_ms >= 0 || state == JOB_FINISHED ? start
                                                                 : position.start_offset;
    int64_t last = cmd->offset >= 0                                  ? cmd->offset
                   : state != JOB_UNREAD && state != JOB_STATE_COUNT ? position.fetch_offset - 1
                                                                     : end - 1;
    return (struct scan_range){cmd->topic, partition, .offset = first > start ? first : start,
                               .end = last < end ? last + 1 : end};
}

static void on_bounds(struct queue_command_job *job)
{
    struct queue_command *cmd = job->cmd;
    if (!queue_command_has_queue(cmd)) {
        return;
    }
    struct log_scan *scan = log_scan_new(cmd);
    scan->visit = visit_record;
    scan->done = end_search;
    size_t count = job->view.topics[0].partition_count;
    for (int32_t i = 0; (size_t)i < count && i < queue_partition_count(cmd->instance->queue); i++) {
        if (is_meant(cmd, i) && cmd->selection.state != JOB_DEAD_LETTERED) {
            log_scan_add(cmd, range_of(cmd, i, job->offsets[i], job->offsets[count + (size_t)i]));
        }
    }
    dlq_count_refresh(cmd->instance);
    cmd->resume = read_when_counted;
}

void queue_command_find(struct queue_command *cmd)
{
    if (!queue_command_has_queue(cmd)) {
        return;
    }
    const struct job_selection *wanted = &cmd->selection;
    if (wanted->state > JOB_UNREAD && wanted->state < JOB_DEAD_LETTERED && wanted->key == NULL &&
        wanted->id == NULL && cmd->offset < 0 && cmd->time_ms < 0 && !cmd->wants_whole) {
        begin_walk(cmd);
    } else if (cmd->partition >= queue_partition_count(cmd->instance->queue)) {
        queue_command_fail(cmd, COMMAND_CONFLICT, "%s has no partition %" PRId32, cmd->topic,
                           cmd->partition);
    } else {
        queue_command_run(cmd, cmd->instance->executor, find_bounds, on_bounds);
    }
}
