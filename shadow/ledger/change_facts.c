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

struct change_facts {
    struct cluster_snapshot snapshot;
    struct cluster_facts cluster;
    bool has_cluster;
    uint64_t began_ms;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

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
static bool choose_names(struct ledger *l, struct change_txn *txn, struct topic_names *names)
{
    struct cluster_snapshot all = {0};
    if ((txn->all_topics || txn->topic_id_count > 0) &&
        !topic_facts_read_partitions(l->client, NULL, 0, &txn->arena, &all, &txn->failure)) {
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

    qsort(names->items, names->count, sizeof *names->items, compare_names);
    size_t distinct = 0;
    for (size_t i = 0; i < names->count; i++) {
        if (distinct == 0 || strcmp(names->items[distinct - 1], names->items[i]) != 0) {
            names->items[distinct++] = names->items[i];
        }
    }
    names->count = distinct;
    return true;
}

bool change_facts_outdates_brokers(struct ledger *l, const struct cluster_snapshot *snapshot)
{
    pthread_mutex_lock(&l->memory);
    bool is_outdated = topic_facts_contradict_brokers(snapshot, &l->catalog.cluster);
    pthread_mutex_unlock(&l->memory);
    return is_outdated;
}

static bool look(struct ledger *l, struct change_txn *txn, struct topic_names names,
                 struct change_facts *e)
{
    const struct client *t = l->client;
    e->began_ms = clock_monotonic_ms();
    if (!topic_facts_read_partitions(t, names.items, names.count, &txn->arena, &e->snapshot,
                                     &txn->failure) ||
        !topic_facts_read_configs(t, &e->snapshot, &txn->arena, &txn->failure)) {
        return false;
    }
    e->has_cluster =
        (txn->needs_cluster || change_facts_outdates_brokers(l, &e->snapshot)) &&
        topic_facts_read_brokers(t, &e->snapshot, &txn->arena, &e->cluster, &txn->failure);
    return e->has_cluster || !txn->needs_cluster;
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
                               struct change_facts *e)
{
    uint64_t began_ms = clock_monotonic_ms();
    for (unsigned pause_ms = PAUSE_MS;; pause_ms += PAUSE_MS) {
        if (!look(l, txn, names, e)) {
            return false;
        }
        pthread_mutex_lock(&l->memory);
        bool lags = catalog_contradicts(&l->catalog, &e->snapshot,
                                        e->has_cluster ? &e->cluster : NULL, e->began_ms);
        pthread_mutex_unlock(&l->memory);
        bool is_unsure = first_unknown(&e->snapshot) != NULL;
        if ((!lags || e->began_ms >= began_ms + LAG_MS) &&
            (!is_unsure || e->began_ms >= began_ms + UNKNOWN_MS)) {
            break;
        }
        usleep(pause_ms * 1000);
    }
    topic_facts_read_reassignments(l->client, &e->snapshot);

    /* A new leader needs a moment. Offsets that stay unknown are for the policy to judge. */
    began_ms = clock_monotonic_ms();
    while (txn->needs_offsets && !topic_facts_read_offsets(l->client, &e->snapshot) &&
           clock_monotonic_ms() < began_ms + LAG_MS && ledger_is_running(l)) {
        usleep(4 * PAUSE_MS * 1000);
    }
    return true;
}

static void add_record(struct change_txn *txn, const struct catalog_entry *e)
{
    if (e != NULL && catalog_entry_has_record(e)) {
        txn->recorded.topics[txn->recorded.topic_count++] = catalog_lend_record(e, &txn->arena);
    }
}

static void fill_recorded(const struct catalog *catalog, struct change_txn *txn,
                          struct topic_names names)
{
    size_t room = txn->all_topics ? HASH_CNT(by_name, catalog->entries) : names.count;
    txn->recorded.cluster = catalog_lend_cluster(catalog, &txn->arena);
    txn->recorded.topics = arena_array(&txn->arena, room, sizeof *txn->recorded.topics);
    if (txn->all_topics) {
        for (const struct catalog_entry *e = catalog->entries; e != NULL;
             e = catalog_entry_next(e)) {
            add_record(txn, e);
        }
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        add_record(txn, catalog_find(catalog, slice_of(names.items[i])));
    }
}

static void fill_live(const struct catalog *catalog, struct change_txn *txn,
                      const struct change_facts *e)
{
    txn->live.cluster = e->cluster;
    txn->live.topics = arena_array(&txn->arena, e->snapshot.topic_count, sizeof *txn->live.topics);
    for (size_t i = 0; i < e->snapshot.topic_count; i++) {
        if (e->snapshot.topics[i].presence == TOPIC_PRESENT) {
            struct topic_facts *topic = &txn->live.topics[txn->live.topic_count++];
            *topic = e->snapshot.topics[i].facts;
            facts_resolve(&e->cluster, topic);
            const struct catalog_entry *entry = catalog_find(catalog, slice_of(topic->name));
            topic->recreated_at_ms = entry != NULL ? entry->seen.recreated_at_ms : 0;
        }
    }
}

static void list_unseen(struct ledger *l, struct change_txn *txn,
                        const struct cluster_snapshot *snapshot)
{
    const struct topic_snapshot *first = first_unknown(snapshot);
    if (first == NULL) {
        return;
    }
    /* Only the log names it, since the client may have no right to know of it. */
    log_warn(l->env->log, "cannot look at a topic", log_text("topic", first->facts.name),
             log_text("cause", first->cause));
    struct view *live = &txn->live;
    live->unseen_cause = arena_format(&txn->arena, "cannot look at a topic: %s", first->cause);
    live->unseen = arena_array(&txn->arena, snapshot->topic_count, sizeof *live->unseen);
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        if (snapshot->topics[i].presence == TOPIC_UNKNOWN) {
            live->unseen[live->unseen_count++] = snapshot->topics[i].facts.name;
        }
    }
    qsort(live->unseen, live->unseen_count, sizeof *live->unseen, compare_names);
}

bool change_facts_gather(struct ledger *l, struct change_txn *txn)
{
    struct topic_names names = {0};
    struct change_facts e = {0};
    if (!choose_names(l, txn, &names) || !look_until_settled(l, txn, names, &e)) {
        return false;
    }
    list_unseen(l, txn, &e.snapshot);

    struct moment m;
    const struct settings *settings = ledger_moment(l, &m);
    m.now_ms = e.began_ms;
    pthread_mutex_lock(&l->memory);
    catalog_observe(&l->catalog, &e.snapshot, e.has_cluster ? &e.cluster : NULL, &m);
    fill_live(&l->catalog, txn, &e);
    fill_recorded(&l->catalog, txn, names);
    pthread_mutex_unlock(&l->memory);
    settings_release(settings);
    qsort(txn->recorded.topics, txn->recorded.topic_count, sizeof *txn->recorded.topics,
          compare_topics);
    return true;
}
