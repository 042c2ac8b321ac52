#include "shadow/runner/queue_instance.h"

#include <utlist.h>

#include "shadow/gate/gate.h"
#include "shadow/runner/commands.h"
#include "shadow/runner/start_position.h"

enum {
    STEP_MAX_MS = 1000,
    COMMIT_OVERDUE_MS = 1000,
    RELOAD_FIRST_MS = 250,
    RELOAD_DOUBLINGS = 4,
    DOUBT_POLL_MS = 50,
    DOUBT_ALARM_MS = 5000,
};

static char *namespace_of(const char *group, const char *topic)
{
    return mem_format(QUEUE_NAMESPACE_PREFIX "%s/%s", topic,
                      group); /* no topic has a slash in its name */
}

struct queue_instance *queue_instance_find(struct runner *runner, const char *group,
                                           const char *topic)
{
    char *store_namespace = namespace_of(group, topic);
    struct queue_instance *s = NULL;
    HASH_FIND_STR(runner->instances, store_namespace, s);
    free(store_namespace);
    return s;
}

static void on_timer(void *context)
{
    queue_instance_schedule(context);
}

struct queue_instance *queue_instance_find_group(struct runner *runner, struct slice group)
{
    struct queue_instance *s = NULL;
    HASH_FIND(group_hh, runner->groups, group.data, group.size, s);
    return s;
}

static void stand_for_group(struct queue_instance *s)
{
    HASH_ADD_KEYPTR(group_hh, s->runner->groups, s->group, strlen(s->group), s);
}

static void join_siblings(struct queue_instance *s)
{
    struct queue_instance *other = queue_instance_find_group(s->runner, slice_of(s->group));
    s->sibling = other != NULL ? other->sibling : s;
    if (other != NULL) {
        other->sibling = s;
    } else {
        stand_for_group(s);
    }
}

static void leave_siblings(struct queue_instance *s)
{
    struct queue_instance *before = s;
    while (before->sibling != s) {
        before = before->sibling;
    }
    before->sibling = s->sibling;
    if (queue_instance_find_group(s->runner, slice_of(s->group)) == s) {
        HASH_DELETE(group_hh, s->runner->groups, s);
        if (before != s) {
            stand_for_group(before);
        }
    }
}

struct queue_instance *queue_instance_get(struct runner *runner, const char *group,
                                          const char *topic)
{
    struct queue_instance *s = queue_instance_find(runner, group, topic);
    if (s != NULL) {
        return s;
    }
    s = mem_alloc(sizeof *s);
    s->runner = runner;
    s->summary.group = s->group = mem_string(group);
    s->summary.topic = s->topic = mem_string(topic);
    s->store_namespace = namespace_of(group, topic);
    s->idle.since_ms = runner->time.now_ms;
    dead_letters_init(s);
    s->timer = runner_timer_new(runner, on_timer, s);
    s->executor = runner->cluster_executors[runner->executor_turn++ % CLUSTER_EXECUTORS];
    char *mirror_group = mem_format(MIRROR_PREFIX "%s", group);
    s->admin = queue_admin_new(runner->client, mirror_group);
    free(mirror_group);

    pthread_mutex_lock(&runner->lock);
    join_siblings(s);
    HASH_ADD_KEYPTR(hh, runner->instances, s->store_namespace, strlen(s->store_namespace), s);
    pthread_mutex_unlock(&runner->lock);
    queue_instance_schedule(s);
    return s;
}

static void drop_queue(struct queue_instance *s)
{
    if (s->queue == NULL) {
        return;
    }
    for (int32_t i = 0; i < queue_partition_count(s->queue); i++) {
        free(queue_instance_partition(s, i)->size);
    }
    transactions_unload(s);
    queue_free(s->queue);
    s->queue = NULL;
    free(s->partition_states);
    s->partition_states = NULL;
    s->row_is_changed = false;
    s->runner->loaded_count--;
    memory_use_update(&s->runner->memory, &s->memory, (struct memory_use){0});
}

static void unschedule(struct queue_instance *s)
{
    if (s->is_scheduled) {
        DL_DELETE2(s->runner->scheduled, s, scheduled_prev, scheduled_next);
        s->is_scheduled = false;
    }
}

