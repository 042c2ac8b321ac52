/* change_facts: looks up what a transaction asks for, and sets the ledger's records beside it. */
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    LAG_MS = 2000,    /* how long brokers get to catch up with a change that they have made */
    UNKNOWN_MS = 600, /* the same for a topic that one shows and another does not */
    PAUSE_MS = 50,
};

struct topic_names {
    const char **items;
    size_t count;
};

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct uuid));
}

static int compare_topics(const void *a, const void *b)
{
    return strcmp(((const struct topic_facts *)a)->name, ((const struct topic_facts *)b)->name);
}

/* The ledger is asked too, since a broker may not yet list a topic that was just created. */
static void add_names_of_ids(struct ledger *l, struct change_txn *txn,
                             const struct cluster_snapshot *all, struct topic_names *names)
{
    struct uuid *ids = arena_array(&txn->arena, txn->topic_id_count, sizeof *ids);
    for (size_t i = 0; i < txn->topic_id_count; i++) {
        ids[i] = txn->topic_ids[i];
        const char *name = ledger_peek_name(l, ids[i], &txn->arena);
        if (name != NULL) {
            names->items[names->count++] = name;
        }
    }
    qsort(ids, txn->topic_id_count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < all->topic_count; i++) {
        const struct topic_facts *topic = &all->topics[i].facts;
        if (txn->all_topics ||
            (!uuid_is_zero(topic->id) &&
             bsearch(&topic->id, ids, txn->topic_id_count, sizeof *ids, compare_ids) != NULL)) {
            names->items[names->count++] = topic->name;
        }
    }
}

/* Sorted and distinct. */
static bool choose_names(struct ledger *l, struct change_txn *txn, struct topic_names *names,
                         struct failure *failure)
{
    struct cluster_snapshot all = {0};
    if ((txn->all_topics || txn->topic_id_count > 0) &&
        !topic_facts_read_partitions(l->client, NULL, 0, &txn->arena, &all, failure)) {
        return false;
    }
    names->items =
        arena_array(&txn->arena, txn->topic_count + txn->topic_id_count + all.topic_count + 1,
                    sizeof *names->items);
    for (size_t i = 0; i < txn->topic_count; i++) {
        if (topic_name_is_valid(slice_of(txn->topics[i]))) {
            names->items[names->count++] = txn->topics[i];
        }
    }
    add_names_of_ids(l, txn, &all, names);

    qsort(names->items, names->count, sizeof *names->items, compare_strings);
    size_t distinct = 0;
    for (size_t i = 0; i < names->count; i++) {
        if (distinct == 0 || strcmp(names->items[distinct - 1], names->items[i]) != 0) {
            names->items[distinct++] = names->items[i];
        }
    }
    names->count = distinct;
    return true;
}

bool ledger_look(struct ledger *l, const char *const *names, size_t count, bool wants_brokers,
                 struct cluster_look *look, struct arena *arena, struct failure *failure)
{
    *look = (struct cluster_look){.began_ms = clock_monotonic_ms()};
    if (!topic_facts_read_partitions(l->client, names, count, arena, &look->snapshot, failure) ||
        !topic_facts_read_configs(l->client, &look->snapshot, arena, failure)) {
        return false;
    }
    pthread_mutex_lock(&l->memory);
    wants_brokers =
        wants_brokers || topic_facts_contradict_brokers(&look->snapshot, &l->catalog.cluster);
    pthread_mutex_unlock(&l->memory);
    look->has_cluster =
        wants_brokers && topic_facts_read_brokers(l->client, &look->snapshot, arena, &look->cluster,
                                                  &look->brokers_trouble);
    return true;
}

static const struct topic_snapshot *first_unknown(const struct cluster_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        if (snapshot->topics[i].presence == TOPIC_UNKNOWN) {
            return &snapshot->topics[i];
        }
    }
    return NULL;
}

