/*
 * loop: an event loop with a mailbox, and a way to give it a thread of its own.
 *
 * Threads  Any may post to the mailbox. All else is for the thread that runs the loop, or for
 *          anyone while none does.
 */
#pragma once

#include <event2/event.h>
#include <pthread.h>
#include <stdint.h>

#include "base/mailbox.h"

struct loop {
    struct event_base *base;
    struct mailbox *mailbox;
    struct event *mail;
    struct handshake_queue *handshakes;
    pthread_t thread;
    struct task stop;
};

void loop_init(struct loop *loop);

/* Runs the tasks that are left. */
void loop_fini(struct loop *loop);

/* Runs on the calling thread until loop_break. */
void loop_run(struct loop *loop);
void loop_break(struct loop *loop);

/* Or on a new thread, until loop_stop has let it run the tasks posted so far. */
void loop_start(struct loop *loop, const char *thread_name);
void loop_stop(struct loop *loop);

/* A timer, to be freed with event_free. `flags` is 0, or EV_PERSIST for one that repeats. */
struct event *loop_timer(struct loop *loop, short flags, event_callback_fn fire, void *context);
void loop_timer_set(struct event *timer, uint64_t delay_ms);

/* Calls back whenever `fd` is readable, until event_free. */
struct event *loop_watch(struct loop *loop, int fd, event_callback_fn ready, void *context);
