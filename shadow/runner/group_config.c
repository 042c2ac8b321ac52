/*
 * Reads the settings that a share group has at the broker, for as long as it has share consumers.
 * Only those that are set on the group itself count: a broker's defaults are not holdfast's.
 */
#include "shadow/runner/queue_instance.h"

enum {
    INTERVAL_MS = 10 * 1000,
    RETRY_MS = 1000,
    UNSUPPORTED_INTERVAL_MS = 3600 * 1000, /* a broker before Kafka 4.0 logs each such request */
    ATTEMPTS_AWAITED = 3,
};

struct group_config_job {
    struct job job;
    struct config_view view;
};

static int compare_groups(const void *a, const void *b)
{
    return strcmp((*(struct job *const *)a)->instance->group,
                  (*(struct job *const *)b)->instance->group);
}

/* Only the values that are set on the group are copied. */
static bool take_view(struct job *job, const struct config_view *found)
{
    struct config_view *view = &((struct group_config_job *)job)->view;
    *view = (struct config_view){.error = found->error, .is_forbidden = found->is_forbidden};
    for (size_t i = 0; i < found->value_count; i++) {
        const struct config_value *v = &found->values[i];
        if (v->source == SOURCE_GROUP && v->value.data != NULL) {
            view->values = arena_grow(&job->arena, view->values, view->value_count, sizeof *v);
            view->values[view->value_count++] = (struct config_value){
                arena_slice(&job->arena, v->key), .value = arena_slice(&job->arena, v->value)};
        }
    }
    return !view->is_forbidden ||
           failure_set(&job->failure,
                       "the user in upstream.credentials lacks DescribeConfigs on the group");
}

/* A group has a job for each of its queues, and is named once. */
void group_config_describe_all(struct job **jobs, size_t count)
{
    struct arena arena = {0};
    struct config_view *views = arena_array(&arena, count, sizeof *views);
    size_t *view_of = arena_array(&arena, count, sizeof *view_of);
    size_t view_count = 0;
    qsort((void *)jobs, count, sizeof(struct job *), compare_groups);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || compare_groups(&jobs[i - 1], &jobs[i]) != 0) {
            views[view_count++].name = slice_of(jobs[i]->instance->group);
        }
        view_of[i] = view_count - 1;
    }
    jobs[0]->ok = client_describe_configs(jobs[0]->runner->client, NULL, OWNER_GROUP, views,
                                          view_count, &arena, &jobs[0]->failure);
    batch_share_outcome(jobs, count);
    for (size_t i = 0; i < count; i++) {
        jobs[i]->ok = jobs[i]->ok && take_view(jobs[i], &views[view_of[i]]);
    }
    arena_fini(&arena);
}

static void keep_values(struct queue_instance *s, const struct config_view *view)
{
    struct arena *arena = &s->group_config.arena;
    arena_fini(arena);
    *arena = (struct arena){0};
    struct property *next = s->group_config.values =
        arena_array(arena, view->value_count + 1, sizeof *next);
    for (size_t i = 0; i < view->value_count; i++) {
        const struct config_value *v = &view->values[i];
        *next++ = (struct property){arena_string(arena, v->key), arena_string(arena, v->value)};
    }
}

static void on_described(struct job *job)
{
    const struct config_view *view = &((struct group_config_job *)job)->view;
    struct queue_instance *s = job->instance;
    uint64_t now_ms = s->runner->time.now_ms;
    s->group_config.is_reading = false;
    s->group_config.failures = job->ok ? 0 : s->group_config.failures + 1;
    if (job->ok) {
        keep_values(s, view);
    } else if (s->group_config.failures < ATTEMPTS_AWAITED && !view->is_forbidden) {
        s->group_config.due_ms = now_ms + RETRY_MS;
        return;
    } else if (!s->group_config.has_warned && !s->runner->is_stopping) {
        log_warn(s->runner->env->log, "cannot read a share group's own settings",
                 log_text("group", s->group), log_text("cause", job->failure.cause));
    }
    bool is_unsupported = job->ok && view->error != NULL;
    s->group_config.has_warned = !job->ok;
    s->group_config.is_known = true;
    s->group_config.due_ms = is_unsupported ? now_ms + UNSUPPORTED_INTERVAL_MS
                                            : runner_next_round_ms(now_ms, INTERVAL_MS);
}

void group_config_step(struct queue_instance *s)
{
    if (s->handles.share_count == 0) {
        s->group_config.is_known = false;
        s->group_config.due_ms = 0;
    } else if (!s->group_config.is_reading && !s->runner->is_stopping && !s->is_being_removed &&
               queue_instance_is_due(s, s->group_config.due_ms)) {
        s->group_config.is_reading = true;
        batcher_add(&s->runner->group_configs,
                    job_new(s->runner, s, sizeof(struct group_config_job)), on_described);
    }
}

const char *group_config_get(const struct queue_instance *s, const char *name)
{
    for (const struct property *p = s->group_config.values; p != NULL && p->name != NULL; p++) {
        if (strcmp(p->name, name) == 0) {
            return p->value;
        }
    }
    return NULL;
}
