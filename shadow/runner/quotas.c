/* Holds workers to the cluster's quotas, which are read again every 10 s while any worker fetches.
 */
#include "shadow/runner/queue_instance.h"

enum {
    READ_INTERVAL_MS = 10000,
    WARN_INTERVAL_MS = 60000,
};

struct quotas_job {
    struct job job;
    struct describe_client_quotas_response quotas;
};

static bool read_quotas(struct job *job)
{
    return client_describe_quotas(job->runner->client, &job->arena,
                                  &((struct quotas_job *)job)->quotas, &job->failure);
}

/* After a failure, the last quotas stay in force. */
static void on_quotas_read(struct job *job)
{
    struct runner *runner = job->runner;
    struct quotas *q = &runner->quotas;
    q->due_ms = runner->time.now_ms + READ_INTERVAL_MS;
    if (job->ok) {
        quota_table_set(&q->table, &((struct quotas_job *)job)->quotas, runner->time.now_ms);
    } else if (!q->has_failed && !runner->is_stopping) {
        log_info(runner->env->log, "cannot read the cluster's quotas, to hold workers to them",
                 log_text("cause", job->failure.cause));
    }
    q->has_failed = !job->ok;
}

void quotas_refresh(struct runner *runner)
{
    if (runner->time.now_ms >= runner->quotas.due_ms && !runner->is_stopping) {
        runner->quotas.due_ms = UINT64_MAX;
        job_run(job_new(runner, NULL, sizeof(struct quotas_job)), runner->dlq_executor, read_quotas,
                on_quotas_read);
    }
}

size_t runner_quota_room(struct runner *runner, struct quota_client client)
{
    struct quotas *q = &runner->quotas;
    quotas_refresh(runner);
    return quota_table_room(&q->table, client, runner->time.now_ms);
}

void runner_quota_charge(struct runner *runner, struct quota_client client, size_t bytes)
{
    struct quotas *q = &runner->quotas;
    quota_table_charge(&q->table, client, bytes, runner->time.now_ms);
    if (bytes == 0 || quota_table_room(&q->table, client, runner->time.now_ms) > bytes / 8) {
        return;
    }
    metric_add(metrics_limit(runner->env->metrics, "consumer_byte_rate"), 1);
    if (runner->time.now_ms >= q->warn_ms) {
        q->warn_ms = runner->time.now_ms + WARN_INTERVAL_MS;
        char *client_id = slice_to_string(client.client_id);
        log_info(runner->env->log, "a worker is held to its consumer_byte_rate",
                 log_text("principal", client.user), log_text("client_id", client_id));
        free(client_id);
    }
}
