/*
 * commands: what operators ask of one queue. A queue's commands run one after the other.
 *
 * Invariants  `done` is called once, on the runner's thread. Success means that the change is in
 *             the store. After COMMAND_UNAVAILABLE the change may or may not be stored, and every
 *             command without a `limit` is safe to repeat.
 * Ownership   The caller owns a command, leaves it alone until `done`, and then frees its arena.
 * Threads     Any thread may submit a command.
 */
#pragma once

#include "base/command.h"
#include "base/mailbox.h"
#include "shadow/queue/inspect.h"
#include "shadow/runner/summary.h"

enum {
    QUEUE_COMMAND_ALL_PARTITIONS = -1,
    QUEUE_COMMAND_LETTERS_MAX = 10000,   /* in one list */
    QUEUE_COMMAND_SHOWN_RECORDS = 8,     /* of each worker */
    QUEUE_COMMAND_SHOWN_BYTES = 200,     /* of a key and a value, unless they are wanted whole */
    QUEUE_COMMAND_WHOLE_BYTES = 8 << 20, /* of one list; its last record may go past that */
};

enum queue_command_kind {
    QUEUE_COMMAND_SHOW,
    QUEUE_COMMAND_LIST_LETTERS,
    QUEUE_COMMAND_PAUSE,
    QUEUE_COMMAND_RESUME,
    QUEUE_COMMAND_REPLAY,
    QUEUE_COMMAND_SEEK,
    QUEUE_COMMAND_REDRIVE,
    QUEUE_COMMAND_EJECT,
    QUEUE_COMMAND_DELETE,
    QUEUE_COMMAND_FIND,
    QUEUE_COMMAND_DISCARD,
    QUEUE_COMMAND_PURGE,
};

struct shown_record {
    int32_t partition;
    int64_t offset;
    int64_t deliveries;
};

struct shown_worker {
    const char *name;
    size_t held;
    struct shown_record records[QUEUE_COMMAND_SHOWN_RECORDS]; /* its oldest */
};

struct shown_partition {
    struct queue_position position;
    int64_t end;
    uint64_t unfinished; /* below the fetch offset */
};

/* A record that was found, or a dead letter. What is not known is null, NULL, 0 or negative. */
struct shown_job {
    struct shown_record origin;
    enum job_state state;
    int64_t letter_offset; /* see TOPIC_STRIDE */
    int64_t timestamp_ms;  /* for a dead letter, when it was written */
    int64_t due_unix_ms;
    const char *worker;
    const char *why;
    struct slice cause;
    struct slice error;
    struct slice key;
    struct slice value;
    size_t value_bytes;
    struct record_header *headers; /* only if it is wanted whole */
    size_t header_count;
};

/* Which records a command is about. Each is NULL, or JOB_STATE_COUNT, for any. */
struct job_selection {
    const char *key;
    const char *id;
    const char *cause;
    enum job_state state;
};

struct queue_command {
    struct command command;
    enum queue_command_kind kind;
    const char *group;
    const char *topic;      /* may be NULL if the group has one queue, and is then filled in */
    int32_t partition;      /* to replay, or to look in */
    int64_t time_ms;        /* to replay or to look from; or negative */
    int64_t offset;         /* to replay or to list from, or of the one record; or negative */
    const int64_t *targets; /* to seek to, by partition; a negative one leaves it alone */
    size_t target_count;
    size_t limit; /* of records to list or to act on; for the second, 0 is none */
    struct job_selection selection;
    bool wants_whole;

    struct arena arena;
    /* Records to be replayed, dead letters that are redriven or discarded, duplicates to expect
     * after an eject, or unfinished records that a delete or a purge has dropped. Offsets are
     * counted, so there may be fewer. */
    uint64_t count;
    struct queue_summary summary;
    struct shown_partition *partitions;
    size_t partition_count;
    struct shown_worker *workers;
    size_t worker_count;
    struct shown_job *jobs;
    size_t job_count;
    const char *warning; /* why it stopped early; or NULL */
    int64_t next_offset; /* where the list of dead letters goes on, or QUEUE_NO_OFFSET */

    /* Private to the runner. */
    struct task task;
    struct runner *runner;
    void (*resume)(struct queue_command *cmd);
    struct queue_instance *instance;
    struct log_scan *scan; /* or NULL */
    bool has_job;
    uint64_t commit;
    struct queue_command *prev, *next;
};

/* Whether a redrive is of some dead letters, and not of all. */
bool queue_command_selects(const struct queue_command *cmd);

void runner_submit_command(struct runner *runner, struct queue_command *cmd);
