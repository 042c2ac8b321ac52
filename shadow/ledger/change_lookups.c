/*
 * change_lookups: gathers the facts for the transactions that have their locks, away from the lock
 * thread.
 *
 * Transactions that wait at the same moment and need the same kind of facts share one look-up, so a
 * crowd of changes costs the cluster no more round trips than one. A few look-ups run at a time,
 * so that a topic whose leader is slow delays no later change.
 */
#include <utlist.h>

#include "policy/effective_rule.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    RUNNING_MAX = 8,
    TOPICS_MAX = 2000, /* at which a look-up takes no further transaction */
};

/* A thread, and the transactions that share its look-up. */
struct lookup_batch {
    struct executor_call call;
    struct ledger *ledger;
    struct executor *executor;
    struct ledger_wait *waits; /* NULL while it is idle */
    size_t topic_count;
    bool ok;
    struct failure failure;
    struct lookup_batch *next;
};

void lookups_fini(struct lookups *lookups)
{
    for (struct lookup_batch *batch = lookups->batches, *next; batch != NULL; batch = next) {
        next = batch->next;
        executor_stop(batch->executor);
        executor_free(batch->executor);
        free(batch);
    }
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
    struct moment m = ledger_enter(l);
    bool knows = txn->creates_topics && l->catalog.was_scanned &&
                 l->catalog.cluster.broker_count > 0 && l->cluster_trouble.cause[0] == '\0';
    for (size_t i = 0; knows && i < txn->topic_count; i++) {
        knows = is_new_and_unbound(l, m.policy, txn->topics[i], txn->actor.principal);
    }
    if (knows) {
        txn->live = (struct view){.cluster = facts_copy_cluster(&l->catalog.cluster, &txn->arena),
                                  .topics = arena_array(&txn->arena, 1, sizeof *txn->live.topics)};
        txn->recorded = txn->live;
    }
    ledger_leave(l, &m);
    return knows;
}

void lookups_add(struct ledger *l, struct ledger_wait *wait)
{
    if (wait->txn->needs_no_facts || answer_from_memory(l, wait->txn)) {
        ledger_wait_end(wait, NULL);
    } else {
        DL_APPEND(l->lookups.first, wait);
    }
}

/* A transaction's own part of a shared view. `names` are sorted. */
static struct view select_topics(const struct view *shared, const char *const *names, size_t count,
                                 struct arena *arena)
{
    struct view own = {
        .cluster = facts_copy_cluster(&shared->cluster, arena),
        .topics = arena_array(arena, count, sizeof *own.topics),
        .unseen = arena_array(arena, count, sizeof *own.unseen),
        .unseen_cause = arena_string(arena, slice_of(shared->unseen_cause)),
    };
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

static bool gather_together(struct lookup_batch *batch)
{
    struct change_txn all = *batch->waits->txn;
    all.arena = (struct arena){0};
    const char **topics = arena_array(&all.arena, batch->topic_count, sizeof *topics);
    all.topics = topics;
    all.topic_count = 0;
    for (const struct ledger_wait *w = batch->waits; w != NULL; w = w->next) {
        for (size_t i = 0; i < w->txn->topic_count; i++) {
            topics[all.topic_count++] = w->txn->topics[i];
        }
    }
    bool ok = change_facts_gather(batch->ledger, &all, &batch->failure);
    for (const struct ledger_wait *w = batch->waits; ok && w != NULL; w = w->next) {
        struct change_txn *txn = w->txn;
        qsort(topics, txn->topic_count, sizeof *topics, compare_strings);
        txn->live = select_topics(&all.live, topics, txn->topic_count, &txn->arena);
        txn->recorded = select_topics(&all.recorded, topics, txn->topic_count, &txn->arena);
        topics += txn->topic_count;
    }
    arena_fini(&all.arena);
    return ok;
}

static void on_gathered(struct executor_call *call)
{
    struct lookup_batch *batch = CONTAINER_OF(call, struct lookup_batch, call);
    batch->ledger->lookups.running--;
    ledger_waits_end(&batch->waits, batch->ok ? NULL : &batch->failure);
}

static void gather(struct executor_call *call)
{
    struct lookup_batch *batch = CONTAINER_OF(call, struct lookup_batch, call);
    batch->ok = batch->waits->next == NULL
                    ? change_facts_gather(batch->ledger, batch->waits->txn, &batch->failure)
                    : gather_together(batch);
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
static void fill_batch(struct lookups *lookups, struct lookup_batch *batch)
{
    const struct change_txn *first = lookups->first->txn;
    batch->topic_count = 0;
    for (struct ledger_wait *wait = lookups->first, *next; wait != NULL; wait = next) {
        next = wait->next;
        if (wait->txn == first ||
            (batch->topic_count < TOPICS_MAX && may_share(first, wait->txn))) {
            DL_DELETE(lookups->first, wait);
            DL_APPEND(batch->waits, wait);
            batch->topic_count += wait->txn->topic_count;
        }
    }
}

void lookups_start(struct ledger *l)
{
    struct lookups *lookups = &l->lookups;
    for (; lookups->first != NULL && lookups->running < RUNNING_MAX; lookups->running++) {
        struct lookup_batch *batch = NULL;
        LL_SEARCH_SCALAR(lookups->batches, batch, waits, NULL);
        if (batch == NULL) {
            batch = mem_alloc(sizeof *batch);
            batch->ledger = l;
            batch->executor = executor_new((struct executor_config){.name = "ledger-lookup"});
            executor_start(batch->executor);
            LL_PREPEND(lookups->batches, batch);
        }
        fill_batch(lookups, batch);
        executor_call(batch->executor, &batch->call, gather,
                      executor_mailbox(l->lock_waits.executor), on_gathered);
    }
}
