/*
 * Retires a queue that has no worker and whose topic is gone. It is unloaded like an abandoned one.
 * Its state is kept for a week, because a topic that was deleted by mistake may be restored, and
 * must then be worked from its start. After that the queue is deleted.
 */
#include <inttypes.h>

#include "base/shell.h"
#include "shadow/runner/queue_instance.h"

enum {
    KEPT_MS = 7 * 24 * 3600 * 1000
};

struct retire_job {
    struct job job;
    int64_t unix_ms;
    uint64_t unfinished;
    struct runner_row row;
    bool is_news;
    bool is_deleted;
};

static bool update_row(struct retire_job *r, struct store *store, struct queue_rows *rows)
{
    struct job *job = &r->job;
    struct slice name = slice_of(job->instance->store_namespace);
    struct store_version version;
    if (!job_check_store(job, store_snapshot(store, name, slice_of(RUNNER_ROW_KEY), &version,
                                             runner_row_collect, rows, &job->failure)) ||
        !runner_row_take(rows, &r->row, &job->failure) || !owner_epoch_check(job)) {
        return false;
    }
    r->is_news = r->row.retired_ms == 0;
    r->is_deleted = version.token == 0 || (!r->is_news && r->unix_ms - r->row.retired_ms > KEPT_MS);
    if (r->is_deleted) {
        return version.token == 0 ||
               job_check_store(job, store_erase(store, name, &version, &job->failure));
    }
    if (!r->is_news) {
        return true;
    }
    r->row = (struct runner_row){.abandoned_ms = r->row.abandoned_ms,
                                 .retired_ms = r->unix_ms,
                                 .retired_unfinished = r->unfinished};
    queue_rows_fini(rows);
    runner_row_add(&r->row, rows);
    return job_check_store(
        job, store_commit(store, name, &version, rows->items, rows->count, &job->failure));
}

static bool write_retirement(struct job *job)
{
    struct store *store = job_store(job);
    struct queue_rows rows = {0};
    bool ok = store != NULL && update_row((struct retire_job *)job, store, &rows);
    queue_rows_fini(&rows);
    return ok;
}

static void on_written(struct job *job)
{
    const struct retire_job *r = (struct retire_job *)job;
    struct queue_instance *s = job->instance;
    struct log *log = s->runner->env->log;
    if (!job->ok) {
        queue_instance_fail(s, job->error_kind, job->failure.cause);
        return;
    }
    if (r->is_deleted) {
        log_info(log, "deleted a retired queue", log_text("group", s->group),
                 log_text("topic", s->topic));
        queue_instance_forget(s);
        return;
    }
    if (r->is_news) {
        log_info(log, "retired a queue whose topic is gone", log_text("group", s->group),
                 log_text("topic", s->topic));
    }
    struct failure lost;
    struct buffer names = {0};
    shell_append_operands(&names, s->group, s->topic);
    failure_set(&lost,
                "its topic was deleted with %" PRIu64 " records unfinished: restore the topic, or "
                "remove the queue with `holdfast queue delete %s`",
                r->row.retired_unfinished, buffer_string(&names));
    buffer_fini(&names);
    for (enum alarm alarm = 0; alarm < ALARM_COUNT; alarm++) {
        bool is_raised = alarm == ALARM_RETIRED && r->row.retired_unfinished > 0;
        summary_alarm(s, alarm, is_raised ? lost.cause : NULL);
    }
    s->row = r->row;
    s->idle.is_retired = true;
    s->idle.partition_count = 0;
    abandoned_unload(s);
}

void retire_begin(struct queue_instance *s)
{
    struct retire_job *r = job_new(s->runner, s, sizeof *r);
    r->unix_ms = s->runner->time.unix_ms;
    r->unfinished = s->summary.stats.unfinished + s->summary.unread;
    job_run(&r->job, s->runner->store_executor, write_retirement, on_written);
}
