/* Creates a dead-letter topic, and checks that one which exists can take dead letters. */
#include "shadow/runner/dead_letter_topic.h"

#include <inttypes.h>

#include "base/bounds.h"
#include "base/clock.h"
#include "base/format.h"
#include "shadow/client/topic_facts.h"
#include "shadow/runner/dead_letters.h"

enum {
    HEADER_ROOM_BYTES = 64 * 1024,         /* a group's name alone may have 32 KiB */
    KAFKA_DEFAULT_MESSAGE_BYTES = 1000012, /* the lowest that any release has had */
    REQUEST_TIMEOUT_MS = 5000,
};

const struct property dlq_topic_retention[] = {
    {"cleanup.policy", "delete"},
    {"retention.ms", "-1"},
    {"retention.bytes", "-1"},
    {NULL, NULL},
};

static const char *size_text(struct arena *arena, int64_t bytes)
{
    return arena_format(arena, "%" PRId64, smaller_signed(bytes, INT32_MAX));
}

/* `copied` has the source's max.message.bytes and then its min.insync.replicas, where known. */
static struct dlq_topic_plan plan_of(int32_t replicas, const struct property *copied,
                                     struct arena *arena)
{
    struct dlq_topic_plan plan = {.replicas = replicas};
    struct property *next = plan.settings;
    for (const struct property *p = dlq_topic_retention; p->name != NULL; p++) {
        *next++ = *p;
    }
    int64_t bytes = 0;
    if (slice_to_int64(slice_of(copied[0].value), &bytes)) {
        *next++ = (struct property){
            copied[0].name, size_text(arena, smaller_signed(bytes, INT32_MAX) + HEADER_ROOM_BYTES)};
    }
    if (copied[1].value != NULL) {
        *next = (struct property){copied[1].name, arena_string(arena, slice_of(copied[1].value))};
    }
    return plan;
}

static bool create(struct job *job, struct queue_admin *admin, const char *name,
                   const struct dlq_topic_plan *plan)
{
    if (!queue_admin_create_topic(admin, name, plan->replicas, plan->settings, &job->failure)) {
        return job_fail_request(job, admin, "create it");
    }
    if (queue_admin_has_created(admin)) {
        log_info(job->runner->env->log, "created a dead-letter topic", log_text("topic", name));
    }
    return true;
}

static bool create_for_queue(struct job *job, const char *name)
{
    struct queue_instance *s = job->instance;
    struct cluster_view view;
    if (!job_describe(job, s->topic, &view)) {
        return false;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        return failure_set(&job->failure, "the topic %s does not exist", s->topic);
    }
    struct property copied[] = {
        {"max.message.bytes", NULL}, {"min.insync.replicas", NULL}, {NULL, NULL}};
    if (!job_read_settings(job, s->topic, copied) || !owner_epoch_check(job)) {
        return false;
    }
    struct dlq_topic_plan plan =
        plan_of((int32_t)view.topics[0].partitions[0].replica_count, copied, &job->arena);
    if (create(job, s->admin, name, &plan)) {
        return true;
    }
    if (queue_admin_was_refused(s->admin)) {
        struct failure refusal = job->failure;
        failure_set(&job->failure,
                    "%.400s (create it yourself, or set the queue's dead_letter_topic to another "
                    "name)",
                    refusal.cause);
    }
    return false;
}

/*
 * A dead letter can outgrow its record by any amount: the producer may have compressed better, or
 * the brokers may compress again. So the limit doubles until the dead letter fits, as it must
 * uncompressed. A limit below both the source's and Kafka's default is somebody's choice, and
 * stays.
 */
static bool raise_size_limit(struct job *job, const char *name, int64_t limit, size_t refused_bytes)
{
    struct queue_instance *s = job->instance;
    struct property source[] = {{"max.message.bytes", NULL}, {NULL, NULL}};
    int64_t source_limit = 0;
    if (!job_read_settings(job, s->topic, source)) {
        return false;
    }
    int64_t enough = (int64_t)refused_bytes + HEADER_ROOM_BYTES;
    if (!slice_to_int64(slice_of(source[0].value), &source_limit) || limit >= enough ||
        limit < smaller_signed(source_limit, KAFKA_DEFAULT_MESSAGE_BYTES)) {
        return true;
    }
    int64_t least = smaller_signed(source_limit, INT32_MAX) + HEADER_ROOM_BYTES;
    int64_t doubled = smaller_signed(2 * limit, enough);
    struct property raised = {source[0].name,
                              size_text(&job->arena, doubled > least ? doubled : least)};
    if (!queue_admin_set_config(s->admin, name, raised, &job->failure)) {
        return job_fail_request(
            job, s->admin,
            arena_format(&job->arena,
                         "raise its max.message.bytes to %s for a letter that is "
                         "too large",
                         raised.value));
    }
    log_info(job->runner->env->log, "raised a dead-letter topic's max.message.bytes",
             log_text("topic", name), log_number("from", limit), log_text("to", raised.value));
    return true;
}

