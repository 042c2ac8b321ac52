/*
 * Measures the backlog of a queue that the configuration names and no worker has started, so that
 * an autoscaler can start the first worker.
 *
 * Measuring only reads. Starting the queue instead would fix its start offsets, and a group that is
 * configured today and leaves its plain consumers next week would then do a week's work again.
 */
#include "base/clock.h"
#include "base/format.h"
#include "shadow/runner/queue_instance.h"

enum {
    TICK_MS = 2000,
    INTERVAL_MS = 10 * 1000,
    MIRROR_KEPT_MS = 60 * 1000,         /* a newer mirror means that an instance runs the queue */
    ELSEWHERE_INTERVAL_MS = 300 * 1000, /* so that a large fleet sends few requests */
};

struct initial_lag {
    uint64_t due_ms;
    bool has_failed; /* and the failure has been logged */
    struct backlog_series series;
};

struct initial_lags {
    struct runner *runner;
    struct runner_timer *timer;      /* not set while a job runs */
    const struct settings *settings; /* or NULL; it changes only between jobs */
    struct initial_lag *by_rule;
};

struct measure_job {
    struct job job;
    size_t index;
    const struct queue_rule *rule;
    char fleet_store_id[MIRROR_METADATA_STORE_SIZE]; /* empty unless the store is shared */
    bool is_elsewhere;
    uint64_t backlog;
};

/* An idle queue writes its mirror rarely. Its store, if that is the fleet's, or else its store's
 * heartbeat, shows that an instance still runs it. */
static bool is_run_elsewhere(struct measure_job *m, const struct mirror_metadata *metadata)
{
    int64_t now_ms = clock_unix_ms();
    int64_t age_ms = now_ms - metadata->written_ms;
    if (age_ms < MIRROR_KEPT_MS || age_ms >= MIRROR_AGE_MS_MAX) {
        return age_ms < MIRROR_KEPT_MS;
    }
    int64_t heartbeat_ms = 0;
    return strcmp(metadata->store, m->fleet_store_id) == 0 ||
           (metadata->is_serving && heartbeat_read(&m->job, metadata->store, &heartbeat_ms) &&
            now_ms - heartbeat_ms < MIRROR_KEPT_MS);
}

static bool read_starts(struct measure_job *m, struct queue_admin *mirror,
                        const struct topic_view *topic, struct group_offset *starts)
{
    struct job *job = &m->job;
    size_t count = topic->partition_count;
    if (!queue_admin_read_group(mirror, topic->name, count, starts, &job->arena, &job->failure)) {
        return false;
    }
    struct mirror_metadata metadata = {0};
    if (load_filter_mirror(topic, starts, &metadata)) {
        m->is_elsewhere = is_run_elsewhere(m, &metadata);
        return true;
    }
    struct queue_admin *plain = queue_admin_new(job->runner->client, m->rule->group);
    bool ok = queue_admin_read_group(plain, topic->name, count, starts, &job->arena, &job->failure);
    queue_admin_free(plain);
    return ok;
}

static bool count_backlog(struct measure_job *m, struct queue_admin *mirror,
                          const struct topic_view *topic, const struct group_offset *starts)
{
    size_t count = topic->partition_count;
    const int64_t *firsts = job_list_offsets_with(&m->job, mirror, topic, count, QUEUE_ADMIN_START);
    const int64_t *ends =
        firsts != NULL ? job_list_offsets_with(&m->job, mirror, topic, count, OFFSETS_STABLE_END)
                       : NULL;
    for (size_t i = 0; ends != NULL && i < count; i++) {
        int64_t from = starts[i].offset > firsts[i] ? starts[i].offset : firsts[i];
        m->backlog += ends[i] > from ? (uint64_t)(ends[i] - from) : 0;
    }
    return ends != NULL;
}

