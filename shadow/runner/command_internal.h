/*
 * How a command is carried out. Only shadow/runner includes this.
 *
 * The queue instance calls its first command's `resume` at every step, unless that command has a
 * job running. `resume` then waits, moves on by setting another, starts a job, or ends the command.
 */
#pragma once

#include "shadow/runner/commands.h"
#include "shadow/runner/queue_instance.h"

struct queue_command_job {
    struct job job;
    struct queue_command *cmd;
    void (*then)(struct queue_command_job *job);
    struct cluster_view view;
    int64_t *offsets;
};

void queue_command_end(struct queue_command *cmd);
PRINTF_LIKE(3)
void queue_command_fail(struct queue_command *cmd, enum command_status status, const char *format,
                        ...);
void queue_command_fail_job(struct queue_command *cmd, const struct job *job);
/* Returns whether the queue is loaded. If the queue is down rather than loading, this fails the
 * command. */
MUST_USE bool queue_command_has_queue(struct queue_command *cmd);
/* Ends the command once what it has changed is in the store. */
void queue_command_end_when_saved(struct queue_command *cmd);
/* If `work` fails, so does the command. Otherwise `then` is called, on the runner's thread. */
void queue_command_run(struct queue_command *cmd, struct executor *executor,
                       bool (*work)(struct job *job), void (*then)(struct queue_command_job *job));

/* commands_dead_letters.c */
void queue_command_list_letters(struct queue_command *cmd);
void queue_command_redrive(struct queue_command *cmd);
void queue_command_discard(struct queue_command *cmd);

/* commands_find.c */
void queue_command_find(struct queue_command *cmd);

/* commands_position.c */
void queue_command_replay(struct queue_command *cmd);
void queue_command_seek(struct queue_command *cmd); /* and purge */
void queue_command_remove(struct queue_command *cmd);
