/*
 * The survey: every few seconds, and sooner for a partition in doubt, it asks whether the topic is
 * still the same, what its leaders and offsets are, and how near retention has come.
 */
#include "base/clock.h"
#include "shadow/runner/retention_check.h"

enum {
    DOUBT_INTERVAL_MS = 250,
    BUSY_INTERVAL_MS = 2000,
    IDLE_INTERVAL_MS = 5000,
    /* Epochs are asked for one by one. Those that a round has no time for wait for the next. */
    EPOCHS_MS = 2000,
};

struct partition_check {
    bool is_in_doubt;
    int32_t leader_epoch;
    int64_t cursor;
    bool is_postponed;
    bool is_answered;
    struct queue_log_facts facts;
    int64_t stable_end;
};

struct log_check_round {
    struct job job;
    struct cluster_view view;
    struct partition_check *questions; /* for the partitions that the queue had */
    size_t question_count;
    bool asks_returns;
    struct partition_check returns;
    struct uuid returns_id;
    int32_t returns_epoch;
    struct retention_check retention;
};

static size_t asked_count(const struct log_check_round *r)
{
    size_t count = r->view.topics[0].partition_count;
    return count < r->question_count ? count : r->question_count;
}

static bool ask_bounds(struct job *job, const struct topic_view *topic,
                       struct partition_check *questions, size_t count)
{
    int64_t *starts = job_find_offsets(job, topic, count, QUEUE_ADMIN_START);
    int64_t *ends = starts != NULL ? job_find_offsets(job, topic, count, QUEUE_ADMIN_END) : NULL;
    for (size_t i = 0; ends != NULL && i < count; i++) {
        questions[i].is_answered = starts[i] >= 0 && ends[i] >= starts[i];
        questions[i].facts = (struct queue_log_facts){
            starts[i], ends[i], topic->partitions[i].leader_epoch, QUEUE_NO_OFFSET, false};
    }
    return ends != NULL;
}

static void ask_epoch_end(struct job *job, const struct topic_view *topic, int32_t partition,
                          struct partition_check *q)
{
    const struct topology *topology = job->runner->topology;
    struct epoch_end end = {QUEUE_NO_EPOCH, QUEUE_NO_OFFSET};
    q->is_answered = topology->epoch_end(topology->context, topic, partition, q->leader_epoch, &end,
                                         &job->failure);
    q->facts.epoch_end = end.end_offset;
    q->facts.knows_epoch = end.leader_epoch == q->leader_epoch;
}

/* An earlier epoch than the queue has seen means a log that was restored, or a broker that is cut
 * off. To rewind for the latter would deliver confirmed records again. */
static bool may_believe(struct log_check_round *r)
{
    const struct topology *topology = r->job.runner->topology;
    for (size_t i = 0; i < asked_count(r); i++) {
        const struct partition_check *q = &r->questions[i];
        if (q->is_in_doubt && r->view.topics[0].partitions[i].leader_epoch < q->leader_epoch) {
            return topology->confirm(topology->context, &r->view, &r->job.failure) ||
                   failure_wrap(&r->job.failure, "a broker describes an earlier state of %s",
                                r->job.queue_instance->topic);
        }
    }
    return true;
}

static void ask_returns(struct log_check_round *r)
{
    struct cluster_view view;
    if (!job_describe(&r->job, r->job.queue_instance->letter_topic, &view)) {
        return;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        failure_set(&r->job.failure, "%s was deleted while records were being redriven from it",
                    r->job.queue_instance->letter_topic);
    } else if (ask_bounds(&r->job, &view.topics[0], &r->returns, 1)) {
        r->returns_id = view.topics[0].id;
        r->returns_epoch = r->returns.facts.leader_epoch;
        r->returns.facts.leader_epoch = QUEUE_NO_EPOCH;
    }
}

/* A transaction that is open now began before the ends were asked for, or holds nothing back. */
static void ask_stable_ends(struct log_check_round *r)
{
    bool has_unread = false;
    for (size_t i = 0; i < asked_count(r); i++) {
        struct partition_check *q = &r->questions[i];
        q->stable_end = q->facts.end;
        has_unread |= q->facts.end > q->cursor;
    }
    if (!has_unread) {
        return;
    }
    int64_t *ends =
        job_find_offsets(&r->job, &r->view.topics[0], asked_count(r), OFFSETS_STABLE_END);
    for (size_t i = 0; ends != NULL && i < asked_count(r); i++) {
        if (ends[i] >= 0 && ends[i] < r->questions[i].stable_end) {
            r->questions[i].stable_end = ends[i];
        }
    }
}

static void ask_epoch_ends(struct log_check_round *r)
{
    uint64_t end_ms = clock_monotonic_ms() + EPOCHS_MS;
    for (size_t i = 0; i < asked_count(r); i++) {
        struct partition_check *q = &r->questions[i];
        if (!q->is_answered || !q->is_in_doubt || q->leader_epoch == QUEUE_NO_EPOCH ||
            q->leader_epoch == q->facts.leader_epoch) {
            continue;
        }
        q->is_postponed = clock_monotonic_ms() > end_ms;
        if (!q->is_postponed) {
            ask_epoch_end(&r->job, &r->view.topics[0], (int32_t)i, q);
        }
    }
}

