/*
 * Unloads the queues that no worker uses, and decides which queues get one of the places that
 * queue_limits.count allows.
 *
 *     in use      it has a place, and is loaded
 *     abandoned   it has had no worker for queue_limits.abandon_after, or a queue with workers
 *                 needed its place. It reads nothing, and is unloaded once it is saved.
 *     unloaded    only its figures are in memory. A ListOffsets now and then keeps its backlog
 * right, so that an autoscaler can start a worker.
 *
 * An abandoned queue is loaded for a few seconds each hour, and when its log has changed in any
 * other way than by growing. That counts what retention took or is about to take, and keeps the
 * mirror from expiring, without which a lost store would make the queue look new.
 */
#include "shadow/runner/commands.h"
#include "shadow/runner/topic_lookup.h"

enum {
    DISPLACED_AFTER_MS = 10 * 1000, /* its workers may only be restarting */
    CHECK_INTERVAL_MS = 10 * 1000,
    RELOAD_INTERVAL_MS = 3600 * 1000,
    RISK_WAIT_MS = 15 * 1000,
};

bool abandoned_is_in_use(const struct queue_instance *s)
{
    const struct queue_command *cmd = s->commands;
    return s->handles.all != NULL ||
           (cmd != NULL && cmd->kind != QUEUE_COMMAND_SHOW && cmd->kind != QUEUE_COMMAND_DELETE);
}

/* Such records may have to be dead-lettered before retention takes them, and a transaction's
 * outcome must be read before its marker expires. */
static bool has_timed_work(const struct queue_instance *s)
{
    struct queue_stats stats = queue_stats(s->queue);
    return stats.delayed + stats.waiting + stats.dying + stats.pending > 0;
}

static void abandon(struct queue_instance *s, const char *cause)
{
    log_info(s->runner->env->log, "unloading an abandoned queue", log_text("group", s->group),
             log_text("topic", s->topic), log_text("cause", cause));
    s->row.abandoned_ms = s->runner->time.unix_ms > 0 ? s->runner->time.unix_ms : 1;
    s->row_is_changed = true;
    s->commit.mirror_ms = 0;
    s->idle.loaded_ms = 0;
    queue_instance_schedule(s);
}

/* Places. */

struct places {
    size_t taken;
    struct queue_instance *idlest; /* of those that have one, and no worker; or NULL */
};

static struct places count_places(const struct queue_instance *s)
{
    struct places places = {0};
    for (struct queue_instance *other = s->runner->instances; other != NULL;
         other = other->hh.next) {
        bool is_coming = other->handles.all != NULL && (other->is_stored || other->jobs > 0);
        if (other == s || other->row.abandoned_ms != 0 || (other->queue == NULL && !is_coming)) {
            continue;
        }
        places.taken++;
        if (!abandoned_is_in_use(other) &&
            (places.idlest == NULL || other->idle.since_ms < places.idlest->idle.since_ms)) {
            places.idlest = other;
        }
    }
    return places;
}

/* Counting takes long, and there is mostly no need. */
static bool has_room(const struct queue_instance *s)
{
    uint64_t count_max = s->runner->settings->queues.count_max;
    return HASH_COUNT(s->runner->instances) <= count_max || count_places(s).taken < count_max;
}

static bool refuse(struct queue_instance *s, enum runner_error error_kind, const char *cause)
{
    metric_add(metrics_limit(s->runner->env->metrics, "queue_limits.count"), 1);
    queue_instance_fail(s, error_kind, cause);
    return false;
}

bool abandoned_make_room(struct queue_instance *s)
{
    const struct queue_settings *settings = &s->runner->settings->queues;
    if (!s->is_stored && HASH_COUNT(s->runner->instances) > settings->count_max + ABANDONED_MAX) {
        return refuse(
            s, RUNNER_REFUSED,
            "there are 10,000 abandoned queues: delete some that `holdfast queue list` shows");
    }
    while (!has_room(s)) {
        struct queue_instance *idlest = count_places(s).idlest;
        if (idlest == NULL || settings->abandon_after_ms == 0) {
            return refuse(s, RUNNER_REFUSED,
                          "there are too many queues: stop the workers of one, delete one that "
                          "`holdfast queue list` shows, or raise queue_limits.count");
        }
        if (s->runner->time.now_ms < idlest->idle.since_ms + DISPLACED_AFTER_MS) {
            return refuse(s, RUNNER_UNAVAILABLE,
                          "there are too many queues: this one gets the place of another once that "
                          "has had no worker for 10 s");
        }
        abandon(idlest, "a queue with workers needs its place");
    }
    return true;
}

static void revive(struct queue_instance *s)
{
    abandoned_reset(s);
    s->row_is_changed |= s->queue != NULL;
    s->row.abandoned_ms = 0;
    s->load_ms = 0;
}

void abandoned_loaded(struct queue_instance *s)
{
    for (int32_t i = 0;
         (size_t)i < s->idle.partition_count && i < queue_partition_count(s->queue) &&
         uuid_equal(s->idle.topic_id, queue_identity(s->queue)->topic_id);
         i++) {
        /* Or the backlog would look empty until the first log check. */
        struct partition_io *state = queue_instance_partition(s, i);
        state->high_watermark = state->last_stable_offset = s->idle.partitions[i].end;
    }
    free(s->idle.partitions);
    s->idle.partitions = NULL;
    s->idle.partition_count = 0;
    abandoned_reset(s);
    s->idle.loaded_ms = s->runner->time.now_ms;
    if (s->row.abandoned_ms != 0 && has_timed_work(s) && has_room(s)) {
        revive(s);
    }
}

/* Unloading. */

static void schedule_check(struct queue_instance *s)
{
    s->idle.check_ms = runner_next_round_ms(s->runner->time.now_ms, CHECK_INTERVAL_MS);
}

