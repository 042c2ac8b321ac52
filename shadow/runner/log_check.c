/*
 * The log check. Every few seconds, and sooner for a partition that needs validation, it asks the
 * cluster whether the topic is still the same, what its leaders and offsets are, and how near
 * retention has come.
 */
#include "base/clock.h"
#include "shadow/runner/retention_check.h"

enum {
    VALIDATION_INTERVAL_MS = 250,
    BUSY_INTERVAL_MS = 2000,
    IDLE_INTERVAL_MS = 5000,
    /* OffsetForLeaderEpoch is sent for one partition at a time. Partitions that a round has no time
     * for wait for the next round. */
    EPOCHS_MS = 2000,
};

struct partition_check {
    bool needs_validation;
    int32_t leader_epoch;
    int64_t fetch_offset;
    bool is_postponed;
    bool is_answered;
    struct queue_log_facts facts;
    int64_t stable_end;
};

struct log_check_round {
    struct job job;
    struct cluster_view view;
    struct partition_check *checks; /* for the partitions that the queue had */
    size_t check_count;
    bool checks_redrive;
    struct partition_check redrive;
    struct uuid dlq_id;
    int32_t dlq_epoch;
    struct retention_check retention;
};

static uint64_t interval_ms(struct queue_instance *s);
static struct partition_check plan_partition_check(struct queue_instance *s, int32_t partition);
static bool query_cluster(struct job *job);
static bool confirm_older_epochs(struct log_check_round *r);
static size_t checked_count(const struct log_check_round *r);
static bool list_log_offsets(struct job *job, const struct topic_view *topic,
                             struct partition_check *checks, size_t count);
static void list_stable_offsets(struct log_check_round *r);
static void find_epoch_ends(struct log_check_round *r);
static void find_epoch_end(struct job *job, const struct topic_view *topic, int32_t partition,
                           struct partition_check *q);
static void check_dlq_topic(struct log_check_round *r);
static void on_cluster_queried(struct job *job);
static void apply(struct queue_instance *s, int32_t partition, const struct partition_check *q);
static void validate(struct queue_instance *s, int32_t partition,
                     const struct queue_log_facts *facts);
static void add_partitions(struct queue_instance *s, size_t count);

void log_check_step(struct queue_instance *s)
{
    if (s->log_check.is_running ||
        !queue_instance_is_due(s, s->log_check.ended_ms + interval_ms(s))) {
        return;
    }
    struct log_check_round *r = job_new(s->runner, s, sizeof *r);
    r->check_count = (size_t)queue_partition_count(s->queue);
    r->checks = arena_array(&r->job.arena, r->check_count, sizeof *r->checks);
    for (size_t i = 0; i < r->check_count; i++) {
        r->checks[i] = plan_partition_check(s, (int32_t)i);
    }
    r->checks_redrive = queue_is_redriving(s->queue);
    r->redrive = plan_partition_check(s, QUEUE_REDRIVE);
    r->retention = retention_check_plan(s);
    s->log_check.is_running = true;
    job_run(&r->job, s->executor, query_cluster, on_cluster_queried);
}

static uint64_t interval_ms(struct queue_instance *s)
{
    int32_t first = queue_is_redriving(s->queue) ? QUEUE_REDRIVE : 0;
    for (int32_t i = first; i < queue_partition_count(s->queue); i++) {
        if (queue_needs_validation(s->queue, i)) {
            return s->log_check.is_unresolved ? BUSY_INTERVAL_MS : VALIDATION_INTERVAL_MS;
        }
    }
    return s->handles.all != NULL ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS;
}

static struct partition_check plan_partition_check(struct queue_instance *s, int32_t partition)
{
    return (struct partition_check){
        .needs_validation = queue_needs_validation(s->queue, partition),
        .leader_epoch = queue_position(s->queue, partition).leader_epoch,
        .fetch_offset = queue_position(s->queue, partition).fetch_offset,
    };
}

static bool query_cluster(struct job *job)
{
    struct log_check_round *r = (struct log_check_round *)job;
    if (!job_describe(job, job->instance->topic, &r->view)) {
        return false;
    }
    if (r->view.topics[0].presence == TOPIC_ABSENT) {
        return true;
    }
    if (!confirm_older_epochs(r)) {
        return false;
    }
    if (!list_log_offsets(job, &r->view.topics[0], r->checks, checked_count(r))) {
        /* What the Metadata response alone shows must not wait for every leader to respond. */
        return true;
    }
    job->failure.cause[0] = '\0';
    list_stable_offsets(r);
    find_epoch_ends(r);
    if (r->checks_redrive) {
        check_dlq_topic(r);
    }
    retention_check_ask(&r->retention, job, &r->view.topics[0], checked_count(r));
    return true;
}

