/* Jobs: calls that block. Each runs on an executor, and its `done` on the runner's thread. */
#include "shadow/client/topic_facts.h"
#include "shadow/gate/gate.h"
#include "shadow/runner/queue_instance.h"

void *job_new(struct runner *runner, struct queue_instance *instance, size_t size)
{
    struct job *job = mem_alloc(size);
    job->runner = runner;
    job->instance = instance;
    return job;
}

void job_begin(struct job *job, void (*done)(struct job *job))
{
    job->done = done;
    job->is_running = true;
    job->error_kind = RUNNER_UNAVAILABLE;
    job->runner->jobs++;
    if (job->instance != NULL) {
        job->instance->jobs++;
    }
}

void job_end(struct job *job)
{
    job->is_running = false;
    job->runner->jobs--;
    if (job->instance != NULL) {
        job->instance->jobs--;
        queue_instance_schedule(job->instance);
    }
    if (job->done != NULL) {
        job->done(job);
    }
    if (!job->is_running) {
        arena_fini(&job->arena);
        free(job);
    }
}

static void end_posted(struct task *task)
{
    job_end(CONTAINER_OF(task, struct job, call.task));
}

void job_end_later(struct job *job)
{
    mailbox_post(runner_mailbox(job->runner), &job->call.task, end_posted);
}

bool job_may_work(struct job *job)
{
    job->ok = !job->runner->is_stopping || job->outlasts_stop ||
              failure_set(&job->failure, "holdfast is stopping");
    return job->ok;
}

static void run_work(struct executor_call *call)
{
    struct job *job = CONTAINER_OF(call, struct job, call);
    job->ok = job_may_work(job) && job->work(job);
}

static void end_call(struct executor_call *call)
{
    job_end(CONTAINER_OF(call, struct job, call));
}

void job_run(struct job *job, struct executor *executor, bool (*work)(struct job *job),
             void (*done)(struct job *job))
{
    job->work = work;
    job_begin(job, done);
    executor_call(executor, &job->call, run_work, runner_mailbox(job->runner), end_call);
}

struct store *job_store(struct job *job)
{
    struct runner *runner = job->runner;
    if (runner->store == NULL) {
        runner->store = store_connect(runner->env, &job->failure);
    }
    return runner->store;
}

bool job_check_store(struct job *job, enum store_result result)
{
    if (result == STORE_FAILED) {
        store_close(job->runner->store);
        job->runner->store = NULL;
    } else if (result == STORE_CONFLICT) {
        failure_set(&job->failure, "the store was rolled back, replaced or taken over");
    }
    return result == STORE_OK;
}

bool job_describe(struct job *job, const char *topic, struct cluster_view *view)
{
    const struct client *client = job->runner->client;
    if (!client_describe_topics(client, &topic, 1, &job->arena, view, &job->failure)) {
        return failure_wrap(&job->failure, "cannot describe %s", topic);
    }
    return job_check_view(job, view);
}

bool job_check_view(struct job *job, struct cluster_view *view)
{
    const char *topic = view->topics[0].name;
    struct gate *gate = job->runner->gate;
    if (gate != NULL) {
        gate_see_cluster(gate, slice_of(view->cluster_id));
        if (gate_posture(gate).stage == GATE_HELD) {
            return failure_set(&job->failure, "the recovery gate holds it: see holdfast status");
        }
    }
    const struct topic_view *found = &view->topics[0];
    if (found->presence == TOPIC_UNKNOWN ||
        (found->presence == TOPIC_PRESENT && found->partition_count == 0)) {
        return failure_set(&job->failure,
                           "the broker would not describe %s: it may be new, or the user in "
                           "upstream.credentials may lack Describe on it",
                           topic);
    }
    if (found->partition_count > QUEUE_PARTITIONS_MAX) {
        job->error_kind = RUNNER_REFUSED;
        return failure_set(&job->failure, "%s has more than %d partitions", topic,
                           QUEUE_PARTITIONS_MAX);
    }
    view->cluster_id = view->cluster_id != NULL ? view->cluster_id : "";
    return true;
}

bool job_fail_request(struct job *job, const struct queue_admin *admin, const char *attempt)
{
    job->error_kind = queue_admin_was_denied(admin) ? RUNNER_REFUSED : RUNNER_UNAVAILABLE;
    return failure_wrap(&job->failure, "cannot %s", attempt);
}

bool job_read_settings(struct job *job, const char *topic, struct property *settings)
{
    bool is_forbidden = false;
    if (topic_facts_read_settings(job->runner->client, topic, settings, &is_forbidden, &job->arena,
                                  &job->failure)) {
        return true;
    }
    job->error_kind = is_forbidden ? RUNNER_REFUSED : RUNNER_UNAVAILABLE;
    return failure_wrap(&job->failure, "cannot read the configuration of %s", topic);
}

int64_t *job_list_offsets(struct job *job, const struct topic_view *topic, size_t count,
                          int64_t time)
{
    return job_list_offsets_with(job, job->instance->admin, topic, count, time);
}

int64_t *job_list_offsets_with(struct job *job, struct queue_admin *admin,
                               const struct topic_view *topic, size_t count, int64_t time)
{
    int64_t *offsets = arena_array(&job->arena, count, sizeof *offsets);
    for (size_t i = 0; i < count; i++) {
        offsets[i] = topic->partitions[i].leader >= 0 ? time : QUEUE_ADMIN_SKIP;
    }
    if (!queue_admin_find_offsets_in_view(admin, topic, count, offsets, &job->failure)) {
        job_fail_request(job, admin, "list the log's offsets");
        return NULL;
    }
    return offsets;
}
