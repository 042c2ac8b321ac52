/* The producers that write all queues' dead letters. Closing one waits for librdkafka's threads,
 * which may be in a DNS look-up, so that is never done on the runner's thread. */
#include <utlist.h>

#include "shadow/runner/dead_letters.h"

/* A retired producer lasts until its writes have ended, which takes at most PRODUCER_WRITE_MS. */
struct retired_producer {
    struct producer *producer;
    struct retired_producer *next;
};

struct dlq_producers {
    struct producer *open[PRODUCER_STYLE_COUNT];
    struct retired_producer *retired;
};

struct close_producer_job {
    struct job job;
    struct producer *producer;
};

struct dlq_producers *dlq_producers_new(void)
{
    return mem_alloc(sizeof(struct dlq_producers));
}

void dlq_producers_free(struct dlq_producers *producers)
{
    for (size_t i = 0; i < PRODUCER_STYLE_COUNT; i++) {
        producer_close(producers->open[i]);
    }
    struct retired_producer *retired, *next;
    LL_FOREACH_SAFE (producers->retired, retired, next) {
        producer_close(retired->producer);
        free(retired);
    }
    free(producers);
}

struct producer *dlq_producers_get(struct runner *runner, enum producer_style style,
                                   producer_delivery_fn *answer, struct failure *failure)
{
    struct producer **producer = &runner->producers->open[style];
    if (*producer == NULL) {
        *producer = producer_open(runner->env, style, answer, runner_wake, runner, failure);
    }
    return *producer;
}

void dlq_producers_retire(struct runner *runner)
{
    struct dlq_producers *producers = runner->producers;
    for (size_t i = 0; i < PRODUCER_STYLE_COUNT; i++) {
        if (producers->open[i] != NULL) {
            struct retired_producer *retired = mem_alloc(sizeof *retired);
            retired->producer = producers->open[i];
            LL_PREPEND(producers->retired, retired);
            producers->open[i] = NULL;
            runner_wake(runner);
        }
    }
}

void dlq_producers_cancel(struct runner *runner)
{
    dlq_producers_retire(runner);
    struct retired_producer *retired;
    LL_FOREACH (runner->producers->retired, retired) {
        producer_cancel(retired->producer);
    }
}

static bool close_producer(struct job *job)
{
    producer_close(((struct close_producer_job *)job)->producer);
    return true;
}

void dlq_producers_poll(struct runner *runner)
{
    struct dlq_producers *producers = runner->producers;
    for (size_t i = 0; i < PRODUCER_STYLE_COUNT; i++) {
        if (producers->open[i] != NULL) {
            producer_poll(producers->open[i]);
        }
    }
    for (struct retired_producer **link = &producers->retired; *link != NULL;) {
        struct retired_producer *retired = *link;
        producer_poll(retired->producer);
        if (!producer_is_idle(retired->producer)) {
            link = &retired->next;
            continue;
        }
        struct close_producer_job *closing = job_new(runner, NULL, sizeof *closing);
        closing->producer = retired->producer;
        closing->job.outlasts_stop = true;
        job_run(&closing->job, runner->dlq_executor, close_producer, NULL);
        *link = retired->next;
        free(retired);
    }
}
