/* The producers that write all queues' dead letters. Closing one waits for librdkafka's threads,
 * which may be in a DNS look-up, so that is never done on the runner's thread. */
#include <utlist.h>

#include "shadow/runner/dead_letters.h"

/* It lasts until its letters are answered, which takes at most PRODUCER_WRITE_MS. */
struct retired_outbox {
    struct producer *outbox;
    struct retired_outbox *next;
};

struct outboxes {
    struct producer *open[PRODUCER_STYLE_COUNT];
    struct retired_outbox *retired;
};

struct closing_outbox {
    struct job job;
    struct producer *outbox;
};

struct outboxes *outboxes_new(void)
{
    return mem_alloc(sizeof(struct outboxes));
}

void outboxes_free(struct outboxes *outboxes)
{
    for (size_t i = 0; i < PRODUCER_STYLE_COUNT; i++) {
        producer_close(outboxes->open[i]);
    }
    struct retired_outbox *retired, *next;
    LL_FOREACH_SAFE (outboxes->retired, retired, next) {
        producer_close(retired->outbox);
        free(retired);
    }
    free(outboxes);
}

struct producer *outboxes_get(struct runner *runner, enum producer_style style,
                              producer_answer *answer, struct failure *failure)
{
    struct producer **outbox = &runner->outboxes->open[style];
    if (*outbox == NULL) {
        *outbox = producer_open(runner->env, style, answer, runner_wake, runner, failure);
    }
    return *outbox;
}

void outboxes_retire(struct runner *runner)
{
    struct outboxes *outboxes = runner->outboxes;
    for (size_t i = 0; i < PRODUCER_STYLE_COUNT; i++) {
        if (outboxes->open[i] != NULL) {
            struct retired_outbox *retired = mem_alloc(sizeof *retired);
            retired->outbox = outboxes->open[i];
            LL_PREPEND(outboxes->retired, retired);
            outboxes->open[i] = NULL;
            runner_wake(runner);
        }
    }
}

void runner_close_outboxes(struct runner *runner)
{
    outboxes_retire(runner);
    struct retired_outbox *retired;
    LL_FOREACH (runner->outboxes->retired, retired) {
        producer_cancel(retired->outbox);
    }
}

static bool close_outbox(struct job *job)
{
    producer_close(((struct closing_outbox *)job)->outbox);
    return true;
}

void outboxes_poll(struct runner *runner)
{
    struct outboxes *outboxes = runner->outboxes;
    for (size_t i = 0; i < PRODUCER_STYLE_COUNT; i++) {
        if (outboxes->open[i] != NULL) {
            producer_poll(outboxes->open[i]);
        }
    }
    for (struct retired_outbox **link = &outboxes->retired; *link != NULL;) {
        struct retired_outbox *retired = *link;
        producer_poll(retired->outbox);
        if (!producer_is_idle(retired->outbox)) {
            link = &retired->next;
            continue;
        }
        struct closing_outbox *closing = job_new(runner, NULL, sizeof *closing);
        closing->outbox = retired->outbox;
        closing->job.outlasts_stop = true;
        job_run(&closing->job, runner->letter_executor, close_outbox, NULL);
        *link = retired->next;
        free(retired);
    }
}
