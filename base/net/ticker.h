/*
 * ticker: a repeating timer that costs nothing between its ticks.
 *
 * With one of libevent's timers pending, every wait for events has a timeout, and the kernel arms
 * and cancels a timer for each. A relay loop waits twice for every request.
 *
 * Invariants  Ticks that a stall has missed count as one.
 * Threads     Only its loop.
 */
#pragma once

#include <stdbool.h>

#include "base/net/loop.h"

struct ticker {
    struct event *expiry;
    void (*tick)(void *context);
    void *context;
    bool is_running;
};

void ticker_init(struct ticker *t, struct loop *loop, void (*tick)(void *context), void *context);
void ticker_fini(struct ticker *t);

/* Does nothing to one that is running. */
void ticker_start(struct ticker *t, uint64_t period_ms);
void ticker_stop(struct ticker *t);