static bool measure(struct job *job)
{
    struct measure_job *m = (struct measure_job *)job;
    struct cluster_view view;
    if (!job_describe(job, m->rule->topic, &view)) {
        return false;
    }
    const struct topic_view *topic = &view.topics[0];
    if (topic->presence == TOPIC_ABSENT) {
        return true;
    }
    struct group_offset *starts = arena_array(&job->arena, topic->partition_count, sizeof *starts);
    struct queue_admin *mirror = queue_admin_new(
        job->runner->client, arena_format(&job->arena, MIRROR_PREFIX "%s", m->rule->group));
    bool ok = read_starts(m, mirror, topic, starts) &&
              (m->is_elsewhere || count_backlog(m, mirror, topic, starts));
    queue_admin_free(mirror);
    return ok;
}

static bool is_wanted(const struct initial_lags *f, const struct queue_rule *rule)
{
    if (rule->topic == NULL || !f->settings->fleet.owns_queues || !f->runner->is_discovered) {
        return false;
    }
    const struct queue_instance *s = queue_instance_find(f->runner, rule->group, rule->topic);
    return s == NULL || !s->is_stored;
}

static void measured(struct job *job)
{
    const struct measure_job *m = (struct measure_job *)job;
    struct runner *runner = job->runner;
    struct initial_lags *f = runner->initial_lags;
    struct initial_lag *lag = &f->by_rule[m->index];
    lag->due_ms = runner->time.now_ms + (m->is_elsewhere ? ELSEWHERE_INTERVAL_MS : INTERVAL_MS);
    if (job->ok && !m->is_elsewhere && is_wanted(f, m->rule)) {
        summary_show_backlog(runner, &lag->series, m->rule, m->backlog);
    } else {
        summary_hide_backlog(runner, &lag->series);
    }
    if (!job->ok && !lag->has_failed && !runner->is_stopping) {
        log_warn(runner->env->log, "cannot measure a queue that has had no worker",
                 log_text("group", m->rule->group), log_text("topic", m->rule->topic),
                 log_text("cause", job->failure.cause));
    }
    lag->has_failed = !job->ok;
    runner_timer_set(f->timer, 0);
}

static void drop_all(struct initial_lags *f)
{
    for (size_t i = 0; f->settings != NULL && i < f->settings->queues.rule_count; i++) {
        summary_hide_backlog(f->runner, &f->by_rule[i].series);
    }
    free(f->by_rule);
    settings_release(f->settings);
}

/* Measures the queue that is longest overdue. */
static void tick(void *context)
{
    struct initial_lags *f = context;
    struct runner *runner = f->runner;
    if (f->settings != runner->settings) {
        drop_all(f);
        f->settings = settings_retain(runner->settings);
        f->by_rule = mem_array(f->settings->queues.rule_count + 1, sizeof *f->by_rule);
    }
    const struct queue_settings *queues = &f->settings->queues;
    struct initial_lag *next = NULL;
    for (size_t i = 0; i < queues->rule_count; i++) {
        struct initial_lag *lag = &f->by_rule[i];
        if (!is_wanted(f, &queues->rules[i])) {
            summary_hide_backlog(runner, &lag->series);
        } else if (next == NULL || lag->due_ms < next->due_ms) {
            next = lag;
        }
    }
    if (next == NULL || next->due_ms > runner->time.now_ms || runner->is_stopping) {
        runner_timer_set(f->timer, TICK_MS);
        return;
    }
    struct measure_job *m = job_new(runner, NULL, sizeof *m);
    m->index = (size_t)(next - f->by_rule);
    m->rule = &queues->rules[m->index];
    memcpy(m->fleet_store_id, runner->store_ids[0], sizeof m->fleet_store_id);
    job_run(&m->job, runner->cluster_executors[m->index % CLUSTER_EXECUTORS], measure, measured);
}

struct initial_lags *initial_lags_new(struct runner *runner)
{
    struct initial_lags *f = mem_alloc(sizeof *f);
    f->runner = runner;
    f->timer = runner_timer_new(runner, tick, f);
    runner_timer_set(f->timer, TICK_MS);
    return f;
}

void initial_lags_free(struct initial_lags *f)
{
    if (f != NULL) {
        runner_timer_free(f->timer);
        drop_all(f);
        free(f);
    }
}
