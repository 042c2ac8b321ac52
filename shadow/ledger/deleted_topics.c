/*
 * deleted_topics: the thread that keeps the last record of each deleted topic in the cluster too,
 * so that a ledger whose store was lost still knows what a re-creation must match.
 *
 * They are in the compacted topic DELETED_TOPICS_TOPIC. A key is a topic's name. A value is its
 * record in the portable form, with its "format" and "known_at": the last Unix time in ms at which
 * the writer knew that topic to be so. A record there says nothing while a topic of its name
 * exists.
 *
 * Invariants  No creation is judged before the topic has been read, or has been found to be missing
 *             or closed to holdfast.
 *             A deletion that passes the guard is written there before it is forwarded. Only if the
 *             brokers refuse holdfast that topic does it go ahead without, and the status says so.
 *             Nothing is written to a cluster that the recovery gate has doubts about.
 */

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
};

struct deleted_topics {
    struct ledger *ledger;
    struct executor *executor;
    struct compacted_topic topic;
    struct deleted_topics_wait *waits;

    json_t *in_cluster; /* {name: [known_at, digest of the record]} */
    json_t *to_import;  /* {name: value}, until the first whole read; then NULL */
    uint64_t retry_at_ms;
    uint64_t wrote_at_ms;
    bool has_ticked;
};

static int tick(void *context);
static void finish(void *context);

static int64_t digest_of(const struct topic_baseline *r)
{
    static const uint8_t key[16] = {0};
    json_t *object = topic_baseline_write(r, TOPIC_BASELINE_PORTABLE);
    json_object_del(object, "gone");
    char *text = json_dumps(object, JSON_SORT_KEYS);
    uint64_t digest = hash_keyed(key, text, strlen(text));
    free(text);
    json_decref(object);
    return (int64_t)(digest >> 1);
}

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
        json_object_clear(d->in_cluster);
        json_object_clear(d->to_import);
        return;
    }
    if (!topic_name_is_valid(found->key)) {
        return;
    }
    char *name = slice_to_string(found->key);
    struct topic_baseline r = {0};
    if (decode(found->value, &r) && strcmp(r.facts.name, name) == 0) {
        json_object_set_new(
            d->in_cluster, name,
            json_pack("[I,I]", (json_int_t)r.gone_at_ms, (json_int_t)digest_of(&r)));
        if (d->to_import != NULL) {
            json_object_set_new(d->to_import, name,
                                json_stringn((const char *)found->value.data, found->value.size));
        }
    } else {
        json_object_del(d->in_cluster, name);
        json_object_del(d->to_import, name);
    }
    topic_baseline_fini(&r);
    free(name);
}

struct deleted_topics *deleted_topics_new(struct ledger *l)
{
    struct deleted_topics *d = mem_alloc(sizeof *d);
    struct executor *executor = executor_new((struct executor_config){
        .name = "ledger-deleted", .context = d, .tick = tick, .finish = finish});
    *d = (struct deleted_topics){
        .ledger = l,
        .executor = executor,
        .topic = {l->env, l->client, DELETED_TOPICS_TOPIC, executor_stop_fd(executor), on_record,
                  .context = d},
        .in_cluster = json_object(),
        .to_import = json_object(),
    };
    return d;
}

void deleted_topics_free(struct deleted_topics *d)
{
    executor_free(d->executor);
    json_decref(d->in_cluster);
    json_decref(d->to_import);
    free(d);
}

