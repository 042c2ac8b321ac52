/*
 * thread: a thread that takes its work, and the order to stop, from a mailbox of its own.
 *
 * Its function runs the mailbox until `is_stopping`. That order waits its turn like any task, so
 * all that was posted before it is done.
 *
 * Threads  Any may post to `mailbox`. Only the thread itself reads `is_stopping`.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/mailbox.h"

struct thread {
    struct mailbox *mailbox; /* NULL before thread_init and after thread_fini */
    bool is_stopping;
    pthread_t id;
    struct task stop;
};

/* Tasks may be posted from now on, and wait for the start. */
void thread_init(struct thread *t);
void thread_fini(struct thread *t);

/* `name` has at most 15 bytes. */
void thread_start(struct thread *t, const char *name, void *(*run)(void *context), void *context);

/* Returns once it has ended. It must have been started. */
void thread_stop(struct thread *t);

/* A named thread with no mailbox, which the caller stops and joins in its own way. */
pthread_t thread_spawn(const char *name, void *(*run)(void *context), void *context);