static bool look_until_settled(struct ledger *l, struct change_txn *txn, struct topic_names names,
                               struct cluster_look *look, struct failure *failure)
{
    uint64_t began_ms = clock_monotonic_ms();
    for (unsigned pause_ms = PAUSE_MS;; pause_ms += PAUSE_MS) {
        if (!ledger_look(l, names.items, names.count, txn->needs_cluster, look, &txn->arena,
                         failure)) {
            return false;
        }
        if (txn->needs_cluster && !look->has_cluster) {
            *failure = look->brokers_trouble;
            return false;
        }
        pthread_mutex_lock(&l->memory);
        bool lags = catalog_contradicts(&l->catalog, &look->snapshot,
                                        look->has_cluster ? &look->cluster : NULL, look->began_ms);
        pthread_mutex_unlock(&l->memory);
        bool is_unsure = first_unknown(&look->snapshot) != NULL;
        if ((!lags || look->began_ms >= began_ms + LAG_MS) &&
            (!is_unsure || look->began_ms >= began_ms + UNKNOWN_MS)) {
            break;
        }
        usleep(pause_ms * 1000);
    }
    topic_facts_read_reassignments(l->client, &look->snapshot);

    /* A new leader needs a moment. Offsets that stay unknown are for the policy to judge. */
    began_ms = clock_monotonic_ms();
    while (txn->needs_offsets && !topic_facts_read_offsets(l->client, &look->snapshot) &&
           clock_monotonic_ms() < began_ms + LAG_MS && l->is_running) {
        usleep(4 * PAUSE_MS * 1000);
    }
    return true;
}

static void add_record(struct change_txn *txn, const struct catalog_entry *e)
{
    struct view *v = &txn->recorded;
    if (e != NULL && catalog_entry_has_record(e)) {
        v->topics[v->topic_count++] = catalog_lend_record(e, &txn->arena);
    }
}

static void fill_recorded(const struct catalog *catalog, struct change_txn *txn,
                          struct topic_names names)
{
    size_t room = txn->all_topics ? HASH_CNT(by_name, catalog->entries) : names.count;
    txn->recorded.cluster = facts_copy_cluster(&catalog->cluster, &txn->arena);
    txn->recorded.topics = arena_array(&txn->arena, room, sizeof *txn->recorded.topics);
    for (const struct catalog_entry *e = catalog->entries; txn->all_topics && e != NULL;
         e = catalog_entry_next(e)) {
        add_record(txn, e);
    }
    for (size_t i = 0; !txn->all_topics && i < names.count; i++) {
        add_record(txn, catalog_find(catalog, slice_of(names.items[i])));
    }
}

struct view cluster_look_view(const struct cluster_look *look, struct arena *arena)
{
    size_t count = look->snapshot.topic_count;
    struct view v = {
        .cluster = look->has_cluster ? look->cluster : (struct cluster_facts){.broker_count = 0},
        .topics = arena_array(arena, count, sizeof *v.topics),
        .unseen = arena_array(arena, count, sizeof *v.unseen),
    };
    for (size_t i = 0; i < count; i++) {
        const struct topic_snapshot *s = &look->snapshot.topics[i];
        if (s->presence == TOPIC_PRESENT) {
            v.topics[v.topic_count] = s->facts;
            facts_resolve(&v.cluster, &v.topics[v.topic_count++]);
        } else if (s->presence == TOPIC_UNKNOWN) {
            v.unseen[v.unseen_count++] = s->facts.name;
        }
    }
    return v;
}

bool change_facts_gather(struct ledger *l, struct change_txn *txn, struct failure *failure)
{
    struct topic_names names = {0};
    struct cluster_look look;
    if (!choose_names(l, txn, &names, failure) ||
        !look_until_settled(l, txn, names, &look, failure)) {
        return false;
    }
    txn->live = cluster_look_view(&look, &txn->arena);
    const struct topic_snapshot *unseen = first_unknown(&look.snapshot);
    if (unseen != NULL) { /* only the log names it: the client may have no right to know of it */
        log_warn(l->env->log, "cannot look at a topic", log_text("topic", unseen->facts.name),
                 log_text("cause", unseen->cause));
        txn->live.unseen_cause =
            arena_format(&txn->arena, "cannot look at a topic: %s", unseen->cause);
    }

    struct moment m = ledger_enter(l);
    m.now_ms = look.began_ms;
    catalog_observe(&l->catalog, &look.snapshot, look.has_cluster ? &look.cluster : NULL, &m);
    for (size_t i = 0; i < txn->live.topic_count; i++) {
        const struct catalog_entry *e =
            catalog_find(&l->catalog, slice_of(txn->live.topics[i].name));
        txn->live.topics[i].recreated_at_ms = e != NULL ? e->seen.recreated_at_ms : 0;
    }
    fill_recorded(&l->catalog, txn, names);
    ledger_leave(l, &m);
    qsort(txn->recorded.topics, txn->recorded.topic_count, sizeof *txn->recorded.topics,
          compare_topics);
    return true;
}
