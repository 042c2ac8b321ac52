/* The commands that list, redrive and discard dead letters. */
#include "shadow/queue/left_letters.h"
#include "shadow/runner/dead_letters.h"
#include "shadow/runner/log_scan.h"

bool queue_command_selects(const struct queue_command *cmd)
{
    const struct job_selection *wanted = &cmd->selection;
    return cmd->offset >= 0 || cmd->limit > 0 || wanted->key != NULL || wanted->id != NULL ||
           wanted->cause != NULL;
}

static bool is_selected(const struct queue_command *cmd, const struct dead_letter *letter)
{
    const char *cause = cmd->selection.cause;
    return (cause == NULL || slice_is(letter->cause, cause)) &&
           log_scan_selects(cmd, &letter->original);
}

/* Each of these commands starts from a fresh count, which gives it the topics' ids and offsets. */
static void after_count(struct queue_command *cmd, void (*resume)(struct queue_command *cmd))
{
    if (queue_command_has_queue(cmd)) {
        dlq_count_refresh(cmd->instance);
        cmd->resume = resume;
    }
}

static bool has_count(struct queue_command *cmd)
{
    return queue_command_has_queue(cmd) && dlq_count_is_fresh(cmd->instance);
}

/* Listing. */

static bool list_letter(struct queue_command *cmd, struct scan_range *range,
                        const struct record *record)
{
    struct dead_letter letter;
    if (dead_letter_decode(record, cmd->group, cmd->topic, &letter) &&
        log_scan_is_dead(cmd, record->offset) && is_selected(cmd, &letter)) {
        log_scan_show_letter(cmd, range, record, &letter);
    }
    return !log_scan_has_enough(cmd);
}

static void end_listing(struct queue_command *cmd)
{
    const struct log_scan *scan = cmd->scan;
    cmd->next_offset = QUEUE_NO_OFFSET;
    for (size_t i = scan->range_count; i-- > 0;) {
        const struct scan_range *range = &scan->ranges[i];
        cmd->next_offset =
            range->offset < range->end ? range->stride + range->offset : cmd->next_offset;
    }
    queue_command_end(cmd);
}

static void begin_listing(struct queue_command *cmd)
{
    if (!has_count(cmd)) {
        return;
    }
    struct log_scan *scan = log_scan_new(cmd);
    scan->visit = list_letter;
    scan->done = end_listing;
    if (!log_scan_add_dead_letters(cmd, false)) {
        return;
    }
    for (size_t i = 0; i < scan->range_count; i++) {
        struct scan_range *range = &scan->ranges[i];
        int64_t first = cmd->offset - range->stride;
        range->offset = first > range->offset ? first : range->offset;
    }
    log_scan_drop_empty_ranges(scan);
    log_scan_resume(cmd);
}

void queue_command_list_letters(struct queue_command *cmd)
{
    after_count(cmd, begin_listing);
}

/* Redriving and discarding, letter by letter. */

static bool is_redrive_of_all(const struct queue_command *cmd)
{
    return cmd->kind == QUEUE_COMMAND_REDRIVE && !queue_command_selects(cmd);
}

static enum scan_verdict prepare_decisions(struct queue_command *cmd, struct scan_range *range)
{
    struct queue_instance *s = cmd->instance;
    struct log_scan *scan = cmd->scan;
    if (cmd->kind == QUEUE_COMMAND_REDRIVE && scan->topic_index > 0) {
        if (queue_is_redriving(s->queue)) {
            cmd->warning = "a queue redrives from one dead-letter topic at a time: run this again "
                           "once workers have finished what is redriven";
            return SCAN_STOP;
        }
        if (!s->log_check.is_running) {
            dead_letters_turn_to(s, scan->topic_index);
        }
        return SCAN_WAIT;
    }
    const struct dlq_topic *topic = &scan->topics.items[scan->topic_index];
    range->follows_redrive |= topic->fetch_offset < topic->redrive.end;
    reading_stop(s, QUEUE_REDRIVE);
    dlq_count_reset(s); /* a count that is under way would miss what is decided now */
    return SCAN_GO_ON;
}

