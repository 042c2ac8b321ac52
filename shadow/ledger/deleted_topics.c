/*
 * deleted_topics: the thread that keeps the last record of each deleted topic in the cluster too,
 * so that a ledger whose store was lost still knows what a re-creation must match.
 *
 * They are in the compacted topic DELETED_TOPICS_TOPIC. A key is a topic's name. A value is its
 * record in the portable form, with its "format" and "known_at": the last Unix time in ms at which
 * the writer knew that topic to be so. A record there says nothing while a topic of its name
 * exists.
 *
 * A wait with `doomed` ends once the cluster has been told of those topics, of every deletion and
 * of every record that was forgotten. Any other ends once the topic has been read.
 *
 * Invariants  No creation is judged before the topic has been read, or has been found to be missing
 *             or closed to holdfast.
 *             A deletion that passes the guard is written there before it is forwarded. Only if the
 *             brokers refuse holdfast that topic does it go ahead without, and the status says so.
 *             Nothing is written to a cluster that the recovery gate has doubts about.
 */

#include <utlist.h>

#include "base/clock.h"
#include "base/json.h"
#include "shadow/client/compacted_topic.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    TICK_MS = 1000,
    RETRY_MS = 10 * 1000,
    PRODUCER_IDLE_MS = 10 * 1000,
    LEADER_WITHIN_MS = 3000,
    LEADER_POLL_MS = 20,
    DOUBT_MS = 5000, /* the longest that a prune waits for the recovery gate's comparison */
};

struct deleted_topics {
    struct ledger *ledger;
    struct compacted_topic topic;
    struct name_map in_cluster; /* text: the value */
    bool has_imported;          /* after the first whole read */
    uint64_t retry_at_ms;
    uint64_t wrote_at_ms;
    bool has_ticked;
    bool has_deferred; /* some deletions, in the last tick, since the cluster is in doubt */
};

static bool decode(struct slice value, struct topic_baseline *r)
{
    json_t *object = field_decode(value);
    int64_t known_at_ms = field_stamp(object, "known_at");
    bool may_be_misread = field_number(object, "format") < TOPIC_BASELINE_LIST_FORMAT;
    struct topic_baseline_mistake mistake;
    json_object_del(object, "format");
    json_object_del(object, "known_at");
    bool ok = object != NULL && topic_baseline_read(object, TOPIC_BASELINE_PORTABLE, r, &mistake);
    json_decref(object);
    if (ok) {
        r->facts.gone = true;
        r->facts.may_be_misread = may_be_misread;
        r->gone_at_ms = known_at_ms;
    }
    return ok;
}

/* A value that is not a record of the key's topic counts as none. */
static void on_record(void *context, const struct key_value *found)
{
    struct deleted_topics *d = context;
    if (found == NULL) {
        name_map_clear(&d->in_cluster);
        return;
    }
    if (!topic_name_is_valid(found->key)) {
        return;
    }
    char *name = slice_to_string(found->key);
    struct topic_baseline r = {0};
    if (decode(found->value, &r) && strcmp(r.facts.name, name) == 0) {
        char *value = slice_to_string(found->value);
        name_map_put(&d->in_cluster, name, value, 0);
        free(value);
    } else {
        name_map_remove(&d->in_cluster, name);
    }
    topic_baseline_fini(&r);
    free(name);
}

static void import(struct deleted_topics *d, const struct cluster_view *all)
{
    struct ledger *l = d->ledger;
    pthread_mutex_lock(&l->memory);
    catalog_note_all_deletions(&l->catalog); /* in case the cluster lacks some */
    pthread_mutex_unlock(&l->memory);
    struct name_map live = {0};
    for (size_t i = 0; i < all->topic_count; i++) {
        name_map_put(&live, all->topics[i].name, "", 0);
    }
    int64_t count = 0;
    NAME_MAP_EACH (topic, &d->in_cluster) {
        struct topic_baseline r = {0};
        if (!name_map_has(&live, topic->name) && decode(slice_of(topic->text), &r)) {
            pthread_mutex_lock(&l->memory);
            count += catalog_take_deleted(&l->catalog, &r);
            pthread_mutex_unlock(&l->memory);
        }
        topic_baseline_fini(&r);
    }
    if (count > 0) {
        log_info(l->env->log, "took the records of deleted topics from the cluster",
                 log_number("topics", count));
    }
    name_map_clear(&live);
    d->has_imported = true;
}

