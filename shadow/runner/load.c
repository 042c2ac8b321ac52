/*
 * Loading a queue. The cluster is asked first, so that a topic that does not exist, or a queue
 * that another instance serves, leaves no trace in the store.
 */
#include <stdio.h>

#include "base/random.h"
#include "shadow/runner/start_position.h"

enum {
    DISCOVERY_RETRY_MS = 2000,
    BACKGROUND_SPACING_MS = 10,
    UNANSWERED_MS = 5000,
};

struct discovery_job {
    struct job job;
    struct queue_rows namespaces;
};

struct load_job {
    struct job job;
    struct queue_admission admission;
    struct cluster_view view;
    struct group_offset *starts; /* the mirror's offsets, or else the plain group's */
    bool has_mirror;
    struct mirror_metadata metadata; /* zeroed when the mirror has none */
    int64_t heartbeat_ms;            /* of the store that the metadata names, as last known */
    bool is_heartbeat_unknown;
    bool is_metadata_fresh;
    bool is_taken; /* by an instance with another store */
    struct start_survey survey;
    bool knows_start;

    char store_id[MIRROR_METADATA_STORE_SIZE];
    struct store_version version;
    struct queue_rows rows;
    struct runner_row row;
};

static bool has_turn(struct queue_instance *s);
static bool read_cluster(struct job *job);
static void on_cluster_read(struct job *job);
static bool read_store(struct job *job);
static void on_store_read(struct job *job);
static void await_start(struct load_job *l);
static struct queue *build(struct load_job *l);
static struct queue *begin_queue(struct load_job *l, const struct queue_identity *identity,
                                 const struct queue_config *config);
static const struct queue_position *find_starts(struct load_job *l);
static bool is_outdated(const struct load_job *l, const struct queue *queue);
static void install(struct load_job *l, struct queue *queue);
static bool list_namespaces(struct job *job);
static void keep_queue(void *context, struct slice group, struct slice topic);
static void namespaces_listed(struct job *job);

void load_step(struct queue_instance *s)
{
    if (s->jobs > 0 || s->is_being_removed || s->runner->is_stopping ||
        !queue_instance_is_due(s, s->load_ms) || !has_turn(s)) {
        return;
    }
    if (start_is_awaited(s)) {
        if (queue_instance_is_due(s, s->start.asked_ms + UNANSWERED_MS)) {
            summary_alarm(s, ALARM_DOWN,
                          "it is new, its topic has older records, and no worker has said where to "
                          "start: set the queue's `start`, or the workers' auto.offset.reset");
        }
        return;
    }
    if (s->is_stored || abandoned_make_room(s)) {
        struct load_job *l = job_new(s->runner, s, sizeof *l);
        l->survey = start_survey_plan(s);
        l->admission = queue_admission_plan(s, &l->job.arena);
        l->heartbeat_ms = s->commit.predecessor_heartbeat_ms;
        job_run(&l->job, s->executor, read_cluster, on_cluster_read);
    }
}

/* Loads that nobody waits for are spread out, so that thousands of them delay no other. */
static bool has_turn(struct queue_instance *s)
{
    struct runner *runner = s->runner;
    bool is_awaited = s->handles.all != NULL || s->commands != NULL;
    if (!is_awaited && s->load_turn_ms == 0) {
        uint64_t turn_ms = runner->background_load_ms + BACKGROUND_SPACING_MS;
        s->load_turn_ms = runner->background_load_ms =
            turn_ms > runner->time.now_ms ? turn_ms : runner->time.now_ms;
    }
    if (!is_awaited && !queue_instance_is_due(s, s->load_turn_ms)) {
        return false;
    }
    s->load_turn_ms = 0;
    return true;
}

