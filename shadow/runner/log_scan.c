#include "shadow/runner/log_scan.h"

#include "base/bounds.h"
#include "base/format.h"
#include "shadow/queue/left_letters.h"
#include "shadow/runner/dead_letters.h"

enum {
    RECORDS_PER_STEP = 2000,
    STALL_MS = 10000,
    SCAN_MS = 25000, /* another instance waits 30 s for a command's result */
    WAIT_MS = 10,
};

struct log_scan *log_scan_new(struct queue_command *cmd)
{
    const struct queue_instance *s = cmd->instance;
    cmd->scan = arena_array(&cmd->arena, 1, sizeof *cmd->scan);
    cmd->scan->generation = s->commit.generation;
    cmd->scan->end_ms = s->runner->time.now_ms + SCAN_MS;
    return cmd->scan;
}

void log_scan_add(struct queue_command *cmd, struct scan_range range)
{
    struct log_scan *scan = cmd->scan;
    if (range.offset < range.end) {
        scan->ranges = arena_grow(&cmd->arena, scan->ranges, scan->range_count, sizeof range);
        scan->ranges[scan->range_count++] = range;
    }
}

void log_scan_drop_empty_ranges(struct log_scan *scan)
{
    size_t kept = 0;
    for (size_t i = 0; i < scan->range_count; i++) {
        if (scan->ranges[i].offset < scan->ranges[i].end) {
            scan->ranges[kept++] = scan->ranges[i];
        }
    }
    scan->range_count = kept;
}

bool log_scan_add_dead_letters(struct queue_command *cmd, bool with_redriven)
{
    const struct queue_instance *s = cmd->instance;
    struct dlq_topics topics;
    queue_dlq_topics(s->queue, &topics);
    for (size_t i = 0; i < topics.count; i++) {
        const struct dlq_topic *topic = &topics.items[i];
        int64_t first = queue_first_letter(s->queue, topic);
        int64_t redriven = queue_position(s->queue, QUEUE_REDRIVE).start_offset;
        first = with_redriven && i == 0 && redriven < first ? redriven : first;
        int64_t start = 0;
        int64_t end = 0;
        struct failure failure;
        if (dlq_count_bounds(s, i, &start, &end, &failure)) {
            log_scan_add(cmd, (struct scan_range){arena_string(&cmd->arena, slice_of(topic->name)),
                                                  CONSUMER_DLQ, (int64_t)i * TOPIC_STRIDE,
                                                  larger_signed(start, first), .end = end});
        } else if (topics.count == 1) {
            queue_command_fail(cmd, COMMAND_UNAVAILABLE, "%s", failure.cause);
            return false;
        } else if (topic->letters > 0) {
            cmd->warning = arena_string(&cmd->arena, slice_of(failure.cause));
        }
    }
    return true;
}

void log_scan_end(struct queue_command *cmd)
{
    if (cmd->scan != NULL) {
        consumer_close(cmd->scan->consumer);
        cmd->scan->consumer = NULL;
    }
}

static void finish(struct queue_command *cmd)
{
    log_scan_end(cmd);
    cmd->scan->done(cmd);
}

/* Returns false for a dead-letter topic that has left the list. */
static bool find_topic(struct queue_command *cmd, const struct scan_range *range)
{
    struct log_scan *scan = cmd->scan;
    queue_dlq_topics(cmd->instance->queue, &scan->topics);
    scan->cursor = (struct queue_job_cursor){0};
    for (scan->topic_index = 0; scan->topic_index < scan->topics.count; scan->topic_index++) {
        if (strcmp(scan->topics.items[scan->topic_index].name, range->topic) == 0) {
            return true;
        }
    }
    return range->partition != CONSUMER_DLQ;
}

/* Returns false if the command has ended, or its scan has. */
static bool take_item(struct queue_command *cmd, struct scan_range *range,
                      const struct consumer_item *item)
{
    struct log_scan *scan = cmd->scan;
    scan->progress_ms = cmd->runner->time.now_ms;
    if (item->event == CONSUMER_BROKEN) {
        consumer_stop(scan->consumer, range->partition);
        consumer_start(scan->consumer, range->partition, range->offset);
    } else if (item->event == CONSUMER_ERROR || item->event == CONSUMER_OUT_OF_RANGE) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "cannot read %s: %s", range->topic,
                           item->event == CONSUMER_ERROR ? item->cause
                                                         : "its log has just changed: try again");
        return false;
    } else if (item->event == CONSUMER_END || item->record.offset >= range->end) {
        range->offset = range->end;
    } else {
        range->offset = item->record.offset + 1;
        if (!scan->visit(cmd, range, &item->record)) {
            finish(cmd);
            return false;
        }
    }
    return true;
}

