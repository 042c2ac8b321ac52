/*
 * Loading a queue. The cluster is asked first, so that a topic that does not exist, or a queue
 * that another instance serves, leaves no trace in the store.
 */
#include <stdio.h>

#include "base/random.h"
#include "shadow/runner/queue_instance.h"

enum {
    DISCOVERY_RETRY_MS = 2000,
    MARK_FRESH_MS = 30000, /* three mirror intervals */
};

struct discovery {
    struct job job;
    struct queue_rows spaces;
};

static bool keep_row(void *context, struct slice key, struct slice value)
{
    queue_rows_add(context, key, value.data != NULL ? value : slice_of(""));
    return true;
}

static void keep_queue(void *context, struct slice group, struct slice topic)
{
    queue_rows_add(context, group, topic);
}

static bool list_spaces(struct job *job)
{
    struct store *store = job_store(job);
    return store != NULL &&
           job_check_store(job, owner_epoch_list_queues(store, keep_queue,
                                                        &((struct discovery *)job)->spaces,
                                                        &job->failure));
}

static void spaces_listed(struct job *job)
{
    struct runner *runner = job->runner;
    struct queue_rows *spaces = &((struct discovery *)job)->spaces;
    for (size_t i = 0; job->ok && i < spaces->count; i++) {
        runner_adopt(runner, arena_string(&job->arena, spaces->items[i].key),
                     arena_string(&job->arena, spaces->items[i].value));
    }
    queue_rows_fini(spaces);
    runner->is_discovered = job->ok;
    if (!job->ok && !runner->is_stopping) {
        log_debug(runner->env->log, "cannot list the queues",
                  log_text("cause", job->failure.cause));
        runner_timer_set(runner->discovery, DISCOVERY_RETRY_MS);
    }
}

void load_discover(void *runner)
{
    struct job *job = job_new(runner, NULL, sizeof(struct discovery));
    job_run(job, job->runner->store_executor, list_spaces, spaces_listed);
}

struct loading {
    struct job job;
    struct cluster_view view;
    struct group_offset *starts; /* the mirror's offsets, or else the plain group's */
    bool has_mirror;
    struct mirror_metadata mark; /* zeroed when the mirror has none */
    bool is_mark_fresh;

    char store_id[MIRROR_METADATA_STORE_SIZE];
    struct store_claim claim;
    struct queue_rows rows;
};

/* An offset with no mark was set by an operator, and counts. */
bool load_sift_mirror(const struct topic_view *topic, struct group_offset *starts,
                      struct mirror_metadata *found)
{
    bool has_mirror = false;
    for (size_t i = topic->partition_count; i-- > 0;) {
        struct mirror_metadata mark;
        if (mirror_metadata_parse(starts[i].metadata, &mark)) {
            if (uuid_equal(mark.topic_id, topic->id)) {
                *found = mark;
            } else {
                starts[i].offset = QUEUE_NO_OFFSET;
            }
        }
        has_mirror |= starts[i].offset >= 0;
    }
    return has_mirror;
}

static bool ask_cluster(struct job *job)
{
    struct loading *l = (struct loading *)job;
    struct queue_instance *s = job->queue_instance;
    if (!job_describe(job, s->topic, &l->view)) {
        return false;
    }
    if (l->view.topics[0].presence == TOPIC_ABSENT) {
        job->trouble = RUNNER_NO_TOPIC;
        return failure_set(&job->failure, "the topic %s does not exist", s->topic);
    }
    size_t count = l->view.topics[0].partition_count;
    l->starts = arena_array(&job->arena, count, sizeof *l->starts);
    if (!queue_admin_read_group(s->inquiry, s->topic, count, l->starts, &job->arena,
                                &job->failure)) {
        return job_blame(job, s->inquiry,
                         "read the offsets of the queue's " MIRROR_PREFIX "* group");
    }
    l->has_mirror = load_sift_mirror(&l->view.topics[0], l->starts, &l->mark);
    if (l->has_mirror) {
        return true;
    }
    struct queue_admin *plain = queue_admin_new(job->runner->env, job->runner->topology, s->group);
    bool ok =
        queue_admin_read_group(plain, s->topic, count, l->starts, &job->arena, &job->failure) ||
        job_blame(job, plain, "read the offsets of the queue's plain group");
    queue_admin_free(plain);
    return ok;
}

static bool ask_store(struct job *job)
{
    struct loading *l = (struct loading *)job;
    struct store *store = job_store(job);
    if (store == NULL) {
        return false;
    }
    snprintf(l->store_id, sizeof l->store_id, "%s", store_id(store));
    if (l->is_mark_fresh && strcmp(l->mark.store, l->store_id) != 0) {
        job->trouble = RUNNER_REFUSED;
        return failure_set(&job->failure,
                           "another holdfast, with store %s, serves this queue. Point all of the "
                           "group's workers at one instance. If that one is gone, this one takes "
                           "over within %d s",
                           l->mark.store, MARK_FRESH_MS / 1000);
    }
    /* Reading takes nothing from another owner. The first commit does, unless that one has
     * committed since: so an instance that was paused in between cannot take the queue back. */
    return job_check_store(job,
                           store_snapshot(store, slice_of(job->queue_instance->space), slice_of(""),
                                          &l->claim, keep_row, &l->rows, &job->failure));
}

static const struct queue_position *find_starts(struct loading *l)
{
    size_t count = l->view.topics[0].partition_count;
    struct queue_position *starts = arena_array(&l->job.arena, count, sizeof *starts);
    for (size_t i = 0; i < count; i++) {
        struct mirror_metadata mark;
        bool has_start = l->starts[i].offset > 0;
        bool has_mark = has_start && mirror_metadata_parse(l->starts[i].metadata, &mark);
        starts[i].cursor = has_start ? l->starts[i].offset : 0;
        starts[i].leader_epoch = has_mark ? (int32_t)mark.leader_epoch : QUEUE_NO_EPOCH;
    }
    return starts;
}