static bool read_cluster(struct job *job)
{
    struct load_job *l = (struct load_job *)job;
    struct queue_instance *s = job->instance;
    if (!job_describe(job, s->topic, &l->view)) {
        return false;
    }
    if (l->view.topics[0].presence == TOPIC_ABSENT) {
        job->error_kind = RUNNER_NO_TOPIC;
        return failure_set(&job->failure, "the topic %s does not exist", s->topic);
    }
    size_t count = l->view.topics[0].partition_count;
    l->starts = arena_array(&job->arena, count, sizeof *l->starts);
    if (!queue_admin_read_group(s->admin, s->topic, count, l->starts, &job->arena, &job->failure)) {
        return job_fail_request(job, s->admin,
                                "read the offsets of the queue's " MIRROR_PREFIX "* group");
    }
    for (size_t i = 0; i < count; i++) {
        if (l->starts[i].offset >= 0) { /* even of another log, a mirror shows that it is not new */
            l->survey = start_survey_of_known_queue();
        }
    }
    l->has_mirror = load_filter_mirror(&l->view.topics[0], l->starts, &l->metadata);
    if (l->has_mirror) {
        l->is_heartbeat_unknown =
            l->metadata.is_serving && !heartbeat_read(job, l->metadata.store, &l->heartbeat_ms);
        return true;
    }
    struct queue_admin *plain = queue_admin_new(job->runner->client, s->group);
    bool ok =
        queue_admin_read_group(plain, s->topic, count, l->starts, &job->arena, &job->failure) ||
        job_fail_request(job, plain, "read the offsets of the queue's plain group");
    queue_admin_free(plain);
    if (ok) {
        start_survey_ask(&l->survey, job, &l->view.topics[0], l->starts);
    }
    return ok;
}

static void on_cluster_read(struct job *job)
{
    struct load_job *l = (struct load_job *)job;
    struct queue_instance *s = job->instance;
    const struct queue_clock *time = &s->runner->time;
    if (!job->ok && job->error_kind == RUNNER_NO_TOPIC && s->is_stored && !abandoned_is_in_use(s) &&
        queue_instance_trusts_cluster(s)) {
        retire_begin(s);
        return;
    }
    if (!job->ok) {
        queue_instance_fail(s, job->error_kind, job->failure.cause);
        return;
    }
    s->start.is_settled = l->knows_start = start_survey_conclude(&l->survey, s, &l->view.topics[0]);
    s->start.lacks_choice = false;
    if (!mirror_metadata_is_same(&l->metadata, &s->commit.predecessor) ||
        l->heartbeat_ms != s->commit.predecessor_heartbeat_ms) {
        s->commit.predecessor = l->metadata;
        s->commit.predecessor_heartbeat_ms = l->heartbeat_ms;
        s->commit.predecessor_since_ms = time->now_ms;
    }
    int64_t age_ms = time->unix_ms - l->metadata.written_ms;
    bool may_beat = l->is_heartbeat_unknown || time->unix_ms - l->heartbeat_ms < MIRROR_FRESH_MS;
    bool is_alive = age_ms < MIRROR_FRESH_MS || (may_beat && age_ms < MIRROR_AGE_MS_MAX);
    /* The writer's clock may be ahead of ours, so metadata that stays the same goes stale too.
     * Metadata that this instance wrote shows no second writer, even if its store has since been
     * lost. */
    l->is_metadata_fresh = l->metadata.is_serving && is_alive &&
                           time->now_ms - s->commit.predecessor_since_ms < MIRROR_FRESH_MS &&
                           strcmp(l->metadata.store, s->commit.store_id) != 0 &&
                           !owner_epoch_knows_store(s->runner, l->metadata.store);
    job_run(job, s->runner->store_executor, read_store, on_store_read);
}

static bool read_store(struct job *job)
{
    struct load_job *l = (struct load_job *)job;
    struct store *store = job_store(job);
    if (store == NULL) {
        return false;
    }
    snprintf(l->store_id, sizeof l->store_id, "%s", store_id(store));
    if (l->is_metadata_fresh && strcmp(l->metadata.store, l->store_id) != 0) {
        job->error_kind = RUNNER_REFUSED;
        l->is_taken = true;
        return failure_set(&job->failure,
                           "another holdfast, with store %s, serves this queue. Point all of the "
                           "group's workers at one instance. If that one is gone, this one takes "
                           "over within %d s",
                           l->metadata.store, MIRROR_FRESH_MS / 1000);
    }
    /* Reading takes nothing from another owner. The first commit takes the queue over, unless that
     * owner has committed since the read. So an instance that was paused in between cannot take the
     * queue back. */
    return job_check_store(job, store_snapshot(store, slice_of(job->instance->store_namespace),
                                               slice_of(""), &l->version, runner_row_collect,
                                               &l->rows, &job->failure)) &&
           (l->rows.count > 0 || l->has_mirror || queue_admission_check(job, store, &l->admission));
}

