/*
 * The log check. Every few seconds, and sooner for a partition that needs validation, it asks the
 * cluster whether the topic is still the same, what its leaders and offsets are, and how near
 * retention has come. All queues ask that together; see topic_lookup.h.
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
    bool is_postponed;
    bool is_answered;
    struct queue_log_facts facts;
    int64_t stable_end;
};

struct log_check_round {
    struct topic_lookup lookup;
    struct partition_check *checks; /* for the partitions that the queue had */
    bool checks_redrive;
    struct partition_check redrive;
    struct uuid dlq_id;
    int32_t dlq_epoch;
};

static uint64_t due_ms(struct queue_instance *s);
static struct partition_check plan_partition_check(struct queue_instance *s, int32_t partition);
static void on_looked_up(struct job *job);
static bool ask_rest(struct job *job);
static bool confirm_older_epochs(struct log_check_round *r);
static void find_epoch_ends(struct log_check_round *r);
static void find_epoch_end(struct job *job, const struct topic_view *topic, int32_t partition,
                           struct partition_check *q);
static void check_dlq_topic(struct log_check_round *r);
static void conclude(struct job *job);
static void apply(struct queue_instance *s, int32_t partition, const struct partition_check *q);
static void validate(struct queue_instance *s, int32_t partition,
                     const struct queue_log_facts *facts);
static void add_partitions(struct queue_instance *s, size_t count);

void log_check_step(struct queue_instance *s)
{
    if (s->log_check.is_running || !queue_instance_is_due(s, due_ms(s))) {
        return;
    }
    struct log_check_round *r = job_new(s->runner, s, sizeof *r);
    size_t count = r->lookup.partition_count = (size_t)queue_partition_count(s->queue);
    r->checks = arena_array(&r->lookup.job.arena, count, sizeof *r->checks);
    for (size_t i = 0; i < count; i++) {
        r->checks[i] = plan_partition_check(s, (int32_t)i);
    }
    r->checks_redrive = queue_is_redriving(s->queue);
    r->redrive = plan_partition_check(s, QUEUE_REDRIVE);
    retention_check_plan(s, &r->lookup);
    s->log_check.is_running = true;
    topic_lookup_run(&r->lookup, s->topic, on_looked_up);
}

static uint64_t due_ms(struct queue_instance *s)
{
    uint64_t ended_ms = s->log_check.ended_ms;
    if (ended_ms == 0) {
        return 0;
    }
    int32_t first = queue_is_redriving(s->queue) ? QUEUE_REDRIVE : 0;
    for (int32_t i = first; i < queue_partition_count(s->queue); i++) {
        if (queue_needs_validation(s->queue, i)) {
            return s->log_check.is_unresolved ? runner_next_round_ms(ended_ms, BUSY_INTERVAL_MS)
                                              : ended_ms + VALIDATION_INTERVAL_MS;
        }
    }
    return runner_next_round_ms(ended_ms,
                                s->handles.all != NULL ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS);
}

static struct partition_check plan_partition_check(struct queue_instance *s, int32_t partition)
{
    return (struct partition_check){
        .needs_validation = queue_needs_validation(s->queue, partition),
        .leader_epoch = queue_position(s->queue, partition).leader_epoch,
    };
}

static void take_bounds(struct partition_check *q, struct log_bounds bounds, int32_t leader_epoch)
{
    q->is_answered = bounds.start >= 0 && bounds.end >= bounds.start;
    q->facts =
        (struct queue_log_facts){bounds.start, bounds.end, leader_epoch, QUEUE_NO_OFFSET, false};
    bool has_open_transaction = bounds.stable_end >= 0 && bounds.stable_end < bounds.end;
    q->stable_end = has_open_transaction ? bounds.stable_end : bounds.end;
}

static bool has_older_epoch(const struct partition_check *q)
{
    return q->needs_validation && q->facts.leader_epoch < q->leader_epoch;
}

static bool needs_epoch_end(const struct partition_check *q)
{
    return q->is_answered && q->needs_validation && q->leader_epoch != QUEUE_NO_EPOCH &&
           q->leader_epoch != q->facts.leader_epoch;
}