void queue_instance_free(struct queue_instance *s)
{
    struct runner *runner = s->runner;
    CHECK(s->jobs == 0 && s->handles.all == NULL && s->commands == NULL);
    pthread_mutex_lock(&runner->lock);
    HASH_REMOVE(runner->instances, s);
    leave_siblings(s);
    pthread_mutex_unlock(&runner->lock);

    reading_close(s);
    dead_letters_abandon(s);
    drop_queue(s);
    transactions_free(s->transactions);
    queue_admin_free(s->admin);

    queue_instances_schedule_woken(runner); /* it may be among them, and nothing wakes it now */
    unschedule(s);
    summary_clear(s);
    arena_fini(&s->group_config.arena);
    start_forget(s);
    free(s->idle.partitions);
    settings_release(s->settings);
    runner_timer_free(s->timer);
    free(s->group);
    free(s->topic);
    free(s->store_namespace);
    free(s->admission.principal);
    dead_letters_fini(s);
    free(s);
}

void queue_instance_schedule(struct queue_instance *s)
{
    if (!s->is_scheduled) {
        s->is_scheduled = true;
        DL_APPEND2(s->runner->scheduled, s, scheduled_prev, scheduled_next);
    }
}

void queue_instance_wake(struct queue_instance *s)
{
    struct runner *runner = s->runner;
    pthread_mutex_lock(&runner->wake_lock);
    if (s->woken_prev == NULL) {
        DL_APPEND2(runner->woken, s, woken_prev, woken_next);
    }
    pthread_mutex_unlock(&runner->wake_lock);
    runner_wake(runner);
}

void queue_instances_schedule_woken(struct runner *runner)
{
    pthread_mutex_lock(&runner->wake_lock);
    for (struct queue_instance *s = runner->woken; s != NULL; s = s->woken_next) {
        s->woken_prev = NULL;
        queue_instance_schedule(s);
    }
    runner->woken = NULL;
    pthread_mutex_unlock(&runner->wake_lock);
}

static void wake_by(struct queue_instance *s, uint64_t ms)
{
    s->wake_ms = ms < s->wake_ms ? ms : s->wake_ms;
}

bool queue_instance_is_due(struct queue_instance *s, uint64_t ms)
{
    if (ms > s->runner->time.now_ms) {
        wake_by(s, ms);
        return false;
    }
    return true;
}

uint64_t queue_instance_now_ms(struct queue_instance *s)
{
    uint64_t now_ms = s->runner->time.now_ms;
    uint64_t overdue_from_ms = s->commit.begun_ms + COMMIT_OVERDUE_MS;
    bool is_overdue = s->commit.durable < s->commit.begun && now_ms > overdue_from_ms;
    return (is_overdue ? overdue_from_ms : now_ms) - s->commit.overdue_ms;
}

struct queue_config queue_instance_config(struct queue_instance *s)
{
    struct runner *runner = s->runner;
    if (s->settings != runner->settings) {
        settings_release(s->settings);
        s->settings = settings_retain(runner->settings);
        s->rule = queue_rule_find(&s->settings->queues, s->group, s->topic);
    }
    struct queue_config config = {
        *s->rule, memory_share_limits(s->settings->queues.memory_bytes, runner->loaded_count,
                                      runner->memory, s->memory, s->handles.all != NULL, s->rule)};
    config.rule.group = s->group;
    config.rule.topic = s->topic;
    if (s->handles.share_count > 0) {
        struct share_settings own = share_settings_of(s->group_config.values);
        own.lease_ms = s->rule->sources.has_stored_lease ? 0 : own.lease_ms;
        own.max_deliveries = s->rule->sources.has_stored_max_deliveries ? 0 : own.max_deliveries;
        config.limits.has_fixed_lease = own.lease_ms > 0;
        config.rule.lease_ms = own.lease_ms > 0 ? own.lease_ms : s->rule->lease_ms;
        config.rule.max_deliveries =
            own.max_deliveries > 0 ? own.max_deliveries : s->rule->max_deliveries;
    }
    return config;
}

struct partition_io *queue_instance_partition(struct queue_instance *s, int32_t partition)
{
    CHECK(partition >= QUEUE_REDRIVE && partition < queue_partition_count(s->queue));
    return &s->partition_states[partition - QUEUE_REDRIVE];
}

