/*
 * How an order is carried out. Only shadow/runner includes this.
 *
 * The station calls its first order's `resume` at every step, unless that order has a job running.
 * `resume` then waits, moves on by setting another, starts a job, or ends the order.
 */
#pragma once

#include "shadow/runner/commands.h"
#include "shadow/runner/queue_instance.h"

struct order_job {
    struct job job;
    struct runner_order *order;
    void (*then)(struct order_job *job);
    struct cluster_view view;
    int64_t *offsets;
};

void order_end(struct runner_order *order);
PRINTF_LIKE(3)
void order_fail(struct runner_order *order, enum order_outcome outcome, const char *format, ...);
/* Whether the queue is loaded. If it is down rather than loading, the order has been failed. */
MUST_USE bool order_has_queue(struct runner_order *order);
/* Ends the order once what it has changed is in the store. */
void order_end_when_saved(struct runner_order *order);
/* If `work` fails, so does the order. Otherwise `then` is called, on the runner's thread. */
void order_run(struct runner_order *order, struct crew *crew, bool (*work)(struct job *job),
               void (*then)(struct order_job *job));

/* commands_dead_letters.c */
void order_list_letters(struct runner_order *order);
void order_redrive(struct runner_order *order);

/* commands_position.c */
void order_replay(struct runner_order *order);
void order_seek(struct runner_order *order);
void order_remove(struct runner_order *order);
