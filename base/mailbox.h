/*
 * mailbox: hands tasks to the thread that owns it. This is how holdfast's threads share work.
 *
 * A task is embedded in the struct that it is about, so posting cannot fail. Whoever posts it
 * leaves that struct alone until it comes back. Tasks run in the order of posting.
 *
 * Limits   None here: each poster bounds what it has outstanding.
 * Threads  Any may post. The owner calls mailbox_run when mailbox_fd is readable.
 */
#pragma once

#include <stddef.h>

struct task {
    void (*run)(struct task *task); /* may free or post the task again */
    struct task *next;
};

struct mailbox *mailbox_new(void);

/* The mailbox must be empty. */
void mailbox_free(struct mailbox *m);

void mailbox_post(struct mailbox *m, struct task *task, void (*run)(struct task *task));

int mailbox_fd(const struct mailbox *m);

/* Runs the tasks posted so far, and returns how many there were. */
size_t mailbox_run(struct mailbox *m);

/* For a thread with no event loop: waits for a task or the timeout (-1 for none), then runs. */
size_t mailbox_wait(struct mailbox *m, int timeout_ms);
