#include "shadow/runner/owner_epoch.h"

#include <stdio.h>

#include "shadow/runner/queue_instance.h"

void runner_set_ownership(struct runner *runner, struct owner_epoch_source ownership)
{
    runner->ownership = ownership;
    runner->is_discovered = true;
}

struct stored_queue_listing {
    void (*visit)(void *context, struct slice group, struct slice topic);
    void *context;
};

static bool visit_namespace(void *context, struct slice store_namespace, struct slice value)
{
    (void)value;
    const struct stored_queue_listing *listing = context;
    struct slice group = slice_skip(store_namespace, strlen(QUEUE_NAMESPACE_PREFIX));
    struct slice topic = slice_split(&group, '/');
    if (group.size > 0) {
        listing->visit(listing->context, group, topic);
    }
    return true;
}

enum store_result owner_epoch_list_queues(struct store *store,
                                          void (*visit)(void *context, struct slice group,
                                                        struct slice topic),
                                          void *context, struct failure *failure)
{
    return store_list(store, slice_of(QUEUE_NAMESPACE_PREFIX), visit_namespace,
                      &(struct stored_queue_listing){visit, context}, failure);
}

void runner_adopt(struct runner *runner, const char *group, const char *topic)
{
    struct queue_instance *s = queue_instance_get(runner, group, topic);
    s->is_stored = true;
    queue_instance_schedule(s);
}

void runner_recheck_ownership(struct runner *runner, const char *group)
{
    struct queue_instance *first = queue_instance_find_group(runner, slice_of(group));
    for (struct queue_instance *s = first; s != NULL; s = s->sibling != first ? s->sibling : NULL) {
        queue_instance_schedule(s);
    }
}

void runner_set_store_id(struct runner *runner, const char *id)
{
    if (strcmp(runner->store_ids[0], id) != 0) {
        memcpy(runner->store_ids[1], runner->store_ids[0], MIRROR_METADATA_STORE_SIZE);
        snprintf(runner->store_ids[0], MIRROR_METADATA_STORE_SIZE, "%s", id);
    }
}

bool owner_epoch_knows_store(const struct runner *runner, const char *id)
{
    return strcmp(runner->store_ids[0], id) == 0 || strcmp(runner->store_ids[1], id) == 0;
}

static struct group_epoch epoch_of(const struct queue_instance *s)
{
    const struct owner_epoch_source *ownership = &s->runner->ownership;
    return ownership->epoch_of(ownership->context, s->group);
}

bool owner_epoch_holds(const struct queue_instance *s)
{
    return s->runner->ownership.epoch_of == NULL ||
           (s->ownership.epoch != 0 && epoch_of(s).number == s->ownership.epoch);
}

bool owner_epoch_check(struct job *job)
{
    return owner_epoch_holds(job->instance) ||
           failure_set(&job->failure, "this instance no longer owns the queue's group");
}

static bool has_pending_work(const struct queue_instance *s)
{
    return s->handles.all != NULL || s->dlq.writes != NULL || s->commit.durable < s->commit.begun ||
           queue_has_changes(s->queue);
}

void owner_epoch_step(struct queue_instance *s)
{
    if (s->runner->ownership.epoch_of == NULL) {
        return;
    }
    struct group_epoch epoch = epoch_of(s);
    bool is_same = epoch.number != 0 && epoch.number == s->ownership.epoch;
    s->ownership.is_elsewhere = !is_same || epoch.is_ending;
    if (!s->ownership.is_elsewhere) {
        return;
    }
    if (s->queue != NULL && is_same && has_pending_work(s)) {
        commit_step(s);
        return;
    }
    if (s->queue != NULL) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "its group is going to another instance");
    }
    /* A commit that failed may have taken the queue down before this step. */
    if (s->runner->time.now_ms < s->dlq.abandoned_until_ms) {
        s->dlq.abandoned_until_ms = 0;
        dlq_producers_cancel(
            s->runner); /* or abandoned writes could be sent once a broker is back */
    }
    if (epoch.number == 0 || epoch.is_ending) {
        s->is_stored = false;
    } else if (s->jobs == 0) { /* jobs read the epoch on other threads */
        s->ownership.epoch = epoch.number;
        s->ownership.is_elsewhere = false;
        s->load_ms = 0;
    }
}