/* An earlier leader epoch than the queue has seen means a log that was restored, or a broker that
 * is cut off. Rewinding for the latter would redeliver acknowledged records. */
static bool confirm_older_epochs(struct log_check_round *r)
{
    const struct client *client = r->job.runner->client;
    for (size_t i = 0; i < checked_count(r); i++) {
        const struct partition_check *q = &r->checks[i];
        if (q->needs_validation && r->view.topics[0].partitions[i].leader_epoch < q->leader_epoch) {
            return client_confirm_view(client, &r->view, &r->job.failure) ||
                   failure_wrap(&r->job.failure, "a broker describes an earlier state of %s",
                                r->job.instance->topic);
        }
    }
    return true;
}

static size_t checked_count(const struct log_check_round *r)
{
    size_t count = r->view.topics[0].partition_count;
    return count < r->check_count ? count : r->check_count;
}

static bool list_log_offsets(struct job *job, const struct topic_view *topic,
                             struct partition_check *checks, size_t count)
{
    int64_t *starts = job_list_offsets(job, topic, count, QUEUE_ADMIN_START);
    int64_t *ends = starts != NULL ? job_list_offsets(job, topic, count, QUEUE_ADMIN_END) : NULL;
    for (size_t i = 0; ends != NULL && i < count; i++) {
        checks[i].is_answered = starts[i] >= 0 && ends[i] >= starts[i];
        checks[i].facts = (struct queue_log_facts){
            starts[i], ends[i], topic->partitions[i].leader_epoch, QUEUE_NO_OFFSET, false};
    }
    return ends != NULL;
}

/* A transaction that is open now began before the high watermarks were listed, or holds no record
 * back. */
static void list_stable_offsets(struct log_check_round *r)
{
    bool has_unread = false;
    for (size_t i = 0; i < checked_count(r); i++) {
        struct partition_check *q = &r->checks[i];
        q->stable_end = q->facts.end;
        has_unread |= q->facts.end > q->fetch_offset;
    }
    if (!has_unread) {
        return;
    }
    int64_t *ends =
        job_list_offsets(&r->job, &r->view.topics[0], checked_count(r), OFFSETS_STABLE_END);
    for (size_t i = 0; ends != NULL && i < checked_count(r); i++) {
        if (ends[i] >= 0 && ends[i] < r->checks[i].stable_end) {
            r->checks[i].stable_end = ends[i];
        }
    }
}

static void find_epoch_ends(struct log_check_round *r)
{
    uint64_t end_ms = clock_monotonic_ms() + EPOCHS_MS;
    for (size_t i = 0; i < checked_count(r); i++) {
        struct partition_check *q = &r->checks[i];
        if (!q->is_answered || !q->needs_validation || q->leader_epoch == QUEUE_NO_EPOCH ||
            q->leader_epoch == q->facts.leader_epoch) {
            continue;
        }
        q->is_postponed = clock_monotonic_ms() > end_ms;
        if (!q->is_postponed) {
            find_epoch_end(&r->job, &r->view.topics[0], (int32_t)i, q);
        }
    }
}

static void find_epoch_end(struct job *job, const struct topic_view *topic, int32_t partition,
                           struct partition_check *q)
{
    const struct client *client = job->runner->client;
    struct epoch_end end = {QUEUE_NO_EPOCH, QUEUE_NO_OFFSET};
    q->is_answered =
        client_epoch_end(client, topic, partition, q->leader_epoch, &end, &job->failure);
    q->facts.epoch_end = end.end_offset;
    q->facts.knows_epoch = end.leader_epoch == q->leader_epoch;
}

static void check_dlq_topic(struct log_check_round *r)
{
    struct cluster_view view;
    if (!job_describe(&r->job, r->job.instance->dlq_topic, &view)) {
        return;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        failure_set(&r->job.failure, "%s was deleted while records were being redriven from it",
                    r->job.instance->dlq_topic);
    } else if (list_log_offsets(&r->job, &view.topics[0], &r->redrive, 1)) {
        r->dlq_id = view.topics[0].id;
        r->dlq_epoch = r->redrive.facts.leader_epoch;
        r->redrive.facts.leader_epoch = QUEUE_NO_EPOCH;
    }
}