/* Until the import, it lists every topic, since the records of those that exist are left out. */
static enum compacted_read catch_up(struct deleted_topics *d, size_t *broker_count,
                                    struct failure *failure)
{
    struct ledger *l = d->ledger;
    struct arena arena = {0};
    struct cluster_view view = {0};
    enum compacted_read result = COMPACTED_FAILED;
    if (client_describe_topics(l->client, d->has_imported ? &d->topic.name : NULL, 1, &arena, &view,
                               failure)) {
        result = compacted_topic_read(&d->topic, &view, failure);
    }
    if (!d->has_imported && (result == COMPACTED_READ || result == COMPACTED_ABSENT)) {
        import(d, &view);
    }
    l->knows_deleted_topics = l->knows_deleted_topics || result != COMPACTED_FAILED;
    *broker_count = view.node_count;
    arena_fini(&arena);
    return result;
}

static bool create(struct deleted_topics *d, size_t broker_count, struct failure *failure)
{
    if (!compacted_topic_create(&d->topic, broker_count, failure)) {
        return false;
    }
    uint64_t until_ms = clock_monotonic_ms() + LEADER_WITHIN_MS;
    while (catch_up(d, &broker_count, failure) != COMPACTED_READ) {
        if (d->topic.was_refused) {
            return false;
        }
        if (clock_monotonic_ms() >= until_ms || !d->ledger->is_running) {
            return failure_set(failure, "it was created, but is not served yet");
        }
        executor_sleep(d->ledger->deleted_waits.executor, LEADER_POLL_MS);
    }
    return true;
}

static int64_t known_at(const struct topic_baseline *r)
{
    const int64_t times[] = {r->gone_at_ms, r->changed_at_ms, r->facts.recreated_at_ms,
                             r->offsets_at_ms, r->born_at_ms};
    int64_t latest = 0;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        latest = times[i] > latest ? times[i] : latest;
    }
    return latest;
}

/* Whether the value says the same as the record, or else is known to be newer. */
static bool is_up_to_date(const char *value, struct topic_baseline ours, int64_t known_at_ms)
{
    struct topic_baseline theirs = {0};
    ours.facts.gone = true;
    bool is_so = decode(slice_of(value), &theirs) &&
                 (theirs.gone_at_ms > known_at_ms || topic_baseline_same_portable(&ours, &theirs));
    topic_baseline_fini(&theirs);
    return is_so;
}

/* Says what the cluster lacks about that name, if anything. With `memory`. */
static bool plan_write(const struct deleted_topics *d, const char *name, bool is_imminent,
                       struct arena *arena, struct key_value *out)
{
    const struct catalog_entry *e = catalog_find(&d->ledger->catalog, slice_of(name));
    const struct name_entry *there = name_map_find(&d->in_cluster, slice_of(name));
    *out = (struct key_value){.key = slice_of(name)};
    if (e == NULL || !catalog_entry_has_record(e)) {
        return there != NULL && !is_imminent; /* the ledger has forgotten it */
    }
    int64_t known_at_ms = is_imminent ? clock_unix_ms() : known_at(&e->record);
    if (e->record.is_internal || (e->state == CATALOG_ENTRY_LIVE && !is_imminent) ||
        (there != NULL &&
         is_up_to_date(there->text, e->record, is_imminent ? INT64_MAX : known_at_ms))) {
        return false;
    }
    json_t *object = topic_baseline_write(&e->record, TOPIC_BASELINE_PORTABLE);
    field_set_number(object, "known_at", known_at_ms);
    field_set_number(object, "format",
                     e->record.facts.may_be_misread ? 1 : TOPIC_BASELINE_LIST_FORMAT);
    char *text = field_encode(object);
    out->value = arena_slice(arena, slice_of(text));
    free(text);
    json_decref(object);
    return true;
}

/* The number of each name says whether its deletion is about to be forwarded. */
static bool write_out(struct deleted_topics *d, const struct name_map *names,
                      struct failure *failure)
{
    struct ledger *l = d->ledger;
    size_t broker_count = 0;
    enum compacted_read result = catch_up(d, &broker_count, failure);
    struct arena arena = {0};
    struct key_value *records = arena_array(&arena, name_map_count(names), sizeof *records);
    size_t count = 0;
    NAME_MAP_EACH (topic, names) {
        pthread_mutex_lock(&l->memory);
        count += plan_write(d, topic->name, topic->number != 0, &arena, &records[count]);
        pthread_mutex_unlock(&l->memory);
    }
    bool ok = result == COMPACTED_READ ||
              (result == COMPACTED_ABSENT && (count == 0 || create(d, broker_count, failure)));
    if (ok && count > 0) {
        ok = compacted_topic_write(&d->topic, records, count, failure);
        d->wrote_at_ms = clock_monotonic_ms();
    }
    arena_fini(&arena);
    return ok;
}

