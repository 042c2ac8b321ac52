/*
 * The survey: every few seconds, and sooner for a partition in doubt, it asks whether the topic is
 * still the same, what its leaders and offsets are, and how near retention has come.
 */
#include "shadow/runner/station.h"

enum {
    DOUBT_INTERVAL_MS = 250,
    BUSY_INTERVAL_MS = 2000,
    IDLE_INTERVAL_MS = 5000,
    RETENTION_INTERVAL_MS = 30000,
    RETENTION_MARGIN = 5, /* work is at risk in the last fifth of its time or room */
};

struct question {
    bool is_in_doubt;
    int32_t leader_epoch;
    bool is_answered;
    struct queue_log_facts facts;
    int64_t safe_from; /* the first offset that retention is not about to reach */
};

struct round {
    struct job job;
    struct cluster_view view;
    struct question *questions; /* for the partitions that the queue had */
    size_t question_count;
    bool asks_returns;
    struct question returns;
    struct uuid returns_id;
    int32_t returns_epoch;
    bool asks_retention;
    bool knows_retention;
    int64_t unix_ms;
};

static size_t asked_count(const struct round *r)
{
    size_t count = r->view.topics[0].partition_count;
    return count < r->question_count ? count : r->question_count;
}

static bool ask_bounds(struct job *job, const struct topic_view *topic, struct question *questions,
                       size_t count)
{
    int64_t *starts = job_find_offsets(job, topic, count, INQUIRY_START);
    int64_t *ends = starts != NULL ? job_find_offsets(job, topic, count, INQUIRY_END) : NULL;
    for (size_t i = 0; ends != NULL && i < count; i++) {
        questions[i].is_answered = starts[i] >= 0 && ends[i] >= starts[i];
        questions[i].facts = (struct queue_log_facts){
            starts[i], ends[i], topic->partitions[i].leader_epoch, QUEUE_NO_OFFSET, false};
    }
    return ends != NULL;
}

static void ask_epoch_end(struct job *job, const struct topic_view *topic, int32_t partition,
                          struct question *q)
{
    if (!q->is_answered || !q->is_in_doubt || q->leader_epoch == QUEUE_NO_EPOCH ||
        q->leader_epoch == q->facts.leader_epoch) {
        return;
    }
    const struct topology *topology = job->runner->topology;
    struct epoch_end end = {QUEUE_NO_EPOCH, QUEUE_NO_OFFSET};
    q->is_answered = topology->epoch_end(topology->context, topic, partition, q->leader_epoch, &end,
                                         &job->failure);
    q->facts.epoch_end = end.end_offset;
    q->facts.knows_epoch = end.leader_epoch == q->leader_epoch;
}

/* An earlier epoch than the queue has seen means a log that was restored, or a broker that is cut
 * off. To rewind for the latter would deliver confirmed records again. */
static bool may_believe(struct round *r)
{
    const struct topology *topology = r->job.runner->topology;
    for (size_t i = 0; i < asked_count(r); i++) {
        const struct question *q = &r->questions[i];
        if (q->is_in_doubt && r->view.topics[0].partitions[i].leader_epoch < q->leader_epoch) {
            return topology->confirm(topology->context, &r->view, &r->job.failure) ||
                   failure_wrap(&r->job.failure, "a broker describes an earlier state of %s",
                                r->job.station->topic);
        }
    }
    return true;
}

static void ask_returns(struct round *r)
{
    struct cluster_view view;
    if (!job_describe(&r->job, r->job.station->letter_topic, &view)) {
        return;
    }
    if (view.topics[0].presence == TOPIC_ABSENT) {
        failure_set(&r->job.failure, "%s was deleted while records were being redriven from it",
                    r->job.station->letter_topic);
    } else if (ask_bounds(&r->job, &view.topics[0], &r->returns, 1)) {
        r->returns_id = view.topics[0].id;
        r->returns_epoch = r->returns.facts.leader_epoch;
        r->returns.facts.leader_epoch = QUEUE_NO_EPOCH;
    }
}

static int64_t number_or_none(const char *text)
{
    int64_t number = -1;
    return slice_to_int64(slice_of(text), &number) ? number : -1;
}

/* A log's size is not to be had, but one that has begun to lose its start may be at its limit. */
static bool ask_retention(struct round *r)
{
    struct job *job = &r->job;
    struct property settings[] = {
        {"cleanup.policy", NULL}, {"retention.ms", NULL}, {"retention.bytes", NULL}, {NULL, NULL}};
    if (!job_read_settings(job, job->station->topic, settings)) {
        return false;
    }
    bool deletes = settings[0].value != NULL && strstr(settings[0].value, "delete") != NULL;
    int64_t retention_ms = deletes ? number_or_none(settings[1].value) : -1;
    int64_t safe_ms = r->unix_ms - (retention_ms - retention_ms / RETENTION_MARGIN);
    int64_t *young = NULL;
    if (retention_ms >= 0 && safe_ms > 0 &&
        (young = job_find_offsets(job, &r->view.topics[0], asked_count(r), safe_ms)) == NULL) {
        return false;
    }
    for (size_t i = 0; i < asked_count(r); i++) {
        struct question *q = &r->questions[i];
        int64_t by_time = young == NULL ? 0 : young[i] >= 0 ? young[i] : q->facts.end;
        int64_t by_size = deletes && number_or_none(settings[2].value) >= 0 && q->facts.start > 0
                              ? q->facts.start + (q->facts.end - q->facts.start) / RETENTION_MARGIN
                              : 0;
        q->safe_from = by_time > by_size ? by_time : by_size;
    }
    return true;
}

