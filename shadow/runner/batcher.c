#include <utlist.h>

#include "shadow/runner/queue_instance.h"

struct batch {
    struct executor_call call;
    struct runner *runner;
    struct batcher *batcher;
    bool *is_executor_busy; /* NULL if the batcher has its own */
    size_t count;
    struct job *jobs[BATCH_JOBS_MAX];
};

void batcher_add(struct batcher *batcher, struct job *job, void (*done)(struct job *job))
{
    job_begin(job, done);
    if (batcher_is_idle(batcher)) {
        DL_APPEND(job->runner->batchers.due, batcher);
    }
    job->is_waiting = true;
    DL_APPEND(batcher->waiting, job);
}

bool batcher_is_idle(const struct batcher *batcher)
{
    return batcher->waiting == NULL && !batcher->is_running;
}

void batch_share_outcome(struct job **jobs, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        jobs[i]->ok = jobs[0]->ok;
        jobs[i]->failure = jobs[0]->failure;
    }
}

static void run_batch(struct executor_call *call)
{
    struct batch *batch = CONTAINER_OF(call, struct batch, call);
    if (job_may_work(batch->jobs[0])) {
        batch->batcher->work(batch->jobs, batch->count);
    } else {
        batch_share_outcome(batch->jobs, batch->count);
    }
}

static void end_batch(struct executor_call *call)
{
    struct batch *batch = CONTAINER_OF(call, struct batch, call);
    for (size_t i = 0; i < batch->count; i++) {
        job_end(batch->jobs[i]);
    }
    batch->batcher->is_running = false;
    if (batch->batcher->waiting != NULL) {
        DL_APPEND(batch->runner->batchers.due, batch->batcher);
    }
    if (batch->is_executor_busy != NULL) {
        *batch->is_executor_busy = false;
    }
    free(batch);
}

/* Returns NULL if all are busy. */
static struct executor *take_executor(struct batchers *all, bool **is_busy)
{
    for (size_t i = 0; i < BATCH_EXECUTORS_MAX; i++) {
        if (all->executors[i] == NULL) {
            all->executors[i] = executor_new((struct executor_config){.name = "queue-batch"});
            executor_start(all->executors[i]);
        }
        if (!all->is_busy[i]) {
            all->is_busy[i] = true;
            *is_busy = &all->is_busy[i];
            return all->executors[i];
        }
    }
    return NULL;
}

static void begin_batch(struct runner *runner, struct batcher *batcher)
{
    bool *is_busy = NULL;
    struct executor *executor =
        batcher->executor != NULL ? batcher->executor : take_executor(&runner->batchers, &is_busy);
    if (executor == NULL) {
        return;
    }
    struct batch *batch = mem_alloc(sizeof *batch);
    batch->runner = runner;
    batch->batcher = batcher;
    batch->is_executor_busy = is_busy;
    while (batcher->waiting != NULL && batch->count < BATCH_JOBS_MAX) {
        struct job *job = batch->jobs[batch->count++] = batcher->waiting;
        DL_DELETE(batcher->waiting, job);
        job->is_waiting = false;
    }
    batcher->is_running = true;
    DL_DELETE(runner->batchers.due, batcher);
    executor_call(executor, &batch->call, run_batch, runner_mailbox(runner), end_batch);
}

void batchers_flush(struct runner *runner)
{
    struct batcher *batcher, *next;
    DL_FOREACH_SAFE (runner->batchers.due, batcher, next) {
        begin_batch(runner, batcher);
    }
}

void batchers_fini(struct batchers *batchers)
{
    for (size_t i = 0; i < BATCH_EXECUTORS_MAX && batchers->executors[i] != NULL; i++) {
        executor_stop(batchers->executors[i]);
        executor_free(batchers->executors[i]);
    }
}