/* With `memory`. */
static struct name_map take_names(struct deleted_topics *d)
{
    struct ledger *l = d->ledger;
    struct name_map names = {0};
    d->has_deferred = false;
    if (!l->is_loaded || catalog_is_frozen(&l->catalog)) {
        return names;
    }
    if (!l->gate.is_cluster_in_doubt) {
        names = l->catalog.deletions;
        l->catalog.deletions = (struct name_map){0};
    }
    d->has_deferred = name_map_count(&l->catalog.deletions) > 0;
    for (const struct ledger_wait *w = l->deleted_waits.first; w != NULL; w = w->next) {
        for (size_t i = 0; w->doomed != NULL && i < w->doomed->topic_count; i++) {
            name_map_put(&names, w->doomed->topics[i].name, "", true);
        }
    }
    return names;
}

static void report(struct deleted_topics *d, struct failure *failure)
{
    struct ledger *l = d->ledger;
    if (failure != NULL) {
        failure_wrap(failure, "cannot use the topic " DELETED_TOPICS_TOPIC);
        d->retry_at_ms = clock_monotonic_ms() + (l->knows_deleted_topics ? RETRY_MS : TICK_MS);
    }
    if (l->knows_deleted_topics && ledger_set_trouble(l, &l->deleted_topics_trouble, failure) &&
        failure != NULL && d->topic.was_refused) {
        log_warn(l->env->log, "the records of deleted topics are only in the store",
                 log_text("cause", failure->cause));
    }
}

/* Returns whether a deletion may go ahead. */
static bool sync_with_cluster(struct deleted_topics *d, struct failure *failure)
{
    struct ledger *l = d->ledger;
    pthread_mutex_lock(&l->memory);
    bool is_loaded = l->is_loaded;
    if (!is_loaded) {
        *failure = l->store_trouble;
    }
    struct name_map names = take_names(d);
    pthread_mutex_unlock(&l->memory);
    bool ok = true;
    if (is_loaded && (name_map_count(&names) > 0 || !d->has_imported)) {
        d->topic.was_refused = false;
        ok = write_out(d, &names, failure);
        report(d, ok ? NULL : failure);
        pthread_mutex_lock(&l->memory);
        if (!ok) {
            NAME_MAP_EACH (topic, &names) {
                catalog_note_deletion(&l->catalog, topic->name);
            }
        }
        pthread_mutex_unlock(&l->memory);
    }
    name_map_clear(&names);
    return ok || d->topic.was_refused;
}

static int tick(void *context)
{
    static const struct failure in_doubt = {"the cluster has yet to be compared with the ledger"};
    struct deleted_topics *d = context;
    struct ledger *l = d->ledger;
    if (!d->has_ticked) {
        persist_follow(l); /* waits for the records */
        d->has_ticked = true;
    }
    if (l->deleted_waits.first != NULL || clock_monotonic_ms() >= d->retry_at_ms) {
        struct failure failure = ledger_not_running;
        bool may_delete = sync_with_cluster(d, &failure);
        for (struct ledger_wait *wait = l->deleted_waits.first, *next; wait != NULL; wait = next) {
            next = wait->next;
            bool is_deferred = d->has_deferred && wait->doomed != NULL && wait->txn == NULL;
            if (is_deferred && clock_monotonic_ms() < wait->queued_at_ms + DOUBT_MS) {
                continue;
            }
            bool ok = wait->doomed != NULL ? may_delete : l->knows_deleted_topics;
            DL_DELETE(l->deleted_waits.first, wait);
            ledger_wait_end(wait, is_deferred ? &in_doubt : ok ? NULL : &failure);
        }
    }
    if (clock_monotonic_ms() >= d->wrote_at_ms + PRODUCER_IDLE_MS) {
        compacted_topic_disconnect(&d->topic);
    }
    return TICK_MS;
}

static void finish(void *context)
{
    struct deleted_topics *d = context;
    ledger_waits_end(&d->ledger->deleted_waits.first, &ledger_not_running);
    compacted_topic_disconnect(&d->topic);
}

struct deleted_topics *deleted_topics_new(struct ledger *l)
{
    struct deleted_topics *d = mem_alloc(sizeof *d);
    struct executor *executor = l->deleted_waits.executor = executor_new((struct executor_config){
        .name = "ledger-deleted", .context = d, .tick = tick, .finish = finish});
    *d = (struct deleted_topics){
        .ledger = l,
        .topic = {l->env, l->client, DELETED_TOPICS_TOPIC, executor_stop_fd(executor), on_record,
                  .context = d},
    };
    return d;
}

void deleted_topics_free(struct deleted_topics *d)
{
    name_map_clear(&d->in_cluster);
    free(d);
}
