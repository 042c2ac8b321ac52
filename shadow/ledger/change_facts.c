/* change_facts: looks up what a hearing asks for, and sets the ledger's records beside it. */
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
    struct cluster_snapshot survey;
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
static void add_names_of_ids(struct ledger *l, struct change_txn *h,
                             const struct cluster_snapshot *all, struct topic_names *names)
{
    struct uuid *ids = arena_array(&h->arena, h->topic_id_count, sizeof *ids);
    for (size_t i = 0; i < h->topic_id_count; i++) {
        ids[i] = h->topic_ids[i];
        const char *name = ledger_peek_name(l, ids[i], &h->arena);
        if (name != NULL) {
            names->items[names->count++] = name;
        }
    }
    qsort(ids, h->topic_id_count, sizeof *ids, compare_ids);
    for (size_t i = 0; i < all->topic_count; i++) {
        const struct topic_facts *topic = &all->topics[i].facts;
        if (h->all_topics ||
            (!uuid_is_zero(topic->id) &&
             bsearch(&topic->id, ids, h->topic_id_count, sizeof *ids, compare_ids) != NULL)) {
            names->items[names->count++] = topic->name;
        }
    }
}

/* Sorted and distinct. */
static bool choose_names(struct ledger *l, struct change_txn *h, struct topic_names *names)
{
    struct cluster_snapshot all = {0};
    if ((h->all_topics || h->topic_id_count > 0) &&
        !topic_facts_read_partitions(l->client, NULL, 0, &h->arena, &all, &h->failure)) {
        return false;
    }
    names->items = arena_array(&h->arena, h->topic_count + h->topic_id_count + all.topic_count + 1,
                               sizeof *names->items);
    for (size_t i = 0; i < h->topic_count; i++) {
        if (topic_name_is_valid(slice_of(h->topics[i]))) {
            names->items[names->count++] = h->topics[i];
        }
    }
    add_names_of_ids(l, h, &all, names);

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

bool change_facts_outdates_brokers(struct ledger *l, const struct cluster_snapshot *survey)
{
    pthread_mutex_lock(&l->memory);
    bool is_outdated = topic_facts_contradict_brokers(survey, &l->catalog.cluster);
    pthread_mutex_unlock(&l->memory);
    return is_outdated;
}

static bool look(struct ledger *l, struct change_txn *h, struct topic_names names,
                 struct change_facts *e)
{
    const struct client *t = l->client;
    e->began_ms = clock_monotonic_ms();
    if (!topic_facts_read_partitions(t, names.items, names.count, &h->arena, &e->survey,
                                     &h->failure) ||
        !topic_facts_read_configs(t, &e->survey, &h->arena, &h->failure)) {
        return false;
    }
    e->has_cluster = (h->needs_cluster || change_facts_outdates_brokers(l, &e->survey)) &&
                     topic_facts_read_brokers(t, &e->survey, &h->arena, &e->cluster, &h->failure);
    return e->has_cluster || !h->needs_cluster;
}

static const struct topic_snapshot *first_unknown(const struct cluster_snapshot *survey)
{
    for (size_t i = 0; i < survey->topic_count; i++) {
        if (survey->topics[i].presence == TOPIC_UNKNOWN) {
            return &survey->topics[i];
        }
    }
    return NULL;
}

static bool look_until_settled(struct ledger *l, struct change_txn *h, struct topic_names names,
                               struct change_facts *e)
{
    uint64_t began_ms = clock_monotonic_ms();
    for (unsigned pause_ms = PAUSE_MS;; pause_ms += PAUSE_MS) {
        if (!look(l, h, names, e)) {
            return false;
        }
        pthread_mutex_lock(&l->memory);
        bool lags = catalog_contradicts(&l->catalog, &e->survey,
                                        e->has_cluster ? &e->cluster : NULL, e->began_ms);
        pthread_mutex_unlock(&l->memory);
        bool is_unsure = first_unknown(&e->survey) != NULL;
        if ((!lags || e->began_ms >= began_ms + LAG_MS) &&
            (!is_unsure || e->began_ms >= began_ms + UNKNOWN_MS)) {
            break;
        }
        usleep(pause_ms * 1000);
    }
    topic_facts_read_reassignments(l->client, &e->survey);

    /* A new leader needs a moment. Offsets that stay unknown are for the policy to judge. */
    began_ms = clock_monotonic_ms();
    while (h->needs_offsets && !topic_facts_read_offsets(l->client, &e->survey) &&
           clock_monotonic_ms() < began_ms + LAG_MS && ledger_is_running(l)) {
        usleep(4 * PAUSE_MS * 1000);
    }
    return true;
}

static void add_record(struct change_txn *h, const struct catalog_entry *e)
{
    if (e != NULL && catalog_entry_has_record(e)) {
        h->recorded.topics[h->recorded.topic_count++] = catalog_lend_record(e, &h->arena);
    }
}

static void fill_recorded(const struct catalog *catalog, struct change_txn *h,
                          struct topic_names names)
{
    size_t room = h->all_topics ? HASH_CNT(by_name, catalog->entries) : names.count;
    h->recorded.cluster = catalog_lend_cluster(catalog, &h->arena);
    h->recorded.topics = arena_array(&h->arena, room, sizeof *h->recorded.topics);
    if (h->all_topics) {
        for (const struct catalog_entry *e = catalog->entries; e != NULL;
             e = catalog_entry_next(e)) {
            add_record(h, e);
        }
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        add_record(h, catalog_find(catalog, slice_of(names.items[i])));
    }
}

static void fill_live(const struct catalog *catalog, struct change_txn *h,
                      const struct change_facts *e)
{
    h->live.cluster = e->cluster;
    h->live.topics = arena_array(&h->arena, e->survey.topic_count, sizeof *h->live.topics);
    for (size_t i = 0; i < e->survey.topic_count; i++) {
        if (e->survey.topics[i].presence == TOPIC_PRESENT) {
            struct topic_facts *topic = &h->live.topics[h->live.topic_count++];
            *topic = e->survey.topics[i].facts;
            facts_resolve(&e->cluster, topic);
            const struct catalog_entry *entry = catalog_find(catalog, slice_of(topic->name));
            topic->recreated_at_ms = entry != NULL ? entry->seen.recreated_at_ms : 0;
        }
    }
}

static void list_unseen(struct ledger *l, struct change_txn *h,
                        const struct cluster_snapshot *survey)
{
    const struct topic_snapshot *first = first_unknown(survey);
    if (first == NULL) {
        return;
    }
    /* Only the log names it, since the client may have no right to know of it. */
    log_warn(l->env->log, "cannot look at a topic", log_text("topic", first->facts.name),
             log_text("cause", first->cause));
    struct view *live = &h->live;
    live->unseen_cause = arena_format(&h->arena, "cannot look at a topic: %s", first->cause);
    live->unseen = arena_array(&h->arena, survey->topic_count, sizeof *live->unseen);
    for (size_t i = 0; i < survey->topic_count; i++) {
        if (survey->topics[i].presence == TOPIC_UNKNOWN) {
            live->unseen[live->unseen_count++] = survey->topics[i].facts.name;
        }
    }
    qsort(live->unseen, live->unseen_count, sizeof *live->unseen, compare_names);
}

bool change_facts_gather(struct ledger *l, struct change_txn *h)
{
    struct topic_names names = {0};
    struct change_facts e = {0};
    if (!choose_names(l, h, &names) || !look_until_settled(l, h, names, &e)) {
        return false;
    }
    list_unseen(l, h, &e.survey);

    struct moment m;
    const struct settings *settings = ledger_moment(l, &m);
    m.now_ms = e.began_ms;
    pthread_mutex_lock(&l->memory);
    catalog_observe(&l->catalog, &e.survey, e.has_cluster ? &e.cluster : NULL, &m);
    fill_live(&l->catalog, h, &e);
    fill_recorded(&l->catalog, h, names);
    pthread_mutex_unlock(&l->memory);
    settings_release(settings);
    qsort(h->recorded.topics, h->recorded.topic_count, sizeof *h->recorded.topics, compare_topics);
    return true;
}