bool dlq_topic_describe(struct job *job, const char *name, struct cluster_view *view)
{
    if (topic_name_is_valid(slice_of(name))) {
        return job_describe(job, name, view);
    }
    struct topic_view *absent = arena_array(&job->arena, 1, sizeof *absent);
    *absent = (struct topic_view){.name = name, .presence = TOPIC_ABSENT};
    *view = (struct cluster_view){.cluster_id = "", .topics = absent, .topic_count = 1};
    return true;
}

bool dlq_topic_prepare(struct job *job, const char *name, size_t refused_bytes)
{
    if (!topic_name_is_valid(slice_of(name))) {
        return failure_set(&job->failure, "Kafka allows no topic so long a name: set the queue's "
                                          "dead_letter_topic to another");
    }
    struct cluster_view view;
    if (!job_describe(job, name, &view)) {
        return false;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        return create_for_queue(job, name);
    }
    struct property settings[] = {
        {"cleanup.policy", NULL}, {"max.message.bytes", NULL}, {NULL, NULL}};
    if (!job_read_settings(job, name, settings)) {
        return job->error_kind ==
               RUNNER_REFUSED; /* a topic that holdfast may not describe is trusted */
    }
    if (settings[0].value != NULL && strstr(settings[0].value, "compact") != NULL) {
        return failure_set(&job->failure, "it is compacted, so letters of one key would erase each "
                                          "other: set its cleanup.policy to delete");
    }
    /* The other dead letters can be written even if raising the limit fails, so that failure is
     * only reported. */
    int64_t limit = 0;
    if (refused_bytes == 0 || !slice_to_int64(slice_of(settings[1].value), &limit) ||
        raise_size_limit(job, name, smaller_signed(limit, INT32_MAX), refused_bytes)) {
        job->failure.cause[0] = '\0';
    }
    return true;
}

/* Clients' requests. */

struct dead_letter_topic_job {
    struct job job;
    struct dlq_topic_request *request;
};

/* If the source topic does not exist yet, or holdfast may not describe it, the cluster's defaults
 * apply. */
static bool plan_for_client(struct job *job)
{
    struct dlq_topic_request *request = ((struct dead_letter_topic_job *)job)->request;
    struct runner *runner = job->runner;
    if (clock_monotonic_ms() - request->asked_ms > REQUEST_TIMEOUT_MS) {
        return false;
    }
    int32_t replicas = -1;
    struct property copied[] = {
        {"max.message.bytes", NULL}, {"min.insync.replicas", NULL}, {NULL, NULL}};
    struct cluster_view view;
    if (request->source != NULL) {
        if (!client_describe_topics(runner->client, &request->source, 1, &job->arena, &view,
                                    &job->failure)) {
            return false;
        }
        if (view.topics[0].presence == TOPIC_PRESENT && view.topics[0].partition_count > 0) {
            replicas = (int32_t)view.topics[0].partitions[0].replica_count;
            if (!job_read_settings(job, request->source, copied) &&
                job->error_kind != RUNNER_REFUSED) {
                return false;
            }
        }
    }
    request->plan = plan_of(replicas, copied, &request->arena);
    if (!request->creates) {
        return true;
    }
    struct queue_admin *admin = queue_admin_new(runner->client, "holdfast");
    bool is_settled = create(job, admin, request->name, &request->plan) ||
                      queue_admin_was_denied(admin) || queue_admin_was_refused(admin);
    queue_admin_free(admin);
    return is_settled;
}

static void tell_client(struct task *task)
{
    struct dlq_topic_request *request = CONTAINER_OF(task, struct dlq_topic_request, task);
    request->done(request);
}

static void planned(struct job *job)
{
    struct dlq_topic_request *request = ((struct dead_letter_topic_job *)job)->request;
    request->has_plan = job->ok;
    mailbox_post(request->mailbox, &request->task, tell_client);
}

static void begin_planning(struct task *task)
{
    struct dlq_topic_request *request = CONTAINER_OF(task, struct dlq_topic_request, task);
    struct runner *runner = request->runner;
    if (runner->is_stopping || runner->has_stopped) {
        mailbox_post(request->mailbox, &request->task, tell_client);
        return;
    }
    struct dead_letter_topic_job *planning = job_new(runner, NULL, sizeof *planning);
    planning->request = request;
    job_run(&planning->job, runner->dlq_executor, plan_for_client, planned);
}

void runner_plan_dlq_topic(struct runner *runner, struct dlq_topic_request *request)
{
    request->runner = runner;
    request->has_plan = false;
    request->asked_ms = clock_monotonic_ms();
    mailbox_post(runner_mailbox(runner), &request->task, begin_planning);
}