static const int64_t *copy_offsets(struct topic_lookup *lookup, const int64_t *offsets)
{
    size_t count = lookup->partition_count;
    return offsets == NULL ? NULL
                           : memcpy(arena_array(&lookup->job.arena, count, sizeof *offsets),
                                    offsets, count * sizeof *offsets);
}

static void on_looked_up(struct job *job)
{
    struct log_check_round *r = (struct log_check_round *)job;
    struct topic_lookup *lookup = &r->lookup;
    bool needs_rest = r->checks_redrive && lookup->has_all_bounds;
    for (size_t i = 0; i < lookup->partition_count; i++) {
        struct partition_check *q = &r->checks[i];
        take_bounds(q, lookup->bounds[i], lookup->view.topics[0].partitions[i].leader_epoch);
        needs_rest |= has_older_epoch(q) || needs_epoch_end(q);
    }
    if (!needs_rest) {
        conclude(job);
        return;
    }
    lookup->view = cluster_view_copy(&lookup->view, &job->arena);
    lookup->safe_from = copy_offsets(lookup, lookup->safe_from);
    lookup->kept_from = copy_offsets(lookup, lookup->kept_from);
    lookup->bounds = NULL;
    job_run(job, job->instance->executor, ask_rest, conclude);
}

/* What only this queue needs to know: after an election, and during a redrive. */
static bool ask_rest(struct job *job)
{
    struct log_check_round *r = (struct log_check_round *)job;
    if (!confirm_older_epochs(r)) {
        return false;
    }
    find_epoch_ends(r);
    if (r->checks_redrive) {
        check_dlq_topic(r);
    }
    return true;
}

/* An earlier leader epoch than the queue has seen means a log that was restored, or a broker that
 * is cut off. Rewinding for the latter would redeliver acknowledged records. */
static bool confirm_older_epochs(struct log_check_round *r)
{
    struct job *job = &r->lookup.job;
    for (size_t i = 0; i < r->lookup.partition_count; i++) {
        if (has_older_epoch(&r->checks[i])) {
            return client_confirm_view(job->runner->client, &r->lookup.view, &job->failure) ||
                   failure_wrap(&job->failure, "a broker describes an earlier state of %s",
                                job->instance->topic);
        }
    }
    return true;
}

static void find_epoch_ends(struct log_check_round *r)
{
    uint64_t end_ms = clock_monotonic_ms() + EPOCHS_MS;
    for (size_t i = 0; i < r->lookup.partition_count; i++) {
        struct partition_check *q = &r->checks[i];
        if (!needs_epoch_end(q)) {
            continue;
        }
        q->is_postponed = clock_monotonic_ms() > end_ms;
        if (!q->is_postponed) {
            find_epoch_end(&r->lookup.job, &r->lookup.view.topics[0], (int32_t)i, q);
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
    struct job *job = &r->lookup.job;
    struct cluster_view view;
    if (!job_describe(job, job->instance->dlq_topic, &view)) {
        return;
    }
    const struct topic_view *topic = &view.topics[0];
    if (topic->presence == TOPIC_ABSENT) {
        failure_set(&job->failure, "%s was deleted while records were being redriven from it",
                    job->instance->dlq_topic);
        return;
    }
    const int64_t *start = job_list_offsets(job, topic, 1, QUEUE_ADMIN_START);
    const int64_t *end = start != NULL ? job_list_offsets(job, topic, 1, QUEUE_ADMIN_END) : NULL;
    if (end != NULL) {
        take_bounds(&r->redrive, (struct log_bounds){*start, *end, -1}, QUEUE_NO_EPOCH);
        r->dlq_id = topic->id;
        r->dlq_epoch = topic->partitions[0].leader_epoch;
    }
}

static void conclude(struct job *job)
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
    const struct topic_view *topic = &r->lookup.view.topics[0];
    if (topic->presence == TOPIC_ABSENT) {
        queue_instance_fail(s, RUNNER_NO_TOPIC, "the topic was deleted");
        return;
    }
    if (!queue_instance_is_same_log(s->queue, &r->lookup.view)) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "the topic or the cluster was replaced");
        return;
    }
    for (int32_t i = 0; (size_t)i < r->lookup.partition_count; i++) {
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
    retention_check_apply(s, &r->lookup);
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