void abandoned_unload(struct queue_instance *s)
{
    s->idle.is_unloaded = true;
    s->idle.reload_ms = s->runner->time.now_ms + RELOAD_INTERVAL_MS;
    s->failed_loads = 0;
    s->load_ms = 0;
    schedule_check(s);
    summary_publish(s);
}

void abandoned_reset(struct queue_instance *s)
{
    s->idle.is_unloaded = false;
    s->idle.is_retired = false;
}

static bool may_unload(struct queue_instance *s)
{
    bool is_saved = !commit_has_changes(s) && commit_is_mirrored(s) && s->commit.mirror_ms != 0 &&
                    !s->commit.is_marked_serving;
    if (!is_saved || s->jobs > 0 || s->commands != NULL || s->dlq.writes != NULL ||
        s->log_check.ended_ms == 0) {
        return false;
    }
    summary_publish(s);
    return s->log_check.retention_ms != 0 || s->summary.stats.unfinished + s->summary.unread == 0 ||
           queue_instance_is_due(s, s->idle.loaded_ms + RISK_WAIT_MS);
}

static void unload(struct queue_instance *s)
{
    s->idle.topic_id = queue_identity(s->queue)->topic_id;
    s->idle.partition_count = (size_t)queue_partition_count(s->queue);
    s->idle.partitions = mem_array(s->idle.partition_count, sizeof *s->idle.partitions);
    commands_show_partitions(s, s->idle.partitions);
    int64_t oldest_ms = queue_oldest_timestamp(s->queue);
    if (oldest_ms > 0 || s->summary.unread == 0) {
        s->idle.oldest_ms = oldest_ms;
    }
    summary_alarm(s, ALARM_READING, NULL);
    summary_alarm(s, ALARM_FULL, NULL);
    summary_alarm(s, ALARM_OUTAGE, NULL);
    summary_alarm(s, ALARM_TRANSACTION, NULL);
    queue_instance_unload(s, RUNNER_UNAVAILABLE, "the queue is abandoned");
    abandoned_unload(s);
}

/* The backlog of a queue that is unloaded. */

/* Returns false if the log has changed in a way that only the queue itself can account for. */
static bool follow_log(struct queue_instance *s, const struct topic_lookup *lookup)
{
    const struct topic_view *topic = &lookup->view.topics[0];
    if (s->idle.is_retired || topic->presence == TOPIC_ABSENT) {
        return s->idle.is_retired && topic->presence == TOPIC_ABSENT;
    }
    if (!uuid_equal(topic->id, s->idle.topic_id) ||
        topic->partition_count != s->idle.partition_count) {
        return false;
    }
    bool has_only_grown = true;
    for (size_t i = 0; i < topic->partition_count; i++) {
        struct shown_partition *p = &s->idle.partitions[i];
        int64_t end = lookup->bounds[i].stable_end;
        if (end > p->end && s->idle.oldest_ms <= 0) {
            s->idle.oldest_ms = s->runner->time.unix_ms;
        }
        has_only_grown &= end < 0 || (lookup->bounds[i].start <= p->position.start_offset &&
                                      end >= p->position.fetch_offset);
        p->end = end >= p->position.fetch_offset ? end : p->end;
    }
    return has_only_grown;
}

static void on_backlog(struct job *job)
{
    struct queue_instance *s = job->instance;
    if (!s->idle.is_unloaded || s->runner->is_stopping || !queue_instance_trusts_cluster(s)) {
        return;
    }
    bool ok = job->failure.cause[0] == '\0';
    summary_alarm(s, ALARM_CLUSTER, ok ? NULL : job->failure.cause);
    if (ok && !follow_log(s, (struct topic_lookup *)job)) {
        s->idle.reload_ms = 0;
    }
    summary_publish(s);
}

/* Returns whether it is to be loaded now. */
static bool watch(struct queue_instance *s)
{
    if (s->jobs > 0 || s->commands != NULL || !queue_instance_trusts_cluster(s)) {
        return false;
    }
    if (s->runner->time.now_ms >= s->idle.reload_ms) {
        return true;
    }
    if (s->runner->time.now_ms >= s->idle.check_ms) {
        schedule_check(s);
        struct topic_lookup *lookup = job_new(s->runner, s, sizeof *lookup);
        lookup->partition_count = SIZE_MAX;
        topic_lookup_run(lookup, s->topic, on_backlog);
    }
    s->wake_ms = s->idle.check_ms;
    return false;
}

bool abandoned_step(struct queue_instance *s)
{
    uint64_t after_ms = s->runner->settings->queues.abandon_after_ms;
    bool is_abandoned = s->row.abandoned_ms != 0;
    if (s->runner->is_stopping) {
        return true;
    }
    if (abandoned_is_in_use(s)) {
        s->idle.since_ms = s->runner->time.now_ms;
        if (is_abandoned && s->handles.all != NULL && s->commands == NULL && after_ms > 0 &&
            !(queue_instance_is_due(s, s->load_ms) && abandoned_make_room(s))) {
            return false;
        }
        if (is_abandoned || s->idle.is_unloaded) {
            revive(s);
        }
        return true;
    }
    if (is_abandoned && after_ms == 0 && !s->idle.is_retired) {
        revive(s);
    } else if (s->idle.is_unloaded) {
        return watch(s);
    } else if (s->queue != NULL && is_abandoned && may_unload(s)) {
        unload(s);
        return false;
    } else if (s->queue != NULL && !is_abandoned && after_ms > 0 &&
               queue_instance_is_due(s, s->idle.since_ms + after_ms) && !has_timed_work(s)) {
        abandon(s, "it has had no worker for queue_limits.abandon_after");
    }
    return true;
}
