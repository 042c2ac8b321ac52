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

static bool describe_group(struct job *job)
{
    struct config_view *view = &((struct group_config_job *)job)->view;
    view->name = slice_of(job->instance->group);
    if (!client_describe_configs(job->runner->client, NULL, OWNER_GROUP, view, 1, &job->arena,
                                 &job->failure)) {
        return false;
    }
    return !view->is_forbidden ||
           failure_set(&job->failure,
                       "the user in upstream.credentials lacks DescribeConfigs on the group");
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
        if (v->source == SOURCE_GROUP && v->value.data != NULL) {
            *next++ = (struct property){arena_string(arena, v->key), arena_string(arena, v->value)};
        }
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
    s->group_config.due_ms = now_ms + (is_unsupported ? UNSUPPORTED_INTERVAL_MS : INTERVAL_MS);
}

void group_config_step(struct queue_instance *s)
{
    if (s->handles.share_count == 0) {
        s->group_config.is_known = false;
        s->group_config.due_ms = 0;
    } else if (!s->group_config.is_reading && !s->runner->is_stopping && !s->is_being_removed &&
               queue_instance_is_due(s, s->group_config.due_ms)) {
        s->group_config.is_reading = true;
        job_run(job_new(s->runner, s, sizeof(struct group_config_job)), s->executor, describe_group,
                on_described);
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