static void on_store_read(struct job *job)
{
    struct load_job *l = (struct load_job *)job;
    struct queue_instance *s = job->instance;
    if (!job->ok) {
        /* Until the other instance is seen to write again, it may be a predecessor that crashed. */
        s->down.may_end_alone =
            l->is_taken && (!s->down.is_down || s->commit.predecessor_since_ms <= s->down.since_ms);
        queue_instance_fail(s, job->error_kind, job->failure.cause);
    } else if (s->runner->awaits_settings) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "the stored settings have yet to be read");
    } else if (l->rows.count == 0 && s->handles.all == NULL && !l->has_mirror) {
        s->is_stored = false;
    } else if (l->rows.count == 0 && !l->knows_start) {
        await_start(l);
    } else {
        s->is_stored = true;
        s->commit.durable =
            s->commit.begun; /* a commit that failed has stopped the queue's clock */
        struct queue *queue = build(l);
        if (queue != NULL) {
            install(l, queue);
        } else {
            queue_instance_fail(s, RUNNER_REFUSED, job->failure.cause);
        }
    }
    queue_rows_fini(&l->rows);
}

static void await_start(struct load_job *l)
{
    struct queue_instance *s = l->job.instance;
    s->is_stored = false;
    if (l->survey.has_failed) {
        queue_instance_fail(s, l->survey.error_kind, l->survey.failure.cause);
        return;
    }
    s->start.lacks_choice = true;
    s->start.asked_ms = s->runner->time.now_ms;
    memset(&s->down, 0, sizeof s->down);
    log_info(s->runner->env->log, "a new queue asks its workers where to start",
             log_text("group", s->group), log_text("topic", s->topic));
}

static struct queue *build(struct load_job *l)
{
    struct queue_instance *s = l->job.instance;
    struct queue_config config = queue_instance_config(s);
    struct queue_identity identity = {.topic_id = l->view.topics[0].id};
    snprintf(identity.cluster_id, sizeof identity.cluster_id, "%s", l->view.cluster_id);
    const char *start = l->has_mirror ? "its mirror" : "the plain group's offsets, or the start";

    size_t count = l->view.topics[0].partition_count;
    struct queue *queue = NULL;
    if (l->rows.count == 0) {
        queue = begin_queue(l, &identity, &config);
    } else {
        struct queue_moment moment = {queue_instance_now_ms(s), s->runner->time.unix_ms};
        if (!runner_row_take(&l->rows, &l->row, &l->job.failure) ||
            (queue = queue_load(&l->rows, &config, random_u64(), moment, &l->job.failure)) ==
                NULL) {
            return NULL;
        }
        s->start.has_run = true;
        s->row_is_changed = l->row.retired_ms != 0;
        l->row.retired_ms = 0;
        l->row.retired_unfinished = 0;
        s->reported_gone = queue_stats(queue).totals[QUEUE_TOTAL_GONE];
        bool is_replaced = !queue_instance_is_same_log(queue, &l->view);
        if (!is_replaced && !is_outdated(l, queue)) {
            return queue;
        }
        if (is_replaced && !l->has_mirror) {
            /* What plain consumers have done with the new log is not this queue's work. */
            memset(l->starts, 0, count * sizeof *l->starts);
            start = "the start";
        }
        log_warn(s->runner->env->log, "rewound a queue", log_text("group", s->group),
                 log_text("topic", s->topic), log_text("to", start),
                 log_text("cause", is_replaced ? "the topic or the cluster was replaced"
                                               : "the store is older than the mirror"));
        s->row_is_changed = true;
        l->row = (struct runner_row){.abandoned_ms = l->row.abandoned_ms};
        queue_start_over(queue, &identity, is_replaced, find_starts(l), count);
    }
    queue_set_replay_epoch(queue, (uint64_t)l->metadata.replay_epoch);
    return queue;
}

static struct queue *begin_queue(struct load_job *l, const struct queue_identity *identity,
                                 const struct queue_config *config)
{
    struct queue_instance *s = l->job.instance;
    struct log *log = s->runner->env->log;
    struct queue *queue = queue_new(identity, config, random_u64());
    uint64_t skipped =
        start_survey_apply(&l->survey, s, queue, find_starts(l), l->view.topics[0].partition_count);
    if (skipped == 0) {
        log_info(log, "started a queue", log_text("group", s->group), log_text("topic", s->topic),
                 log_text("at", l->has_mirror ? "its mirror"
                                              : "the plain group's offsets, or the start"));
        return queue;
    }
    log_warn(log, "started a queue after its topic's older records", log_text("group", s->group),
             log_text("topic", s->topic), log_number("skipped", (int64_t)skipped),
             log_text("by", l->survey.source));
    l->row = (struct runner_row){.skipped = skipped, .started_ms = s->runner->time.unix_ms};
    s->row_is_changed = true;
    return queue;
}

