/*
 * change_lookups: gathers the facts for the transactions that have their locks, away from the lock
 * queue's thread.
 *
 * Transactions that wait at the same moment and need the same kind of facts share one look-up, so a
 * crowd of changes costs the cluster no more round trips than one. A few look-ups run at a time,
 * so that a topic whose leader is slow delays no later change.
 */
#include "policy/effective_rule.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    RUNNING_MAX = 8,
    TOPICS_MAX = 2000, /* at which a look-up takes no further transaction */
};

struct lookup_thread {
    struct executor *executor;
    bool is_started; /* when it was first needed */
    bool is_busy;
};

struct lookups {
    struct ledger *ledger;
    struct lookup_wait *first;
    struct lookup_wait **end;
    size_t running;
    struct lookup_thread threads[RUNNING_MAX];
};

struct lookup_batch {
    struct executor_call call;
    struct lookups *lookups;
    struct lookup_thread *thread;
    struct lookup_wait *waits;
    size_t topic_count;
    bool ok;
};

struct lookups *lookups_new(struct ledger *l)
{
    struct lookups *lookups = mem_alloc(sizeof *lookups);
    *lookups = (struct lookups){.ledger = l, .end = &lookups->first};
    for (size_t i = 0; i < RUNNING_MAX; i++) {
        lookups->threads[i].executor =
            executor_new((struct executor_config){.name = "ledger-lookup"});
    }
    return lookups;
}

void lookups_free(struct lookups *lookups)
{
    for (size_t i = 0; i < RUNNING_MAX; i++) {
        executor_stop(lookups->threads[i].executor);
        executor_free(lookups->threads[i].executor);
    }
    free(lookups);
}

bool lookups_are_running(const struct lookups *lookups)
{
    return lookups->running > 0;
}

/* With `memory`. Only a floor or an earlier topic of its name can count against a new topic. */
static bool is_new_and_unbound(const struct ledger *l, const struct policy_settings *policy,
                               const char *topic, const char *principal)
{
    struct effective_rule rule = effective_rule_find(policy, RESOURCE_TOPIC, slice_of(topic),
                                                     principal[0] != '\0' ? principal : NULL);
    return catalog_find(&l->catalog, slice_of(topic)) == NULL &&
           !effective_rule_have_floor(&rule, ACTION_SHRINK_RETENTION) &&
           !effective_rule_have_floor(&rule, ACTION_WEAKEN_REPLICATION);
}

static bool answer_from_memory(struct ledger *l, struct change_txn *txn)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    pthread_mutex_lock(&l->memory);
    bool knows = txn->creates_topics && l->catalog.was_scanned &&
                 l->catalog.cluster.broker_count > 0 && l->cluster_trouble.cause[0] == '\0';
    for (size_t i = 0; knows && i < txn->topic_count; i++) {
        knows = is_new_and_unbound(l, &settings->policy, txn->topics[i], txn->actor.principal);
    }
    if (knows) {
        txn->live = (struct view){.cluster = catalog_lend_cluster(&l->catalog, &txn->arena),
                                  .topics = arena_array(&txn->arena, 1, sizeof *txn->live.topics)};
        txn->recorded = txn->live;
    }
    pthread_mutex_unlock(&l->memory);
    settings_release(settings);
    return knows;
}

