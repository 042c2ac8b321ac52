/*
 * commands: what operators ask of one queue. A queue's commands run one after the other.
 *
 * Invariants  `done` is called once, on the runner's thread. Success means that the change is in
 *             the store. After COMMAND_UNAVAILABLE the change may or may not be stored, and every
 *             command is safe to repeat.
 * Ownership   The caller owns a command, leaves it alone until `done`, and then frees its arena.
 * Threads     Any thread may submit a command.
 */
#pragma once

#include "base/command.h"
#include "base/mailbox.h"
#include "shadow/queue/ingest.h"
#include "shadow/runner/summary.h"

enum {
    QUEUE_COMMAND_ALL_PARTITIONS = -1,
    QUEUE_COMMAND_LETTERS_MAX = 10000, /* in one list */
    QUEUE_COMMAND_SHOWN_RECORDS = 8,   /* of each worker */
    QUEUE_COMMAND_SHOWN_BYTES = 200,   /* of a dead letter's key and value */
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

struct shown_letter {
    struct shown_record origin;
    int64_t offset; /* in the dead-letter topic */
    int64_t written_ms;
    struct slice cause;
    struct slice key;
    struct slice value;
};

struct queue_command {
    struct command command;
    enum queue_command_kind kind;
    const char *group;
    const char *topic;      /* may be NULL if the group has one queue, and is then filled in */
    int32_t partition;      /* to replay */
    int64_t time_ms;        /* to replay from; negative to go by `offset` */
    int64_t offset;         /* to replay from, or to list dead letters from */
    const int64_t *targets; /* to seek to, by partition; a negative one leaves it alone */
    size_t target_count;
    size_t limit; /* of dead letters to list */

    struct arena arena;
    /* Records to be replayed, dead letters to be redriven, duplicates to expect after an eject, or
     * unfinished records that a delete has dropped. Offsets are counted, so there may be fewer. */
    uint64_t count;
    struct queue_summary summary;
    struct shown_partition *partitions;
    size_t partition_count;
    struct shown_worker *workers;
    size_t worker_count;
    struct shown_letter *letters;
    size_t letter_count;
    int64_t next_offset; /* where the list of dead letters goes on, or QUEUE_NO_OFFSET */

    /* Private to the runner. */
    struct task task;
    struct runner *runner;
    void (*resume)(struct queue_command *cmd);
    struct queue_instance *instance;
    bool has_job;
    uint64_t commit;
    struct queue_command *prev, *next;
};

void runner_submit_command(struct runner *runner, struct queue_command *cmd);