static const struct queue_position *find_starts(struct load_job *l)
{
    size_t count = l->view.topics[0].partition_count;
    struct queue_position *starts = arena_array(&l->job.arena, count, sizeof *starts);
    for (size_t i = 0; i < count; i++) {
        struct mirror_metadata metadata;
        bool has_start = l->starts[i].offset > 0;
        bool has_metadata = has_start && mirror_metadata_parse(l->starts[i].metadata, &metadata);
        starts[i].fetch_offset = has_start ? l->starts[i].offset : 0;
        starts[i].leader_epoch = has_metadata ? (int32_t)metadata.leader_epoch : QUEUE_NO_EPOCH;
    }
    return starts;
}

/* The store was rolled back past a replay, or another store has since taken the queue further. */
static bool is_outdated(const struct load_job *l, const struct queue *queue)
{
    if ((uint64_t)l->metadata.replay_epoch > queue_replay_epoch(queue)) {
        return true;
    }
    bool is_foreign = l->metadata.store[0] != '\0' && strcmp(l->metadata.store, l->store_id) != 0;
    size_t count = l->view.topics[0].partition_count;
    for (int32_t i = 0; is_foreign && i < queue_partition_count(queue) && (size_t)i < count; i++) {
        if (l->starts[i].offset > queue_position(queue, i).fetch_offset) {
            return true;
        }
    }
    return false;
}

static void install(struct load_job *l, struct queue *queue)
{
    struct queue_instance *s = l->job.instance;
    s->queue = queue;
    s->cache.cache = s->runner->cache;
    queue_use_cache(queue, payload_cache_interface(&s->cache));
    s->row = l->row;
    s->runner->loaded_count++;
    queue_instance_add_partitions(s, QUEUE_REDRIVE);
    dead_letters_load(s);
    transactions_load(s);
    s->commit.version = l->version;
    memcpy(s->commit.store_id, l->store_id, sizeof l->store_id);
    s->commit.generation++;
    s->commit.mirror_ms = 0;
    s->log_check.ended_ms = 0;
    s->log_check.retention_ms = 0;
    summary_alarm(s, ALARM_RETIRED, NULL);
    abandoned_loaded(s);
}

void load_discover(void *runner)
{
    struct job *job = job_new(runner, NULL, sizeof(struct discovery_job));
    job_run(job, job->runner->store_executor, list_namespaces, namespaces_listed);
}

static bool list_namespaces(struct job *job)
{
    struct store *store = job_store(job);
    return store != NULL &&
           job_check_store(job, owner_epoch_list_queues(store, keep_queue,
                                                        &((struct discovery_job *)job)->namespaces,
                                                        &job->failure));
}

static void keep_queue(void *context, struct slice group, struct slice topic)
{
    queue_rows_add(context, group, topic);
}

static void namespaces_listed(struct job *job)
{
    struct runner *runner = job->runner;
    struct queue_rows *namespaces = &((struct discovery_job *)job)->namespaces;
    for (size_t i = 0; job->ok && i < namespaces->count; i++) {
        runner_adopt(runner, arena_string(&job->arena, namespaces->items[i].key),
                     arena_string(&job->arena, namespaces->items[i].value));
    }
    queue_rows_fini(namespaces);
    runner->is_discovered = job->ok;
    if (!job->ok && !runner->is_stopping) {
        log_debug(runner->env->log, "cannot list the queues",
                  log_text("cause", job->failure.cause));
        runner_timer_set(runner->discovery, DISCOVERY_RETRY_MS);
    }
}

/* An offset with no metadata was set by an operator, and is kept. */
bool load_filter_mirror(const struct topic_view *topic, struct group_offset *starts,
                        struct mirror_metadata *found)
{
    bool has_mirror = false;
    for (size_t i = topic->partition_count; i-- > 0;) {
        struct mirror_metadata metadata;
        if (mirror_metadata_parse(starts[i].metadata, &metadata)) {
            if (uuid_equal(metadata.topic_id, topic->id)) {
                *found = metadata;
            } else {
                starts[i].offset = QUEUE_NO_OFFSET;
            }
        }
        has_mirror |= starts[i].offset >= 0;
    }
    return has_mirror;
}