static bool decide_letter(struct queue_command *cmd, struct scan_range *range,
                          const struct record *record)
{
    struct queue *queue = cmd->instance->queue;
    struct dead_letter letter;
    if (!dead_letter_decode(record, cmd->group, cmd->topic, &letter) ||
        !log_scan_is_dead(cmd, record->offset)) {
        return true;
    }
    bool is_meant = (cmd->offset < 0 || cmd->offset == range->stride + record->offset) &&
                    is_selected(cmd, &letter);
    if (range->follows_redrive && !queue_has_left_letter(queue, range->topic, record->offset)) {
        cmd->warning = is_meant ? "an earlier redrive has yet to be read up to here: run this "
                                  "again once workers have taken more"
                                : cmd->warning;
        return !is_meant;
    }
    enum letter_fate fate = !is_meant                            ? LETTER_LEAVE
                            : cmd->kind == QUEUE_COMMAND_REDRIVE ? LETTER_REDRIVE
                                                                 : LETTER_DISCARD;
    if (!queue_decide_letter(queue, cmd->scan->topic_index, record, fate)) {
        cmd->warning = fate == LETTER_REDRIVE
                           ? "the queue is full: run this again once workers have taken more"
                           : "too many older letters are left: redrive or discard those first";
        return false;
    }
    cmd->count += is_meant;
    return cmd->limit == 0 || cmd->count < cmd->limit;
}

static void redrive_rest(struct queue_command *cmd)
{
    if (!has_count(cmd)) {
        return;
    }
    struct failure failure;
    uint64_t count = 0;
    if (dlq_count_redrive(cmd->instance, &count, &failure)) {
        cmd->count += count;
        queue_command_end_when_saved(cmd);
    } else {
        queue_command_fail(cmd, COMMAND_UNAVAILABLE, "%s", failure.cause);
    }
}

static void end_decisions(struct queue_command *cmd)
{
    if (is_redrive_of_all(cmd) && cmd->warning == NULL) {
        after_count(cmd, redrive_rest);
    } else {
        queue_command_end_when_saved(cmd);
    }
}

/* A redrive of all decides only the left letters one by one. */
static int64_t end_of_decisions(const struct queue_command *cmd, const struct scan_range *range)
{
    struct dlq_topics topics;
    queue_dlq_topics(cmd->instance->queue, &topics);
    int64_t end = is_redrive_of_all(cmd) ? topics.items[range->stride / TOPIC_STRIDE].fetch_offset
                  : cmd->offset < 0      ? range->end
                  : cmd->offset - range->stride >= range->end ? 0
                                                              : cmd->offset - range->stride + 1;
    return end < range->end ? end : range->end;
}

/* A log check that began before the count could take the new fetch offset for a truncation. */
static void begin_decisions(struct queue_command *cmd)
{
    if (!has_count(cmd) || cmd->instance->log_check.is_running) {
        return;
    }
    struct dlq_topics topics;
    queue_dlq_topics(cmd->instance->queue, &topics);
    bool has_left = false;
    for (size_t i = 0; i < topics.count; i++) {
        has_left |= queue_first_letter(cmd->instance->queue, &topics.items[i]) <
                    topics.items[i].fetch_offset;
    }
    if (is_redrive_of_all(cmd) && !has_left) {
        redrive_rest(cmd);
        return;
    }
    struct log_scan *scan = log_scan_new(cmd);
    scan->prepare = prepare_decisions;
    scan->visit = decide_letter;
    scan->done = end_decisions;
    if (!log_scan_add_dead_letters(cmd, false)) {
        return;
    }
    for (size_t i = 0; i < scan->range_count; i++) {
        scan->ranges[i].end = end_of_decisions(cmd, &scan->ranges[i]);
    }
    log_scan_drop_empty_ranges(scan);
    log_scan_resume(cmd);
}

void queue_command_redrive(struct queue_command *cmd)
{
    after_count(cmd, begin_decisions);
}

void queue_command_discard(struct queue_command *cmd)
{
    after_count(cmd, begin_decisions);
}
