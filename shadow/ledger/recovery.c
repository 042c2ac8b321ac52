#include "shadow/ledger/recovery.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/format.h"
#include "policy/effective_rule.h"
#include "shadow/ledger/ledger_internal.h"

void ledger_set_gate(struct ledger *l, const struct gate_restrictions *gate)
{
    pthread_mutex_lock(&l->memory);
    name_map_clear(&l->gate.topics);
    l->gate = *gate;
    l->gate.topics = (struct name_map){0};
    name_map_add_missing(&l->gate.topics, &gate->topics);
    l->catalog.is_frozen = gate->is_held;
    pthread_mutex_unlock(&l->memory);
}

static bool is_misshapen(const struct catalog_entry *e, const struct policy_settings *policy,
                         struct arena *arena)
{
    if (!catalog_entry_differs_in_shape(e) || e->record.is_internal ||
        (policy->mode != MODE_OBSERVE &&
         effective_rule_find(policy, RESOURCE_TOPIC, slice_of(e->name), NULL).observe)) {
        return false;
    }
    struct findings drift = catalog_drift(e, policy, arena);
    return findings_find(&drift, ACTION_RECREATE_TOPIC, "partitions") != NULL;
}

static void find_misshapen(struct catalog *c, const struct policy_settings *policy,
                           struct arena *arena, struct name_map *causes)
{
    const struct catalog_entry *first = c->may_be_misshapen ? c->entries : NULL;
    c->may_be_misshapen = false;
    for (const struct catalog_entry *e = first; e != NULL; e = catalog_entry_next(e)) {
        c->may_be_misshapen |= catalog_entry_differs_in_shape(e);
        if (is_misshapen(e, policy, arena)) {
            const char *cause =
                arena_format(arena, "%s came back with %d partitions, and had %d", e->name,
                             e->seen.partition_count, e->record.facts.partition_count);
            name_map_put(causes, e->name, cause, 0);
        }
    }
}

static void find_ids(const struct catalog *c, const struct name_map *topics, struct name_map *ids)
{
    NAME_MAP_EACH (topic, topics) {
        const struct catalog_entry *e = catalog_find(c, slice_of(topic->name));
        char id[UUID_TEXT_SIZE];
        if (e != NULL && e->state == CATALOG_ENTRY_LIVE) {
            name_map_put(ids, e->name, uuid_format(e->seen.id, id), 0);
        }
    }
}

struct disaster_signs ledger_disaster_signs(struct ledger *l, const struct name_map *held,
                                            struct arena *arena)
{
    struct moment m = ledger_enter(l);
    struct disaster_signs signs = {
        .recorded_cluster_id = arena_string(arena, slice_of(l->catalog.cluster_id)),
        .live_cluster_id = arena_string(arena, slice_of(l->catalog.live_cluster_id)),
        .is_foreign = catalog_is_foreign(&l->catalog),
    };
    if (!catalog_is_frozen(&l->catalog)) {
        find_misshapen(&l->catalog, m.policy, arena, &signs.misshapen);
    }
    find_ids(&l->catalog, &signs.misshapen, &signs.topic_ids);
    find_ids(&l->catalog, held, &signs.topic_ids);
    ledger_leave(l, &m);
    return signs;
}

struct ledger_summary ledger_summary(struct ledger *l)
{
    pthread_mutex_lock(&l->memory);
    const struct catalog_entry *e = l->catalog.entries;
    while (e != NULL && (!catalog_entry_has_record(e) || e->record.facts.gone)) {
        e = catalog_entry_next(e);
    }
    struct ledger_summary summary = {e != NULL ? LEDGER_RECORDS_SOME : LEDGER_RECORDS_NONE,
                                     .is_loaded = l->is_loaded,
                                     .knows_deleted_topics = l->knows_deleted_topics,
                                     .metadata_offset = l->catalog.metadata_offset};
    (void)snprintf(summary.cluster_id, sizeof summary.cluster_id, "%s",
                   l->catalog.cluster_id != NULL ? l->catalog.cluster_id : "");
    if (!l->is_loaded) {
        bool is_down = l->store_trouble.cause[0] != '\0';
        summary.records = is_down ? LEDGER_RECORDS_UNAVAILABLE : LEDGER_RECORDS_LOADING;
        failure_set(&summary.failure, "%s",
                    is_down ? l->store_trouble.cause : "the store has not answered");
    }
    pthread_mutex_unlock(&l->memory);
    return summary;
}

bool ledger_copy_records(struct ledger *l, struct topic_baseline_list *list, struct arena *arena,
                         struct failure *failure)
{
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
    qsort(list->records, list->count, sizeof *list->records, topic_baseline_compare_names);
    return ok;
}

bool ledger_follow_store(struct ledger *l)
{
    return l->is_shared && persist_follow(l);
}

void ledger_rescan(struct ledger *l)
{
    ledger_block(l, &l->scan_waits, &(struct ledger_wait){0});
}

void ledger_audit_line(struct ledger *l, json_t *line)
{
    audit_add(l->audit, (struct audit_note){line, .ring = RING_PERMITS}, clock_unix_ms());
}
