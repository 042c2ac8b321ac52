/*
 * log_scan: reads stretches of a queue's topic and of its dead-letter topics, for a command. Only
 * shadow/runner includes this.
 *
 * It reads a few records in each step of the queue, so workers are served in between.
 */
#pragma once

#include "shadow/queue/dead_letter.h"
#include "shadow/queue/dead_letter_topics.h"
#include "shadow/runner/command_internal.h"

/* A dead letter is shown under its offset, plus this stride for each topic that comes before its
 * own. That stays below 2^53, where JavaScript's numbers are exact. */
#define TOPIC_STRIDE (INT64_C(1) << 48)

struct scan_range {
    const char *topic;
    int32_t partition; /* CONSUMER_DLQ for a dead-letter topic */
    int64_t stride;    /* what is added to a dead letter's offset */
    int64_t offset;    /* the next to read */
    int64_t end;
    bool follows_redrive; /* a redrive of all was under way there during the scan */
};

enum scan_verdict {
    SCAN_GO_ON,
    SCAN_STOP,
    SCAN_WAIT, /* nothing is read in this step */
};

struct log_scan {
    /* Optional. Comes before each run of visits, between which the queue is left alone. */
    enum scan_verdict (*prepare)(struct queue_command *cmd, struct scan_range *range);
    /* Returns false to stop. */
    bool (*visit)(struct queue_command *cmd, struct scan_range *range, const struct record *record);
    void (*done)(struct queue_command *cmd);

    struct scan_range *ranges;
    size_t range_count;
    size_t at;
    struct dlq_topics topics;       /* as they were at the start of this run */
    size_t topic_index;             /* of the range's among those */
    struct queue_job_cursor cursor; /* zeroed for each run */
    size_t shown_bytes;

    uint64_t generation;
    uint64_t end_ms;
    uint64_t progress_ms;
    struct consumer *consumer;
};

/* Makes the command's scan, with no ranges. */
struct log_scan *log_scan_new(struct queue_command *cmd);
void log_scan_add(struct queue_command *cmd, struct scan_range range);
/* Once the count of dead letters is fresh: adds each dead-letter topic, from its first letter or,
 * `with_redriven`, from its first unfinished one. On false the command has failed. */
MUST_USE bool log_scan_add_dead_letters(struct queue_command *cmd, bool with_redriven);
/* After ranges have been narrowed. */
void log_scan_drop_empty_ranges(struct log_scan *scan);
/* A command's `resume`. If time runs out, it sets the command's warning and calls `done`. */
void log_scan_resume(struct queue_command *cmd);
/* Takes a command that has none. */
void log_scan_end(struct queue_command *cmd);

/* Whether this dead letter of the current range has been neither redriven nor discarded. */
bool log_scan_is_dead(const struct queue_command *cmd, int64_t offset);

/* Adds a job to the command's list, with copies of the record's parts. `record` may be NULL. */
struct shown_job *log_scan_show(struct queue_command *cmd, const struct record *record);
struct shown_job *log_scan_show_letter(struct queue_command *cmd, const struct scan_range *range,
                                       const struct record *record,
                                       const struct dead_letter *letter);
/* Whether the list is as long, or as large, as it may be. */
bool log_scan_has_enough(const struct queue_command *cmd);
/* Whether the record has the selection's key and id. */
bool log_scan_selects(const struct queue_command *cmd, const struct record *record);