static void on_cluster_queried(struct job *job)
{
    struct log_check_round *r = (struct log_check_round *)job;
    struct queue_instance *s = job->instance;
    s->log_check.is_running = false;
    s->log_check.ended_ms = s->runner->time.now_ms;
    if (s->queue == NULL || s->runner->is_stopping || !queue_instance_trusts_cluster(s)) {
        return;
    }
    bool has_failed = job->failure.cause[0] != '\0';
    s->log_check.is_unresolved = has_failed;
    summary_alarm(s, ALARM_CLUSTER, has_failed ? job->failure.cause : NULL);
    if (!job->ok) {
        return;
    }
    const struct topic_view *topic = &r->view.topics[0];
    if (topic->presence == TOPIC_ABSENT) {
        queue_instance_fail(s, RUNNER_NO_TOPIC, "the topic was deleted");
        return;
    }
    if (!queue_instance_is_same_log(s->queue, &r->view)) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "the topic or the cluster was replaced");
        return;
    }
    for (int32_t i = 0; (size_t)i < checked_count(r); i++) {
        apply(s, i, &r->checks[i]);
        reading_observe_epoch(s, i, topic->partitions[i].leader_epoch);
        if (!queue_observe_epoch(s->queue, i, topic->partitions[i].leader_epoch)) {
            reading_stop(s, i);
        }
    }
    if (r->redrive.is_answered && dead_letters_follow_topic(s, r->dlq_id)) {
        apply(s, QUEUE_REDRIVE, &r->redrive);
        reading_observe_epoch(s, QUEUE_REDRIVE, r->dlq_epoch);
    }
    retention_check_apply(&r->retention, s);
    add_partitions(s, topic->partition_count);
}

static void apply(struct queue_instance *s, int32_t partition, const struct partition_check *q)
{
    struct partition_io *state = queue_instance_partition(s, partition);
    state->has_leader = q->is_answered;
    if (!q->is_answered) {
        s->log_check.is_unresolved |= q->needs_validation;
        return;
    }
    if (state->size != NULL) {
        log_size_trim(state->size, q->facts.start,
                      q->facts.end < state->high_watermark ? q->facts.end : INT64_MAX);
    }
    if (q->stable_end != state->last_stable_offset ||
        state->last_stable_offset == state->high_watermark) {
        state->open_since_ms = s->runner->time.now_ms;
    }
    state->log_start = q->facts.start;
    state->high_watermark = q->facts.end;
    state->last_stable_offset = q->stable_end;
    if (!queue_needs_validation(s->queue, partition)) {
        queue_observe_start(s->queue, partition, q->facts.start);
    } else if (q->needs_validation && !q->is_postponed) {
        validate(s, partition, &q->facts);
    }
    if (partition != QUEUE_REDRIVE && !queue_needs_validation(s->queue, partition)) {
        queue_observe_end(s->queue, partition, q->stable_end);
    }
}

static void validate(struct queue_instance *s, int32_t partition,
                     const struct queue_log_facts *facts)
{
    reading_stop(s, partition);
    int64_t target = queue_rewind_target(s->queue, partition, facts);
    if (target != QUEUE_NO_OFFSET) {
        log_warn(s->runner->env->log, "rewound a queue", log_text("group", s->group),
                 log_text("topic", partition == QUEUE_REDRIVE ? s->dlq_topic : s->topic),
                 log_number("partition", partition == QUEUE_REDRIVE ? 0 : partition),
                 log_number("from", queue_position(s->queue, partition).fetch_offset),
                 log_number("to", target), log_text("cause", "the log was truncated or replaced"));
        queue_instance_recall(s, RUNNER_UNAVAILABLE, "the log was truncated or replaced");
    }
    queue_validate(s->queue, partition, facts);
}

static void add_partitions(struct queue_instance *s, size_t count)
{
    int32_t first = queue_partition_count(s->queue);
    if (count <= (size_t)first) {
        return;
    }
    reading_close(s); /* a new Kafka consumer learns the new partitions at once */
    while ((size_t)queue_partition_count(s->queue) < count) {
        queue_add_partition(s->queue, 0, QUEUE_NO_EPOCH);
    }
    queue_instance_add_partitions(s, first);
}