static void read_range(struct queue_command *cmd, struct scan_range *range)
{
    struct queue_instance *s = cmd->instance;
    struct log_scan *scan = cmd->scan;
    if (scan->consumer == NULL) {
        scan->consumer =
            consumer_open(s->runner->fetch_pool, range->topic, range->topic, reading_on_fetched, s);
        consumer_start(scan->consumer, range->partition, range->offset);
        scan->progress_ms = s->runner->time.now_ms;
    }
    size_t taken = 0;
    struct consumer_item item;
    for (; taken < RECORDS_PER_STEP && range->offset < range->end &&
           consumer_next(scan->consumer, &item);
         taken++) {
        if (!take_item(cmd, range, &item)) {
            return;
        }
    }
    if (range->offset >= range->end) {
        log_scan_end(cmd);
        scan->at++;
    }
    if (taken > 0) {
        queue_instance_schedule(s);
    } else if (queue_instance_is_due(s, scan->progress_ms + STALL_MS)) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "cannot read %s: its leader does not answer",
                           range->topic);
    }
}

void log_scan_resume(struct queue_command *cmd)
{
    struct queue_instance *s = cmd->instance;
    struct log_scan *scan = cmd->scan;
    cmd->resume = log_scan_resume;
    if (s->queue == NULL || s->commit.generation != scan->generation) {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "the queue was reloaded meanwhile: try again");
        return;
    }
    if (scan->at == scan->range_count) {
        finish(cmd);
        return;
    }
    struct scan_range *range = &scan->ranges[scan->at];
    if (queue_instance_is_due(s, scan->end_ms)) {
        cmd->warning =
            arena_format(&cmd->arena, "it stopped after %d s, at offset %lld of partition %d of %s",
                         SCAN_MS / 1000, (long long)range->offset,
                         range->partition > 0 ? range->partition : 0, range->topic);
        finish(cmd);
        return;
    }
    if (!find_topic(cmd, range)) {
        log_scan_end(cmd);
        scan->at++;
        queue_instance_schedule(s);
        return;
    }
    enum scan_verdict verdict = scan->prepare != NULL ? scan->prepare(cmd, range) : SCAN_GO_ON;
    if (verdict == SCAN_STOP) {
        finish(cmd);
    } else if (verdict == SCAN_WAIT) {
        (void)queue_instance_is_due(s, s->runner->time.now_ms + WAIT_MS);
    } else {
        read_range(cmd, range);
    }
}

bool log_scan_is_dead(const struct queue_command *cmd, int64_t offset)
{
    const struct dlq_topic *topic = &cmd->scan->topics.items[cmd->scan->topic_index];
    return offset >= larger_signed(topic->fetch_offset, topic->redrive.end) ||
           queue_has_left_letter(cmd->instance->queue, topic->name, offset);
}

static struct slice copy_part(struct queue_command *cmd, struct slice bytes)
{
    bool is_cut = !cmd->wants_whole && bytes.size > QUEUE_COMMAND_SHOWN_BYTES;
    struct slice shown = is_cut ? slice_head(bytes, QUEUE_COMMAND_SHOWN_BYTES) : bytes;
    cmd->scan->shown_bytes += shown.size;
    return arena_slice(&cmd->arena, shown);
}

struct shown_job *log_scan_show(struct queue_command *cmd, const struct record *record)
{
    cmd->jobs = arena_grow(&cmd->arena, cmd->jobs, cmd->job_count, sizeof *cmd->jobs);
    struct shown_job *job = &cmd->jobs[cmd->job_count++];
    *job = (struct shown_job){.origin = {-1, -1, 0}, .letter_offset = -1};
    if (record == NULL) {
        return job;
    }
    job->origin = (struct shown_record){record->partition, record->offset, 0};
    job->timestamp_ms = record->timestamp_ms;
    job->key = copy_part(cmd, record->key);
    job->value = copy_part(cmd, record->value);
    job->value_bytes = record->value.size;
    job->header_count = cmd->wants_whole ? record->header_count : 0;
    job->headers = arena_array(&cmd->arena, job->header_count, sizeof *job->headers);
    for (size_t i = 0; i < job->header_count; i++) {
        job->headers[i] = (struct record_header){copy_part(cmd, record->headers[i].name),
                                                 copy_part(cmd, record->headers[i].value)};
    }
    return job;
}

struct shown_job *log_scan_show_letter(struct queue_command *cmd, const struct scan_range *range,
                                       const struct record *record,
                                       const struct dead_letter *letter)
{
    struct shown_job *job = log_scan_show(cmd, &letter->original);
    job->state = JOB_DEAD_LETTERED;
    job->origin.deliveries = letter->deliveries;
    job->letter_offset = range->stride + record->offset;
    job->timestamp_ms = record->timestamp_ms;
    job->cause = copy_part(cmd, letter->cause);
    job->error = arena_slice(&cmd->arena, letter->error);
    cmd->scan->shown_bytes += letter->error.size;
    return job;
}

bool log_scan_has_enough(const struct queue_command *cmd)
{
    return cmd->job_count >= cmd->limit || cmd->scan->shown_bytes >= QUEUE_COMMAND_WHOLE_BYTES;
}

bool log_scan_selects(const struct queue_command *cmd, const struct record *record)
{
    const struct job_selection *wanted = &cmd->selection;
    return (wanted->key == NULL ||
            (record->key.data != NULL && slice_is(record->key, wanted->key))) &&
           (wanted->id == NULL ||
            slice_is(control_headers_of(record, cmd->instance->rule, 0).id, wanted->id));
}
