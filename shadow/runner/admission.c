/*
 * Whether the policy lets a worker begin a new queue: `only_declared_queues` and `max_queues`.
 *
 * The store has a namespace for each principal that is capped, which lists the queues that it has
 * begun. So the cap holds for a whole fleet. A queue that no longer exists is struck off when the
 * list is next needed.
 */
#include "base/clock.h"
#include "base/format.h"
#include "policy/effective_rule.h"
#include "shadow/runner/queue_instance.h"
#include "shadow/store/store_txn.h"

#define NAMESPACE_PREFIX "queues-of/"

enum {
    BEGINNING_MS = 10000, /* for so long, a queue counts although it has yet to be stored */
    ATTEMPTS = 8,
};

/* The first rule that is for the group or for the topic decides. */
static struct effective_rule rule_for(const struct queue_instance *s, const char *principal)
{
    const struct policy_settings *policy = &s->runner->settings->policy;
    struct effective_rule of_group =
        effective_rule_find(policy, RESOURCE_GROUP, slice_of(s->group), principal);
    struct effective_rule of_topic =
        effective_rule_find(policy, RESOURCE_TOPIC, slice_of(s->topic), principal);
    return of_group.rule_number - 1 <= of_topic.rule_number - 1 ? of_group : of_topic;
}

static uint64_t allowance(const struct queue_instance *s, const char *principal)
{
    const struct policy_rule *rule = rule_for(s, principal).rule;
    return rule->only_declared_queues ? 0 : rule->max_queues > 0 ? rule->max_queues : UINT64_MAX;
}

void runner_note_principal(struct runner_queue *queue, const char *principal)
{
    struct queue_instance *s = handles_instance(queue);
    quotas_refresh(s->runner); /* so that they are known by its first fetch */
    if (s->queue == NULL && !s->is_stored &&
        (!s->admission.is_known ||
         allowance(s, principal) > allowance(s, s->admission.principal))) {
        free(s->admission.principal);
        s->admission.principal = principal != NULL ? mem_string(principal) : NULL;
        s->admission.is_known = true;
    }
}

struct queue_admission queue_admission_plan(const struct queue_instance *s, struct arena *arena)
{
    const struct queue_settings *queues = &s->runner->settings->queues;
    const char *principal = s->admission.principal;
    struct effective_rule found = rule_for(s, principal);
    if (!s->admission.is_known || s->start.has_run || found.observe ||
        queue_rule_find(queues, s->group, s->topic) != &queues->defaults) {
        return (struct queue_admission){0};
    }
    return (struct queue_admission){
        .principal = arena_string(arena, slice_of(principal != NULL ? principal : "ANONYMOUS")),
        .rule = effective_rule_label(&found, arena),
        .is_undeclared = found.rule->only_declared_queues,
        .max_queues = found.rule->max_queues,
    };
}

/* Counts the listed queues that exist, other than this one, and strikes off the rest. */
static enum store_result count_others(struct job *job, struct store *store,
                                      const struct queue_rows *listed, struct store_txn *txn,
                                      uint64_t *count)
{
    struct slice *names = arena_array(&job->arena, listed->count, sizeof *names);
    struct store_version *versions = arena_array(&job->arena, listed->count, sizeof *versions);
    for (size_t i = 0; i < listed->count; i++) {
        names[i] = listed->items[i].key;
    }
    enum store_result result = STORE_OK;
    for (size_t i = 0; i < listed->count && result == STORE_OK; i += STORE_BATCH_MAX) {
        size_t size = listed->count - i < STORE_BATCH_MAX ? listed->count - i : STORE_BATCH_MAX;
        result = store_peek(store, names + i, versions + i, size, &job->failure);
    }
    for (size_t i = 0; i < listed->count && result == STORE_OK; i++) {
        int64_t begun_ms = 0;
        bool is_beginning = slice_to_int64(listed->items[i].value, &begun_ms) &&
                            begun_ms > clock_unix_ms() - BEGINNING_MS;
        if (versions[i].token == 0 && !is_beginning) {
            store_txn_put_bytes(txn, names[i], SLICE_NULL);
        } else {
            *count += !slice_is(names[i], job->instance->store_namespace);
        }
    }
    return result;
}

static enum store_result add_to_list(struct job *job, struct store *store,
                                     const struct queue_admission *plan, uint64_t *others)
{
    struct slice list = slice_of(arena_format(&job->arena, NAMESPACE_PREFIX "%s", plan->principal));
    struct store_version version;
    struct queue_rows listed = {0};
    struct store_txn txn = {0};
    *others = 0;
    enum store_result result = store_snapshot(store, list, slice_of(""), &version,
                                              runner_row_collect, &listed, &job->failure);
    result = result == STORE_OK ? count_others(job, store, &listed, &txn, others) : result;
    if (result == STORE_OK && *others < plan->max_queues) {
        store_txn_put_bytes(
            &txn, slice_of(job->instance->store_namespace),
            slice_of(arena_format(&job->arena, "%lld", (long long)clock_unix_ms())));
        result = store_commit(store, list, &version, txn.changes, txn.count, &job->failure);
    }
    store_txn_fini(&txn);
    queue_rows_fini(&listed);
    return result;
}

bool queue_admission_check(struct job *job, struct store *store, const struct queue_admission *plan)
{
    if (plan->is_undeclared) {
        job->error_kind = RUNNER_REFUSED;
        return failure_set(&job->failure,
                           "%s lets %s begin only queues that are declared. Name this one under "
                           "`queues`, or give it a setting with the command `queue set`",
                           plan->rule, plan->principal);
    }
    if (plan->max_queues == 0) {
        return true;
    }
    uint64_t others = 0;
    enum store_result result = STORE_CONFLICT;
    for (size_t i = 0; i < ATTEMPTS && result == STORE_CONFLICT; i++) {
        result = add_to_list(job, store, plan, &others);
    }
    if (result == STORE_OK && others >= plan->max_queues) {
        job->error_kind = RUNNER_REFUSED;
        return failure_set(&job->failure,
                           "%s has begun %llu queues, and %s has max_queues: %llu. Delete one that "
                           "`holdfast queue list` shows, or declare this one",
                           plan->principal, (unsigned long long)others, plan->rule,
                           (unsigned long long)plan->max_queues);
    }
    return job_check_store(job, result);
}