void queue_instance_add_partitions(struct queue_instance *s, int32_t first)
{
    int32_t count = queue_partition_count(s->queue);
    s->partition_states = mem_resize(s->partition_states, (size_t)(count - QUEUE_REDRIVE),
                                     sizeof *s->partition_states);
    for (int32_t i = first; i < count; i++) {
        *queue_instance_partition(s, i) =
            (struct partition_io){.stuck_at = QUEUE_NO_OFFSET, .mirrored_offset = QUEUE_NO_OFFSET};
    }
}

bool queue_instance_is_same_log(const struct queue *queue, const struct cluster_view *view)
{
    const struct queue_identity *identity = queue_identity(queue);
    struct uuid id = view->topics[0].id;
    return strncmp(identity->cluster_id, view->cluster_id, sizeof identity->cluster_id - 1) == 0 &&
           (uuid_is_zero(id) || uuid_is_zero(identity->topic_id) ||
            uuid_equal(id, identity->topic_id));
}

void queue_instance_recall(struct queue_instance *s, enum runner_error error_kind,
                           const char *cause)
{
    s->commit.generation++;
    s->commit.mirror_ms = 0;
    handles_recall(s, error_kind, cause);
    dead_letters_abandon(s);
    reading_close(s);
    queue_instance_schedule(s);
}

void queue_instance_unload(struct queue_instance *s, enum runner_error error_kind,
                           const char *cause)
{
    queue_instance_recall(s, error_kind, cause);
    drop_queue(s);
}

void queue_instance_forget(struct queue_instance *s)
{
    s->is_stored = false;
    s->reported_gone = 0;
    s->row = (struct runner_row){0};
    start_forget(s);
    abandoned_reset(s);
    s->idle.partition_count = 0;
}

/* A client learns of a missing topic from its metadata, and the gate has its own way to hold one.
 */
static void time_trouble(struct queue_instance *s, enum runner_error error_kind)
{
    uint64_t now_ms = s->runner->time.now_ms;
    if (error_kind == RUNNER_NO_TOPIC || !queue_instance_trusts_cluster(s)) {
        memset(&s->down, 0, sizeof s->down);
        return;
    }
    s->down.since_ms = s->down.is_down ? s->down.since_ms : now_ms;
    s->down.refused_ms = s->down.is_refused ? s->down.refused_ms : now_ms;
    s->down.is_down = true;
    s->down.is_refused = error_kind == RUNNER_REFUSED && !s->down.may_end_alone;
    if (s->down.is_refused && now_ms >= s->down.refused_ms + RUNNER_TROUBLE_REFUSED_MS) {
        s->down.trouble = RUNNER_TROUBLE_REFUSED;
    } else if (!s->down.may_end_alone && now_ms >= s->down.since_ms + RUNNER_TROUBLE_DOWN_MS) {
        s->down.trouble = RUNNER_TROUBLE_DOWN;
    } else {
        s->down.trouble = RUNNER_TROUBLE_NONE;
    }
    s->down.may_end_alone = false;
}

void queue_instance_fail(struct queue_instance *s, enum runner_error error_kind, const char *cause)
{
    if (!s->runner->is_stopping && !s->is_being_removed && owner_epoch_holds(s) &&
        !s->ownership.is_elsewhere) {
        summary_alarm(s, ALARM_DOWN, cause);
        time_trouble(s, error_kind);
    }
    abandoned_reset(s);
    queue_instance_unload(s, error_kind, cause);
    s->load_ms = s->runner->time.now_ms + ((uint64_t)RELOAD_FIRST_MS << s->failed_loads);
    s->failed_loads += s->failed_loads < RELOAD_DOUBLINGS;
}

static void wake_by_queue_time(struct queue_instance *s, uint64_t due_ms)
{
    uint64_t now_ms = queue_instance_now_ms(s);
    if (due_ms != QUEUE_NEVER) {
        wake_by(s, s->runner->time.now_ms + (due_ms > now_ms ? due_ms - now_ms : 0));
    }
}

