/* What the gate takes from the ledger: its records, and the signs of a disaster. */
#include <semaphore.h>

#include "base/format.h"
#include "base/json.h"
#include "policy/effective_rule.h"
#include "shadow/gate/gate_internal.h"

struct refresh {
    struct scan_wait wait;
    sem_t done;
};

static bool is_misshapen(const struct catalog_entry *e, const struct policy_settings *policy,
                         struct arena *arena)
{
    if (!catalog_entry_differs_in_shape(e) || e->record.is_internal ||
        (policy->mode != MODE_OBSERVE &&
         effective_rule_find(policy, RESOURCE_TOPIC, slice_of(e->name), NULL).observe)) {
        return false;
    }
    struct findings drift = catalog_drift(e, policy, arena);
    for (size_t i = 0; i < drift.count; i++) {
        if (drift.items[i].action == ACTION_RECREATE_TOPIC) {
            return true;
        }
    }
    return false;
}

static json_t *find_misshapen(struct catalog *c, const struct policy_settings *policy,
                              struct arena *arena)
{
    json_t *topics = json_object();
    const struct catalog_entry *first = c->may_be_misshapen ? c->entries : NULL;
    c->may_be_misshapen = false;
    for (const struct catalog_entry *e = first; e != NULL; e = catalog_entry_next(e)) {
        c->may_be_misshapen |= catalog_entry_differs_in_shape(e);
        if (is_misshapen(e, policy, arena)) {
            char id[UUID_TEXT_SIZE];
            const char *cause =
                arena_format(arena, "%s came back with %d partitions, and had %d", e->name,
                             e->seen.partition_count, e->record.facts.partition_count);
            json_object_set_new(
                topics, e->name,
                json_pack("{s:s,s:s}", "id", uuid_format(e->seen.id, id), "cause", cause));
        }
    }
    return topics;
}

/* A held topic that was made anew stays held, also for the clients that name it by id. */
static void follow_held(const struct catalog *c, json_t *held, json_t *topics)
{
    for (void *i = json_object_iter(held); i != NULL; i = json_object_iter_next(held, i)) {
        const struct catalog_entry *e = catalog_find(c, slice_of(json_object_iter_key(i)));
        char id[UUID_TEXT_SIZE];
        if (e != NULL && e->state == CATALOG_ENTRY_LIVE &&
            json_object_get(topics, e->name) == NULL) {
            json_object_set_new(topics, e->name,
                                json_pack("{s:s,s:s}", "id", uuid_format(e->seen.id, id), "cause",
                                          field_text(json_object_iter_value(i), "cause")));
        }
    }
}

/* Where the gate only reports, `holdfast drift accept` is all that it takes to end an alert. */
static void follow_acceptance(struct gate *g, const char *recorded_id)
{
    if (strcmp(field_text(g->state, "cluster_id"), recorded_id) != 0) {
        json_t *next = json_deep_copy(g->state);
        field_set_word(next, "cluster_id", recorded_id);
        gate_publish(g, next, false);
    }
}

void gate_watch_ledger(struct gate *g)
{
    struct ledger *l = g->ledger;
    struct arena arena = {0};
    const struct settings *settings = settings_acquire(g->env->settings);
    pthread_mutex_lock(&g->lock);
    pthread_mutex_lock(&l->memory);
    const char *recorded_id = arena_string(&arena, slice_of(l->catalog.cluster_id));
    const char *live_id = arena_string(&arena, slice_of(l->catalog.live_cluster_id));
    bool is_foreign = catalog_is_foreign(&l->catalog);
    json_t *topics = catalog_is_frozen(&l->catalog)
                         ? json_object()
                         : find_misshapen(&l->catalog, &settings->policy, &arena);
    bool is_calm = !is_foreign && json_object_size(topics) == 0 && live_id[0] != '\0';
    follow_held(&l->catalog, json_object_get(g->state, "topics"), topics);
    pthread_mutex_unlock(&l->memory);

    if (is_foreign) {
        char *cause = gate_word_other_cluster(recorded_id, live_id);
        gate_close_by_itself(g, cause);
        free(cause);
    } else if (is_calm && (g->is_alerting || g->is_observing)) {
        follow_acceptance(g, recorded_id);
        json_object_clear(g->alerts);
    }
    gate_close_topics(g, topics);
    pthread_mutex_unlock(&g->lock);
    gate_see_cluster(g, slice_of(live_id));
    json_decref(topics);
    settings_release(settings);
    arena_fini(&arena);
}

