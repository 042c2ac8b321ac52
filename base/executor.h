/*
 * executor: a named thread that runs submitted tasks in order, and a periodic tick between them.
 *
 * The thread repeats: call `tick`, wait for a task or for the time that `tick` asked for, run the
 * tasks. A stop queues behind the tasks, so every task that was submitted before it is run.
 *
 * Ownership  A task is embedded in the struct that it is about. The submitter leaves that struct
 *            alone until the task has run, or until its reply has.
 * Limits     None here: each submitter bounds what it has outstanding.
 * Threads    One thread creates, starts, stops and frees an executor. Any thread may submit to it
 *            or wake it.
 */
#pragma once

#include <semaphore.h>
#include <stdbool.h>

#include "base/mailbox.h"

enum {
    EXECUTOR_NO_TIMEOUT = -1
};

/* Each hook is optional, and is called on the executor's thread with `context`. */
struct executor_config {
    const char *name; /* at most 15 bytes */
    void *context;
    /* Called at the start and after every wait. Returns the longest next wait, in ms. */
    int (*tick)(void *context);
    /* Replaces the wait. It must return when `fd` is readable, and must not read from it. */
    void (*wait)(void *context, int fd, int timeout_ms);
    /* Called once, in place of the tick that would follow the stop. */
    void (*finish)(void *context);
};

/* Tasks may be submitted from now on, and wait for the start. */
struct executor *executor_new(struct executor_config config);
void executor_start(struct executor *e);
/* Cancels, and returns once the thread has ended. Only cancels if the thread is not running. */
void executor_stop(struct executor *e);
/* The thread must not be running, and no task may be left. Accepts NULL. */
void executor_free(struct executor *e);

void executor_submit(struct executor *e, struct task *task, void (*run)(struct task *task));
/* For code that is told where to post its reply. */
struct mailbox *executor_mailbox(struct executor *e);

/* A task that goes to an executor and comes back. */
struct executor_call {
    struct task task;
    void (*work)(struct executor_call *call);
    void (*reply)(struct executor_call *call);
    struct mailbox *reply_to;
};

/* Runs `work` on the executor's thread, and then `reply` on the thread that owns `reply_to`. */
void executor_call(struct executor *e, struct executor_call *call,
                   void (*work)(struct executor_call *call), struct mailbox *reply_to,
                   void (*reply)(struct executor_call *call));

/* Ends the current or the next wait, so that a tick follows. Wake-ups coalesce. */
void executor_wake(struct executor *e);

/* Readable for good from executor_stop() on, which cancels the blocking calls that watch it. */
int executor_stop_fd(const struct executor *e);
/* Sleeps through tasks and wake-ups. Returns false, early, if the executor is cancelled. */
bool executor_sleep(const struct executor *e, int ms);

/* On the executor's thread: one wait and its tasks, for a `finish` that has work to drain. */
void executor_run_once(struct executor *e, int timeout_ms);

/* Lets a thread that may block submit work, and wait for its callback on another thread. */
struct completion {
    sem_t done;
};

void completion_init(struct completion *c);
/* The waiter may free `c` at once, so this is the callback's last use of it. */
void completion_signal(struct completion *c);
/* Waits for the signal. Another use needs another completion_init(). */
void completion_wait(struct completion *c);