/* The store was rolled back past a replay, or another store has since taken the queue further. */
static bool is_outdated(const struct loading *l, const struct queue *queue)
{
    if ((uint64_t)l->mark.era > queue_era(queue)) {
        return true;
    }
    bool is_foreign = l->mark.store[0] != '\0' && strcmp(l->mark.store, l->store_id) != 0;
    size_t count = l->view.topics[0].partition_count;
    for (int32_t i = 0; is_foreign && i < queue_partition_count(queue) && (size_t)i < count; i++) {
        if (l->starts[i].offset > queue_position(queue, i).cursor) {
            return true;
        }
    }
    return false;
}

static struct queue *build(struct loading *l)
{
    struct queue_instance *s = l->job.queue_instance;
    struct queue_config config = queue_instance_config(s);
    struct queue_identity identity = {.topic_id = l->view.topics[0].id};
    snprintf(identity.cluster_id, sizeof identity.cluster_id, "%s", l->view.cluster_id);
    const char *start = l->has_mirror ? "its mirror" : "the plain group's offsets, or the start";

    size_t count = l->view.topics[0].partition_count;
    struct queue *queue = NULL;
    if (l->rows.count == 0) {
        queue = queue_new(&identity, &config, random_u64());
        const struct queue_position *starts = find_starts(l);
        for (size_t i = 0; i < count; i++) {
            queue_add_partition(queue, starts[i].cursor, starts[i].leader_epoch);
        }
        log_info(s->runner->env->log, "started a queue", log_text("group", s->group),
                 log_text("topic", s->topic), log_text("at", start));
    } else {
        struct queue_moment moment = {queue_instance_now_ms(s), s->runner->time.unix_ms};
        queue = queue_load(&l->rows, &config, random_u64(), moment, &l->job.failure);
        if (queue == NULL) {
            return NULL;
        }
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
        queue_start_over(queue, &identity, is_replaced, find_starts(l), count);
    }
    queue_set_era(queue, (uint64_t)l->mark.era);
    return queue;
}

static void install(struct loading *l, struct queue *queue)
{
    struct queue_instance *s = l->job.queue_instance;
    s->queue = queue;
    s->runner->loaded_count++;
    queue_instance_add_tracks(s, QUEUE_RETURNS);
    letters_load(s);
    s->saving.claim = l->claim;
    memcpy(s->saving.store_id, l->store_id, sizeof l->store_id);
    s->saving.term++;
    s->saving.mirror_ms = 0;
    s->survey.ended_ms = 0;
    s->survey.retention_ms = 0;
}

static void store_answered(struct job *job)
{
    struct loading *l = (struct loading *)job;
    struct queue_instance *s = job->queue_instance;
    if (!job->ok) {
        queue_instance_fail(s, job->trouble, job->failure.cause);
    } else if (l->rows.count == 0 && s->doors.all == NULL && !l->has_mirror) {
        s->is_stored = false;
    } else {
        s->is_stored = true;
        s->saving.landed = s->saving.begun; /* a commit that failed has stopped the queue's clock */
        struct queue *queue = build(l);
        if (queue != NULL) {
            install(l, queue);
        } else {
            queue_instance_fail(s, RUNNER_REFUSED, job->failure.cause);
        }
    }
    queue_rows_fini(&l->rows);
}

static void cluster_answered(struct job *job)
{
    struct loading *l = (struct loading *)job;
    struct queue_instance *s = job->queue_instance;
    const struct queue_clock *time = &s->runner->time;
    if (!job->ok) {
        queue_instance_fail(s, job->trouble, job->failure.cause);
        return;
    }
    if (!mirror_metadata_is_same(&l->mark, &s->saving.predecessor)) {
        s->saving.predecessor = l->mark;
        s->saving.predecessor_since_ms = time->now_ms;
    }
    /* The writer's clock may be ahead of ours, so a mark that stays the same goes stale too. And
     * one of our own is no rival, even if its store has since been lost. */
    l->is_mark_fresh = l->mark.is_serving && l->mark.written_ms > time->unix_ms - MARK_FRESH_MS &&
                       time->now_ms - s->saving.predecessor_since_ms < MARK_FRESH_MS &&
                       strcmp(l->mark.store, s->saving.store_id) != 0 &&
                       !owner_epoch_knows_store(s->runner, l->mark.store);
    job_run(job, s->runner->store_executor, ask_store, store_answered);
}

static bool is_one_too_many(const struct queue_instance *s)
{
    size_t count = 0;
    for (const struct queue_instance *other = s->runner->queue_instances; other != NULL;
         other = other->hh.next) {
        count += other->is_stored || other->jobs > 0;
    }
    return !s->is_stored && count >= s->runner->settings->queues.count_max;
}

void load_step(struct queue_instance *s)
{
    if (s->jobs > 0 || s->is_held || s->runner->is_stopping ||
        !queue_instance_is_due(s, s->load_ms)) {
        return;
    }
    if (is_one_too_many(s)) {
        metric_add(metrics_limit(s->runner->env->metrics, "queue_limits.count"), 1);
        queue_instance_fail(
            s, RUNNER_REFUSED,
            "there are too many queues: remove one with `holdfast queue delete`, or "
            "raise queue_limits.count");
        return;
    }
    job_run(job_new(s->runner, s, sizeof(struct loading)), s->executor, ask_cluster,
            cluster_answered);
}