static bool ask(struct job *job)
{
    struct log_check_round *r = (struct log_check_round *)job;
    if (!job_describe(job, job->queue_instance->topic, &r->view)) {
        return false;
    }
    if (r->view.topics[0].presence == TOPIC_ABSENT) {
        return true;
    }
    if (!may_believe(r)) {
        return false;
    }
    if (!ask_bounds(job, &r->view.topics[0], r->questions, asked_count(r))) {
        /* What the description alone shows must not wait for every leader to answer. */
        return true;
    }
    job->failure.cause[0] = '\0';
    ask_stable_ends(r);
    ask_epoch_ends(r);
    if (r->asks_returns) {
        ask_returns(r);
    }
    retention_check_ask(&r->retention, job, &r->view.topics[0], asked_count(r));
    return true;
}

static void settle_doubt(struct queue_instance *s, int32_t partition,
                         const struct queue_log_facts *facts)
{
    reading_stop(s, partition);
    int64_t target = queue_rewind_target(s->queue, partition, facts);
    if (target != QUEUE_NO_OFFSET) {
        log_warn(s->runner->env->log, "rewound a queue", log_text("group", s->group),
                 log_text("topic", partition == QUEUE_RETURNS ? s->letter_topic : s->topic),
                 log_number("partition", partition == QUEUE_RETURNS ? 0 : partition),
                 log_number("from", queue_position(s->queue, partition).cursor),
                 log_number("to", target), log_text("cause", "the log was truncated or replaced"));
        queue_instance_recall(s, RUNNER_UNAVAILABLE, "the log was truncated or replaced");
    }
    queue_learn(s->queue, partition, facts);
}

static void apply(struct queue_instance *s, int32_t partition, const struct partition_check *q)
{
    struct track *track = queue_instance_track(s, partition);
    track->has_leader = q->is_answered;
    if (!q->is_answered) {
        s->survey.is_stumped |= q->is_in_doubt;
        return;
    }
    if (track->size != NULL) {
        log_size_trim(track->size, q->facts.start,
                      q->facts.end < track->end ? q->facts.end : INT64_MAX);
    }
    if (q->stable_end != track->stable_end || track->stable_end == track->end) {
        track->open_since_ms = s->runner->time.now_ms;
    }
    track->start = q->facts.start;
    track->end = q->facts.end;
    track->stable_end = q->stable_end;
    if (!queue_in_doubt(s->queue, partition)) {
        queue_observe_start(s->queue, partition, q->facts.start);
    } else if (q->is_in_doubt && !q->is_postponed) {
        settle_doubt(s, partition, &q->facts);
    }
    if (partition != QUEUE_RETURNS && !queue_in_doubt(s->queue, partition)) {
        queue_observe_end(s->queue, partition, q->stable_end);
    }
}

static void add_partitions(struct queue_instance *s, size_t count)
{
    int32_t first = queue_partition_count(s->queue);
    if (count <= (size_t)first) {
        return;
    }
    reading_close(s); /* a new feed knows of them at once */
    while ((size_t)queue_partition_count(s->queue) < count) {
        queue_add_partition(s->queue, 0, QUEUE_NO_EPOCH);
    }
    queue_instance_add_tracks(s, first);
}

static void answered(struct job *job)
{
    struct log_check_round *r = (struct log_check_round *)job;
    struct queue_instance *s = job->queue_instance;
    s->survey.is_running = false;
    s->survey.ended_ms = s->runner->time.now_ms;
    if (s->queue == NULL || s->runner->is_stopping) {
        return;
    }
    bool has_failed = job->failure.cause[0] != '\0';
    s->survey.is_stumped = has_failed;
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
    for (int32_t i = 0; (size_t)i < asked_count(r); i++) {
        apply(s, i, &r->questions[i]);
        reading_hear_epoch(s, i, topic->partitions[i].leader_epoch);
        if (!queue_observe_epoch(s->queue, i, topic->partitions[i].leader_epoch)) {
            reading_stop(s, i);
        }
    }
    if (r->returns.is_answered && letters_follow_topic(s, r->returns_id)) {
        apply(s, QUEUE_RETURNS, &r->returns);
        reading_hear_epoch(s, QUEUE_RETURNS, r->returns_epoch);
    }
    retention_check_apply(&r->retention, s);
    add_partitions(s, topic->partition_count);
}

static uint64_t interval_ms(struct queue_instance *s)
{
    int32_t first = queue_is_redriving(s->queue) ? QUEUE_RETURNS : 0;
    for (int32_t i = first; i < queue_partition_count(s->queue); i++) {
        if (queue_in_doubt(s->queue, i)) {
            return s->survey.is_stumped ? BUSY_INTERVAL_MS : DOUBT_INTERVAL_MS;
        }
    }
    return s->doors.all != NULL ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS;
}

static struct partition_check question_about(struct queue_instance *s, int32_t partition)
{
    return (struct partition_check){
        .is_in_doubt = queue_in_doubt(s->queue, partition),
        .leader_epoch = queue_position(s->queue, partition).leader_epoch,
        .cursor = queue_position(s->queue, partition).cursor,
    };
}

void log_check_step(struct queue_instance *s)
{
    if (s->survey.is_running || !queue_instance_is_due(s, s->survey.ended_ms + interval_ms(s))) {
        return;
    }
    struct log_check_round *r = job_new(s->runner, s, sizeof *r);
    r->question_count = (size_t)queue_partition_count(s->queue);
    r->questions = arena_array(&r->job.arena, r->question_count, sizeof *r->questions);
    for (size_t i = 0; i < r->question_count; i++) {
        r->questions[i] = question_about(s, (int32_t)i);
    }
    r->asks_returns = queue_is_redriving(s->queue);
    r->returns = question_about(s, QUEUE_RETURNS);
    r->retention = retention_check_plan(s);
    s->survey.is_running = true;
    job_run(&r->job, s->executor, ask, answered);
}