static void import(struct deleted_topics *d, const struct cluster_view *all)
{
    struct ledger *l = d->ledger;
    pthread_mutex_lock(&l->memory);
    catalog_note_all_deletions(&l->catalog); /* in case the cluster lacks some */
    pthread_mutex_unlock(&l->memory);
    for (size_t i = 0; i < all->topic_count; i++) {
        json_object_del(d->to_import, all->topics[i].name);
    }
    int64_t count = 0;
    for (void *i = json_object_iter(d->to_import); i != NULL;
         i = json_object_iter_next(d->to_import, i)) {
        struct topic_baseline r = {0};
        if (decode(slice_of(json_string_value(json_object_iter_value(i))), &r)) {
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
    json_decref(d->to_import);
    d->to_import = NULL;
}

/* Until the import, it lists every topic, since the records of those that exist are left out. */
static enum compacted_read catch_up(struct deleted_topics *d, size_t *broker_count,
                                    struct failure *failure)
{
    struct ledger *l = d->ledger;
    struct arena arena = {0};
    struct cluster_view view = {0};
    enum compacted_read result = COMPACTED_FAILED;
    if (client_describe_topics(l->client, d->to_import != NULL ? NULL : &d->topic.name, 1, &arena,
                               &view, failure)) {
        result = compacted_topic_read(&d->topic, &view, failure);
    }
    if (d->to_import != NULL && (result == COMPACTED_READ || result == COMPACTED_ABSENT)) {
        import(d, &view);
    }
    pthread_mutex_lock(&l->memory);
    l->knows_deleted_topics |= result != COMPACTED_FAILED;
    pthread_mutex_unlock(&l->memory);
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
        if (clock_monotonic_ms() >= until_ms || !ledger_is_running(d->ledger)) {
            return failure_set(failure, "it was created, but is not served yet");
        }
        executor_sleep(d->executor, LEADER_POLL_MS);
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

/* Says what the cluster lacks about that name, if anything. With `memory`. */
static bool plan_write(const struct deleted_topics *d, const char *name, bool is_imminent,
                       struct arena *arena, struct key_value *out)
{
    const struct catalog_entry *e = catalog_find(&d->ledger->catalog, slice_of(name));
    const json_t *there = json_object_get(d->in_cluster, name);
    *out = (struct key_value){.key = slice_of(name)};
    if (e == NULL || !catalog_entry_has_record(e)) {
        return there != NULL && !is_imminent; /* the ledger has forgotten it */
    }
    int64_t known_at_ms = is_imminent ? clock_unix_ms() : known_at(&e->record);
    if (e->record.is_internal || (e->state == CATALOG_ENTRY_LIVE && !is_imminent) ||
        (there != NULL &&
         (json_integer_value(json_array_get(there, 1)) == digest_of(&e->record) ||
          (!is_imminent && json_integer_value(json_array_get(there, 0)) > known_at_ms)))) {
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
    if (!l->is_loaded || catalog_is_frozen(&l->catalog)) {
        return names;
    }
    if (!l->is_cluster_in_doubt) {
        names = l->catalog.deletions;
        l->catalog.deletions = (struct name_map){0};
    }
    for (const struct deleted_topics_wait *w = d->waits; w != NULL; w = w->next) {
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
    if (is_loaded && (name_map_count(&names) > 0 || d->to_import != NULL)) {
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

static void end_waits(struct deleted_topics *d, bool may_delete, const struct failure *failure)
{
    while (d->waits != NULL) {
        struct deleted_topics_wait *wait = d->waits;
        d->waits = wait->next;
        bool ok = wait->doomed != NULL ? may_delete : d->ledger->knows_deleted_topics;
        wait->done(wait, ok ? NULL : failure);
    }
}

static int tick(void *context)
{
    struct deleted_topics *d = context;
    if (!d->has_ticked) {
        persist_follow(d->ledger); /* waits for the records */
        d->has_ticked = true;
    }
    if (d->waits != NULL || clock_monotonic_ms() >= d->retry_at_ms) {
        struct failure failure;
        ledger_not_running(&failure);
        bool may_delete = sync_with_cluster(d, &failure);
        end_waits(d, may_delete, &failure);
    }
    if (clock_monotonic_ms() >= d->wrote_at_ms + PRODUCER_IDLE_MS) {
        compacted_topic_disconnect(&d->topic);
    }
    return TICK_MS;
}

static void finish(void *context)
{
    struct deleted_topics *d = context;
    struct failure failure;
    ledger_not_running(&failure);
    end_waits(d, false, &failure);
    compacted_topic_disconnect(&d->topic);
}

void deleted_topics_start(struct deleted_topics *d)
{
    executor_start(d->executor);
}

void deleted_topics_stop(struct deleted_topics *d)
{
    executor_stop(d->executor);
}

static void on_wait(struct task *task)
{
    struct deleted_topics_wait *wait = CONTAINER_OF(task, struct deleted_topics_wait, task);
    wait->next = wait->owner->waits;
    wait->owner->waits = wait;
}

void deleted_topics_await(struct deleted_topics *d, struct deleted_topics_wait *wait)
{
    struct ledger *l = d->ledger;
    struct failure failure;
    pthread_mutex_lock(&l->memory);
    bool is_done = wait->doomed == NULL && l->knows_deleted_topics;
    pthread_mutex_unlock(&l->memory);
    wait->owner = d;
    if (is_done) {
        wait->done(wait, NULL);
    } else if (!ledger_post(l, d->executor, &wait->task, on_wait)) {
        ledger_not_running(&failure);
        wait->done(wait, &failure);
    }
}

struct flush {
    struct deleted_topics_wait wait;
    struct completion completion;
    struct failure *failure;
    bool ok;
};

static void on_flushed(struct deleted_topics_wait *wait, const struct failure *failure)
{
    struct flush *flush = CONTAINER_OF(wait, struct flush, wait);
    flush->ok = failure == NULL;
    if (failure != NULL) {
        *flush->failure = *failure;
    }
    completion_signal(&flush->completion);
}

bool deleted_topics_flush(struct deleted_topics *d, struct failure *failure)
{
    static const struct view no_topics = {0};
    struct flush flush = {.wait = {.doomed = &no_topics, .done = on_flushed}, .failure = failure};
    completion_init(&flush.completion);
    deleted_topics_await(d, &flush.wait);
    completion_wait(&flush.completion);
    return flush.ok;
}