void lookups_add(struct lookups *lookups, struct lookup_wait *wait)
{
    if (wait->change_txn->needs_no_facts || answer_from_memory(lookups->ledger, wait->change_txn)) {
        wait->done(wait, true);
        return;
    }
    wait->next = NULL;
    *lookups->end = wait;
    lookups->end = &wait->next;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A transaction's own part of a shared view. `names` are sorted. */
static struct view select_topics(const struct view *shared, const char *const *names, size_t count,
                                 struct arena *arena)
{
    struct view own = {
        .cluster = shared->cluster,
        .topics = arena_array(arena, count, sizeof *own.topics),
        .unseen = arena_array(arena, count, sizeof *own.unseen),
        .unseen_cause = arena_string(arena, slice_of(shared->unseen_cause)),
    };
    own.cluster.brokers = arena_array(arena, own.cluster.broker_count, sizeof *own.cluster.brokers);
    for (size_t i = 0; i < own.cluster.broker_count; i++) {
        own.cluster.brokers[i] = shared->cluster.brokers[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && strcmp(names[i - 1], names[i]) == 0) {
            continue;
        }
        const struct topic_facts *topic = view_find(shared, names[i]);
        if (topic != NULL) {
            own.topics[own.topic_count++] = topic_baseline_lend_facts(topic, arena);
        }
        if (view_is_blind_to(shared, names[i])) {
            own.unseen[own.unseen_count++] = names[i];
        }
    }
    return own;
}

static bool gather_together(struct ledger *l, const struct lookup_batch *batch)
{
    struct change_txn all = *batch->waits->change_txn;
    all.arena = (struct arena){0};
    const char **topics = arena_array(&all.arena, batch->topic_count, sizeof *topics);
    all.topics = topics;
    all.topic_count = 0;
    for (const struct lookup_wait *w = batch->waits; w != NULL; w = w->next) {
        for (size_t i = 0; i < w->change_txn->topic_count; i++) {
            topics[all.topic_count++] = w->change_txn->topics[i];
        }
    }
    bool ok = change_facts_gather(l, &all);
    for (const struct lookup_wait *w = batch->waits; w != NULL; w = w->next) {
        struct change_txn *txn = w->change_txn;
        txn->failure = all.failure;
        if (ok) {
            qsort(topics, txn->topic_count, sizeof *topics, compare_names);
            txn->live = select_topics(&all.live, topics, txn->topic_count, &txn->arena);
            txn->recorded = select_topics(&all.recorded, topics, txn->topic_count, &txn->arena);
        }
        topics += txn->topic_count;
    }
    arena_fini(&all.arena);
    return ok;
}

static void on_gathered(struct executor_call *call)
{
    struct lookup_batch *batch = CONTAINER_OF(call, struct lookup_batch, call);
    batch->thread->is_busy = false;
    batch->lookups->running--;
    for (struct lookup_wait *wait = batch->waits, *next; wait != NULL; wait = next) {
        next = wait->next;
        wait->done(wait, batch->ok);
    }
    free(batch);
}

static void gather(struct executor_call *call)
{
    struct lookup_batch *batch = CONTAINER_OF(call, struct lookup_batch, call);
    struct ledger *l = batch->lookups->ledger;
    batch->ok = batch->waits->next == NULL ? change_facts_gather(l, batch->waits->change_txn)
                                           : gather_together(l, batch);
}

static bool names_its_topics(const struct change_txn *txn)
{
    return !txn->all_topics && txn->topic_id_count == 0;
}

static bool may_share(const struct change_txn *a, const struct change_txn *b)
{
    return names_its_topics(a) && names_its_topics(b) && a->needs_cluster == b->needs_cluster &&
           a->needs_offsets == b->needs_offsets;
}

/* Takes the first transaction that waits, and those that can go with it. */
static struct lookup_batch *take_batch(struct lookups *lookups)
{
    struct lookup_batch *batch = mem_alloc(sizeof *batch);
    batch->lookups = lookups;
    const struct change_txn *first = lookups->first->change_txn;
    lookups->end = &lookups->first;
    while (*lookups->end != NULL) {
        struct lookup_wait *wait = *lookups->end;
        if (wait->change_txn == first ||
            (batch->topic_count < TOPICS_MAX && may_share(first, wait->change_txn))) {
            *lookups->end = wait->next;
            wait->next = batch->waits;
            batch->waits = wait;
            batch->topic_count += wait->change_txn->topic_count;
        } else {
            lookups->end = &wait->next;
        }
    }
    return batch;
}

void lookups_start(struct lookups *lookups)
{
    struct mailbox *reply_to = executor_mailbox(lock_queue_executor(lookups->ledger->lock_queue));
    for (size_t i = 0; i < RUNNING_MAX && lookups->first != NULL; i++) {
        struct lookup_thread *thread = &lookups->threads[i];
        if (thread->is_busy) {
            continue;
        }
        if (!thread->is_started) {
            executor_start(thread->executor);
        }
        thread->is_started = thread->is_busy = true;
        lookups->running++;
        struct lookup_batch *batch = take_batch(lookups);
        batch->thread = thread;
        executor_call(thread->executor, &batch->call, gather, reply_to, on_gathered);
    }
}
