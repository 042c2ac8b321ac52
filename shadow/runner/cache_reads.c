/* Hands a queue's new payloads to the cache's file, and reads back those that are due. */
#include "shadow/runner/queue_instance.h"

struct cache_read_job {
    struct job job;
    struct queue_cache_read read;
    struct cache_frame_address addresses[QUEUE_CACHE_READ_RECORDS];
};

static bool read_file(struct job *job)
{
    struct cache_read_job *r = (struct cache_read_job *)job;
    cache_file_read(job->runner->cache_file, r->addresses, &r->read);
    return true;
}

static void on_file_read(struct job *job)
{
    struct cache_read_job *r = (struct cache_read_job *)job;
    if (job->instance->queue != NULL) {
        queue_end_cache_read(job->instance->queue, &r->read);
    }
    if (payload_cache_end_read(job->runner->cache, &r->read) > 0) {
        log_warn(job->runner->env->log,
                 "the payload cache has lost records; they are read from the log again",
                 log_text("group", job->instance->group), log_text("topic", job->instance->topic));
    }
}

void cache_reads_step(struct queue_instance *s)
{
    payload_cache_flush(&s->cache);
    if (!queue_wants_cache_read(s->queue)) {
        return;
    }
    struct cache_read_job *r = job_new(s->runner, s, sizeof *r);
    queue_begin_cache_read(s->queue, &r->read);
    for (size_t i = 0; i < r->read.count; i++) {
        r->addresses[i] = payload_cache_address(s->runner->cache, r->read.locations[i]);
    }
    job_run(&r->job, cache_file_executor(s->runner->cache_file), read_file, on_file_read);
}