static void serve(struct queue_instance *s)
{
    struct queue_config config = queue_instance_config(s);
    queue_configure(s->queue, &config);
    queue_set_wall_clock(s->queue, s->runner->time.unix_ms);
    wake_by_queue_time(s, queue_advance(s->queue, queue_instance_now_ms(s)));
    if (s->row.abandoned_ms != 0) {
        reading_close(s);
        dlq_count_stop(s);
        if (!s->restart_check.is_pending) {
            log_check_step(s);
        }
    } else if (!s->restart_check.is_pending) {
        reading_step(s);
        log_check_step(s);
        dead_letters_step(s);
    }
    handles_step(s);
    cache_reads_step(s);
    wake_by_queue_time(s, queue_next_expiry(s->queue));

    struct queue_stats stats = queue_stats(s->queue);
    memory_use_update(&s->runner->memory, &s->memory,
                      memory_use_of(&stats, s->handles.all != NULL));
}

static bool is_needed(const struct queue_instance *s)
{
    return s->queue != NULL || s->is_stored || s->jobs > 0 || s->handles.all != NULL ||
           s->commands != NULL;
}

static bool is_gated(const struct queue_instance *s)
{
    struct gate *gate = s->runner->gate;
    return gate != NULL && (gate_holds_group(gate, slice_of(s->group)) ||
                            gate_holds_topic(gate, slice_of(s->topic), (struct uuid){0}));
}

static bool is_cluster_in_doubt(const struct queue_instance *s)
{
    return s->runner->gate != NULL && gate_posture(s->runner->gate).is_in_doubt;
}

/* The gate closes before the doubt ends, so the doubt is read first. */
bool queue_instance_trusts_cluster(const struct queue_instance *s)
{
    return !is_cluster_in_doubt(s) && !is_gated(s);
}

/* The cluster may have been restored from a copy. Until the gate knows, the queue must neither
 * rewind to that copy nor write to it. The gate calls nobody when it knows, so this polls. */
static void follow_restart_check(struct queue_instance *s, uint64_t now_ms)
{
    if (!s->restart_check.is_pending) {
        s->restart_check.since_ms = now_ms;
    }
    s->restart_check.is_pending = is_cluster_in_doubt(s);
    s->restart_check.is_late =
        s->restart_check.is_pending && now_ms >= s->restart_check.since_ms + DOUBT_ALARM_MS;
    if (s->idle.is_unloaded) {
        return;
    }
    if (s->restart_check.is_pending) {
        wake_by(s, now_ms + DOUBT_POLL_MS);
    }
    if (s->restart_check.is_late) {
        summary_alarm(s, ALARM_CLUSTER, RESTART_CHECK_CAUSE);
    }
}

/* A queue that is down reads, mirrors and dead-letters nothing, and none of its leases runs. When
 * it is loaded again, it validates its log like any other queue. */
static void freeze(struct queue_instance *s)
{
    if (s->queue != NULL || queue_instance_is_due(s, s->load_ms)) {
        s->failed_loads = 1;
        queue_instance_fail(s, RUNNER_UNAVAILABLE,
                            "the recovery gate holds it: see holdfast status");
    }
}

void queue_instance_step(struct queue_instance *s)
{
    unschedule(s);
    uint64_t now_ms = runner_now_ms(s->runner);
    s->wake_ms = now_ms - now_ms % STEP_MAX_MS + STEP_MAX_MS; /* as its rounds, which saves steps */
    follow_restart_check(s, now_ms);
    handles_complete_waits(s);
    transactions_step(s);
    owner_epoch_step(s);
    commands_step(s);
    if (!is_needed(s)) {
        queue_instance_free(s);
        return;
    }
    group_config_step(s);
    /* A queue that the gate holds is loaded for a seek, but serves nobody meanwhile. */
    bool is_frozen = !s->runner->is_stopping && is_gated(s);
    if (s->ownership.is_elsewhere) {
        reading_close(s);
        abandoned_reset(s);
    } else if (!abandoned_step(s)) {
        /* It stays unloaded. */
    } else if (is_frozen && (s->commands == NULL || s->commands->kind != QUEUE_COMMAND_SEEK)) {
        freeze(s);
    } else if (s->queue == NULL) {
        load_step(s);
    } else {
        if (s->runner->is_stopping) {
            reading_close(s);
            dlq_count_stop(s);
        } else if (!is_frozen) {
            serve(s);
        }
        commit_step(s);
        heartbeat_step(s);
    }
    summary_step(s);
    now_ms = s->runner->time.now_ms;
    runner_timer_set(s->timer, s->wake_ms > now_ms ? s->wake_ms - now_ms : 0);
}