void gate_doubt_cluster(struct gate *g, bool is_in_doubt)
{
    pthread_mutex_lock(&g->ledger->memory);
    g->ledger->is_cluster_in_doubt = is_in_doubt;
    pthread_mutex_unlock(&g->ledger->memory);
}

void gate_see_rollback(struct gate *g, const char *cause)
{
    pthread_mutex_lock(&g->lock);
    gate_close_by_itself(g, cause);
    pthread_mutex_unlock(&g->lock);
}

enum gate_records gate_records(struct gate *g, struct failure *failure)
{
    struct ledger *l = g->ledger;
    pthread_mutex_lock(&l->memory);
    const struct catalog_entry *e = l->catalog.entries;
    while (e != NULL && (!catalog_entry_has_record(e) || e->record.facts.gone)) {
        e = catalog_entry_next(e);
    }
    enum gate_records records = e != NULL ? GATE_RECORDS_SOME : GATE_RECORDS_NONE;
    if (!l->is_loaded) {
        bool is_down = l->store_trouble.cause[0] != '\0';
        records = is_down ? GATE_RECORDS_UNAVAILABLE : GATE_RECORDS_LOADING;
        failure_set(failure, "%s", is_down ? l->store_trouble.cause : "the store has not answered");
    }
    pthread_mutex_unlock(&l->memory);
    return records;
}

bool gate_knows_deleted_topics(struct gate *g)
{
    pthread_mutex_lock(&g->ledger->memory);
    bool knows = g->ledger->knows_deleted_topics;
    pthread_mutex_unlock(&g->ledger->memory);
    return knows;
}

int64_t gate_recorded_metadata_offset(struct gate *g)
{
    pthread_mutex_lock(&g->ledger->memory);
    int64_t offset = g->ledger->catalog.metadata_offset;
    pthread_mutex_unlock(&g->ledger->memory);
    return offset;
}

bool gate_follow_ledger(struct gate *g)
{
    return g->ledger->is_shared && persist_follow(g->ledger);
}

bool gate_copy_records(struct gate *g, struct topic_baseline_list *list, struct arena *arena,
                       struct failure *failure)
{
    struct ledger *l = g->ledger;
    pthread_mutex_lock(&l->memory);
    *list = (struct topic_baseline_list){
        .cluster_id = arena_string(arena, slice_of(l->catalog.cluster_id)),
        .records = mem_array(HASH_CNT(by_name, l->catalog.entries) + 1, sizeof *list->records),
    };
    for (const struct catalog_entry *e = l->catalog.entries; e != NULL; e = catalog_entry_next(e)) {
        if (catalog_entry_has_record(e)) {
            list->records[list->count++] = topic_baseline_copy(&e->record);
        }
    }
    bool ok = l->is_loaded
                  ? l->catalog.was_scanned || list->count > 0 ||
                        failure_set(failure, "the ledger has never read the cluster")
                  : failure_set(failure, "the ledger is not loaded: %s", l->store_trouble.cause);
    pthread_mutex_unlock(&l->memory);
    return ok;
}

static void on_refreshed(struct scan_wait *wait)
{
    sem_post(&CONTAINER_OF(wait, struct refresh, wait)->done);
}

void gate_refresh_ledger(struct gate *g)
{
    struct refresh refresh = {.wait.done = on_refreshed};
    sem_init(&refresh.done, 0, 0);
    scanner_await_scan(g->ledger->watcher, &refresh.wait);
    while (sem_wait(&refresh.done) != 0) {
        /* a signal */
    }
    sem_destroy(&refresh.done);
}
