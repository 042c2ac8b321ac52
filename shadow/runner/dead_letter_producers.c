/* The producers that write all queues' dead letters. Closing one waits for librdkafka's threads,
 * which may be in a DNS look-up, so that is never done on the runner's thread. */
#include <utlist.h>

#include "shadow/runner/dead_letters.h"

/* It lasts until its letters are answered, which takes at most OUTBOX_WRITE_MS. */
struct retired_outbox {
    struct outbox *outbox;
    struct retired_outbox *next;
};

struct outboxes {
    struct outbox *open[OUTBOX_STYLE_COUNT];
    struct retired_outbox *retired;
};

struct closing_outbox {
    struct job job;
    struct outbox *outbox;
};

struct outboxes *outboxes_new(void)
{
    return mem_alloc(sizeof(struct outboxes));
}

void outboxes_free(struct outboxes *outboxes)
{
    for (size_t i = 0; i < OUTBOX_STYLE_COUNT; i++) {
        outbox_close(outboxes->open[i]);
    }
    struct retired_outbox *retired, *next;
    LL_FOREACH_SAFE (outboxes->retired, retired, next) {
        outbox_close(retired->outbox);
        free(retired);
    }
    free(outboxes);
}

struct outbox *outboxes_get(struct runner *runner, enum outbox_style style, outbox_answer *answer,
                            struct failure *failure)
{
    struct outbox **outbox = &runner->outboxes->open[style];
    if (*outbox == NULL) {
        *outbox = outbox_open(runner->env, style, answer, runner_wake, runner, failure);
    }
    return *outbox;
}

void outboxes_retire(struct runner *runner)
{
    struct outboxes *outboxes = runner->outboxes;
    for (size_t i = 0; i < OUTBOX_STYLE_COUNT; i++) {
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
        outbox_cancel(retired->outbox);
    }
}

static bool close_outbox(struct job *job)
{
    outbox_close(((struct closing_outbox *)job)->outbox);
    return true;
}

void outboxes_poll(struct runner *runner)
{
    struct outboxes *outboxes = runner->outboxes;
    for (size_t i = 0; i < OUTBOX_STYLE_COUNT; i++) {
        if (outboxes->open[i] != NULL) {
            outbox_poll(outboxes->open[i]);
        }
    }
    for (struct retired_outbox **link = &outboxes->retired; *link != NULL;) {
        struct retired_outbox *retired = *link;
        outbox_poll(retired->outbox);
        if (!outbox_is_idle(retired->outbox)) {
            link = &retired->next;
            continue;
        }
        struct closing_outbox *closing = job_new(runner, NULL, sizeof *closing);
        closing->outbox = retired->outbox;
        closing->job.outlasts_stop = true;
        job_run(&closing->job, &runner->letter_crew, close_outbox, NULL);
        *link = retired->next;
        free(retired);
    }
}
