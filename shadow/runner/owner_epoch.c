#include "shadow/runner/owner_epoch.h"

#include <stdio.h>

#include "shadow/runner/queue_instance.h"

void runner_share(struct runner *runner, struct owner_epoch tenure)
{
    runner->tenure = tenure;
    runner->is_discovered = true;
}

struct stored_queue_listing {
    void (*visit)(void *context, struct slice group, struct slice topic);
    void *context;
};

static bool list_space(void *context, struct slice space, struct slice value)
{
    (void)value;
    const struct stored_queue_listing *listing = context;
    struct slice group = slice_skip(space, strlen(SPACE_PREFIX));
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
    return store_list(store, slice_of(SPACE_PREFIX), list_space,
                      &(struct stored_queue_listing){visit, context}, failure);
}

void runner_adopt(struct runner *runner, const char *group, const char *topic)
{
    struct queue_instance *s = queue_instance_get(runner, group, topic);
    s->is_stored = true;
    queue_instance_stir(s);
}

void runner_review(struct runner *runner, const char *group)
{
    for (struct queue_instance *s = runner->queue_instances; s != NULL; s = s->hh.next) {
        if (strcmp(s->group, group) == 0) {
            queue_instance_stir(s);
        }
    }
}

void runner_know_store(struct runner *runner, const char *id)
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

static struct term term_of(const struct queue_instance *s)
{
    const struct owner_epoch *tenure = &s->runner->tenure;
    return tenure->term_of(tenure->context, s->group);
}

bool owner_epoch_holds(const struct queue_instance *s)
{
    return s->runner->tenure.term_of == NULL ||
           (s->tenure.term != 0 && term_of(s).number == s->tenure.term);
}

bool owner_epoch_check(struct job *job)
{
    return owner_epoch_holds(job->queue_instance) ||
           failure_set(&job->failure, "this instance no longer owns the queue's group");
}

static bool has_business(const struct queue_instance *s)
{
    return s->doors.all != NULL || s->letters.postings != NULL ||
           s->saving.landed < s->saving.begun || queue_has_changes(s->queue);
}

void owner_epoch_step(struct queue_instance *s)
{
    if (s->runner->tenure.term_of == NULL) {
        return;
    }
    struct term term = term_of(s);
    bool is_same = term.number != 0 && term.number == s->tenure.term;
    s->tenure.is_away = !is_same || term.is_ending;
    if (!s->tenure.is_away) {
        return;
    }
    if (s->queue != NULL && is_same && has_business(s)) {
        save_step(s);
        return;
    }
    if (s->queue != NULL) {
        queue_instance_fail(s, RUNNER_UNAVAILABLE, "its group is going to another instance");
    }
    /* A commit that failed may have taken the queue down before this step. */
    if (s->runner->time.now_ms < s->letters.strays_ms) {
        s->letters.strays_ms = 0;
        runner_close_outboxes(s->runner); /* or they could still be sent, once a broker is back */
    }
    if (term.number == 0 || term.is_ending) {
        s->is_stored = false;
    } else if (s->jobs == 0) { /* which read the term on their own threads */
        s->tenure.term = term.number;
        s->tenure.is_away = false;
        s->load_ms = 0;
    }
}