static bool ask(struct job *job)
{
    struct round *r = (struct round *)job;
    if (!job_describe(job, job->station->topic, &r->view)) {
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
        r->asks_retention = false;
        return true;
    }
    job->failure.cause[0] = '\0';
    for (size_t i = 0; i < asked_count(r); i++) {
        ask_epoch_end(job, &r->view.topics[0], (int32_t)i, &r->questions[i]);
    }
    if (r->asks_returns) {
        ask_returns(r);
    }
    r->knows_retention = r->asks_retention && ask_retention(r);
    return true;
}

static void settle_doubt(struct station *s, int32_t partition, const struct queue_log_facts *facts)
{
    reading_stop(s, partition);
    int64_t target = queue_rewind_target(s->queue, partition, facts);
    if (target != QUEUE_NO_OFFSET) {
        log_warn(s->runner->env->log, "rewound a queue", log_text("group", s->group),
                 log_text("topic", partition == QUEUE_RETURNS ? s->letter_topic : s->topic),
                 log_number("partition", partition == QUEUE_RETURNS ? 0 : partition),
                 log_number("from", queue_position(s->queue, partition).cursor),
                 log_number("to", target), log_text("cause", "the log was truncated or replaced"));
        station_recall(s, RUNNER_UNAVAILABLE, "the log was truncated or replaced");
    }
    queue_learn(s->queue, partition, facts);
}

static void apply(struct station *s, int32_t partition, const struct question *q)
{
    if (!q->is_answered) {
        s->survey.is_stumped |= q->is_in_doubt;
        return;
    }
    station_track(s, partition)->start = q->facts.start;
    station_track(s, partition)->end = q->facts.end;
    if (!queue_in_doubt(s->queue, partition)) {
        queue_observe_start(s->queue, partition, q->facts.start);
    } else if (q->is_in_doubt) {
        settle_doubt(s, partition, &q->facts);
    }
}

static void apply_retention(struct station *s, const struct round *r)
{
    uint64_t count = 0;
    for (int32_t i = 0; (size_t)i < asked_count(r); i++) {
        const struct question *q = &r->questions[i];
        int64_t cursor = queue_position(s->queue, i).cursor;
        int64_t unread_from = cursor > q->facts.start ? cursor : q->facts.start;
        count += queue_unfinished_below(s->queue, i, q->safe_from);
        count += q->is_answered && q->safe_from > unread_from
                     ? (uint64_t)(q->safe_from - unread_from)
                     : 0;
    }
    s->survey.at_risk = count;
    summary_alarm(s, ALARM_RETENTION,
                  count == 0 ? NULL
                             : "retention is about to delete unfinished records: add workers, or "
                               "raise the topic's retention");
}

static void add_partitions(struct station *s, size_t count)
{
    int32_t first = queue_partition_count(s->queue);
    if (count <= (size_t)first) {
        return;
    }
    reading_close(s); /* a new feed knows of them at once */
    while ((size_t)queue_partition_count(s->queue) < count) {
        queue_add_partition(s->queue, 0, QUEUE_NO_EPOCH);
    }
    station_add_tracks(s, first);
}

static void answered(struct job *job)
{
    struct round *r = (struct round *)job;
    struct station *s = job->station;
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
        station_fail(s, RUNNER_NO_TOPIC, "the topic was deleted");
        return;
    }
    if (!station_is_same_log(s->queue, &r->view)) {
        station_fail(s, RUNNER_UNAVAILABLE, "the topic or the cluster was replaced");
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
    if (r->knows_retention) {
        apply_retention(s, r);
    }
    if (r->asks_retention) {
        s->survey.retention_ms = s->runner->time.now_ms + RETENTION_INTERVAL_MS;
    }
    add_partitions(s, topic->partition_count);
}

static uint64_t interval_ms(struct station *s)
{
    int32_t first = queue_is_redriving(s->queue) ? QUEUE_RETURNS : 0;
    for (int32_t i = first; i < queue_partition_count(s->queue); i++) {
        if (queue_in_doubt(s->queue, i)) {
            return s->survey.is_stumped ? BUSY_INTERVAL_MS : DOUBT_INTERVAL_MS;
        }
    }
    return s->doors.all != NULL ? BUSY_INTERVAL_MS : IDLE_INTERVAL_MS;
}

static struct question question_about(struct station *s, int32_t partition)
{
    return (struct question){
        .is_in_doubt = queue_in_doubt(s->queue, partition),
        .leader_epoch = queue_position(s->queue, partition).leader_epoch,
    };
}

void survey_step(struct station *s)
{
    if (s->survey.is_running || !station_is_due(s, s->survey.ended_ms + interval_ms(s))) {
        return;
    }
    struct round *r = job_new(s->runner, s, sizeof *r);
    r->question_count = (size_t)queue_partition_count(s->queue);
    r->questions = arena_array(&r->job.arena, r->question_count, sizeof *r->questions);
    for (size_t i = 0; i < r->question_count; i++) {
        r->questions[i] = question_about(s, (int32_t)i);
    }
    r->asks_returns = queue_is_redriving(s->queue);
    r->returns = question_about(s, QUEUE_RETURNS);
    /* Not in the first round, which the first delivery waits for. */
    r->asks_retention = s->survey.ended_ms > 0 && s->survey.retention_ms <= s->runner->time.now_ms;
    r->unix_ms = s->runner->time.unix_ms;
    s->survey.is_running = true;
    job_run(&r->job, s->crew, ask, answered);
}
