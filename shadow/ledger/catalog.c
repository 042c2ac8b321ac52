#include "shadow/ledger/catalog.h"

#include "base/format.h"
#include "base/json.h"
#include "policy/drift.h"

void catalog_entry_fini(struct catalog_entry *e)
{
    topic_baseline_fini(&e->record);
    topic_baseline_free_facts(&e->seen);
    json_decref(e->seen_others);
    e->seen_others = NULL;
    e->state = CATALOG_ENTRY_UNSEEN;
}

void catalog_fini(struct catalog *c)
{
    while (c->entries != NULL) {
        catalog_remove(c, c->entries);
    }
    name_map_clear(&c->unsaved);
    name_map_clear(&c->dropped);
    name_map_clear(&c->deletions);
    free(c->cluster_id);
    free(c->live_cluster_id);
    free(c->cluster.brokers);
}

struct catalog_entry *catalog_find(const struct catalog *c, struct slice name)
{
    struct catalog_entry *e = NULL;
    if (name.size > 0) {
        HASH_FIND(by_name, c->entries, name.data, name.size, e);
    }
    return e;
}

struct catalog_entry *catalog_find_id(const struct catalog *c, struct uuid id)
{
    struct catalog_entry *e = NULL;
    HASH_FIND(by_id, c->entries_by_id, &id, sizeof id, e);
    return e;
}

struct catalog_entry *catalog_find_or_add(struct catalog *c, const char *name)
{
    struct catalog_entry *e = catalog_find(c, slice_of(name));
    if (e == NULL) {
        e = mem_alloc(sizeof *e);
        e->name = mem_string(name);
        HASH_ADD_KEYPTR(by_name, c->entries, e->name, strlen(e->name), e);
    }
    return e;
}

static void index_by_id(struct catalog *c, struct catalog_entry *e, struct uuid id)
{
    if (uuid_equal(id, e->indexed_id)) {
        return;
    }
    if (!uuid_is_zero(e->indexed_id)) {
        HASH_DELETE(by_id, c->entries_by_id, e);
    }
    e->indexed_id = id;
    if (!uuid_is_zero(id)) {
        HASH_ADD(by_id, c->entries_by_id, indexed_id, sizeof id, e);
    }
}

void catalog_mark_unsaved(struct catalog *c, const struct catalog_entry *e)
{
    name_map_put(&c->unsaved, e->name, "", 0);
}

void catalog_note_deletion(struct catalog *c, const char *name)
{
    name_map_put(&c->deletions, name, "", 0);
}

void catalog_note_all_deletions(struct catalog *c)
{
    for (const struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        if (e->record.facts.gone || e->state == CATALOG_ENTRY_ABSENT) {
            catalog_note_deletion(c, e->name);
        }
    }
}

bool catalog_take_deleted(struct catalog *c, struct topic_baseline *r)
{
    if (catalog_find(c, slice_of(r->facts.name)) != NULL) {
        return false;
    }
    struct catalog_entry *e = catalog_find_or_add(c, r->facts.name);
    e->record = *r;
    *r = (struct topic_baseline){0};
    catalog_mark_unsaved(c, e);
    return true;
}

void catalog_remove(struct catalog *c, struct catalog_entry *e)
{
    if (e->revision != 0) {
        name_map_put(&c->dropped, e->name, "", e->revision);
    }
    name_map_remove(&c->unsaved, e->name);
    index_by_id(c, e, (struct uuid){0});
    CHECK((e == c->entries) == (e->by_name.prev == NULL)); /* for the static analyser */
    HASH_DELETE(by_name, c->entries, e);
    catalog_entry_fini(e);
    free(e->name);
    free(e);
}

struct findings catalog_drift(const struct catalog_entry *e, const struct policy_settings *policy,
                              struct arena *arena)
{
    if (!catalog_entry_has_record(e) || e->state == CATALOG_ENTRY_UNSEEN ||
        (e->state == CATALOG_ENTRY_ABSENT && e->record.facts.gone)) {
        return (struct findings){0};
    }
    struct topic_facts baseline = topic_baseline_baseline(&e->record);
    struct findings drift =
        drift_find(policy, &baseline, e->state == CATALOG_ENTRY_LIVE ? &e->seen : NULL, arena);
    if (e->state == CATALOG_ENTRY_LIVE && e->record.is_replaced) {
        struct findings deletion = drift_find(policy, &baseline, NULL, arena);
        for (size_t i = 0; i < deletion.count; i++) {
            deletion.items[i].text = "the topic was deleted and created again";
            findings_add(&drift, deletion.items[i], arena);
        }
    }
    return drift;
}

bool catalog_is_foreign(const struct catalog *c)
{
    return c->cluster_id != NULL && c->live_cluster_id != NULL &&
           strcmp(c->cluster_id, c->live_cluster_id) != 0;
}

struct findings catalog_cluster_drift(const struct catalog *c, struct arena *arena)
{
    if (!catalog_is_foreign(c)) {
        return (struct findings){0};
    }
    struct finding finding = {
        .action = ACTION_ALTER_CLUSTER,
        .key = "cluster.id",
        .old_value = arena_string(arena, slice_of(c->cluster_id)),
        .new_value = arena_string(arena, slice_of(c->live_cluster_id)),
        .text = arena_format(arena, "this is another cluster: its id is %s, and the ledger's is %s",
                             c->live_cluster_id, c->cluster_id),
    };
    struct findings drift = {0};
    findings_add(&drift, finding, arena);
    return drift;
}

/* Under a fixed key, since it is stored. Never 0 for drift, and always 0 for none. */
static int64_t digest_of(struct findings findings)
{
    static const uint8_t key[16] = {0};
    uint64_t digest = 0;
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *f = &findings.items[i];
        char *text = mem_format("%s %s %s", action_name(f->action), f->key, f->new_value);
        digest += hash_keyed(key, text, strlen(text));
        free(text);
    }
    return findings.count > 0 ? (int64_t)(digest >> 1 | 1) : 0;
}

void catalog_classify(struct catalog *c, struct catalog_entry *e,
                      const struct policy_settings *policy)
{
    if (e->state != CATALOG_ENTRY_LIVE) {
        bool may_exist = e->state == CATALOG_ENTRY_UNSEEN && !e->record.facts.gone;
        index_by_id(c, e, may_exist ? e->record.facts.id : (struct uuid){0});
        return;
    }
    struct arena arena = {0};
    index_by_id(c, e, e->seen.id);
    e->level = protection_assess(policy, &e->seen, &arena).level;
    c->may_be_misshapen |= catalog_entry_differs_in_shape(e);
    arena_fini(&arena);
}

void catalog_review(struct catalog *c, struct catalog_entry *e, const struct moment *m)
{
    catalog_complete_inherited(c, e, m);
    catalog_classify(c, e, m->policy);
    if (e->state == CATALOG_ENTRY_UNSEEN) {
        return;
    }
    struct arena arena = {0};
    struct findings drift = catalog_drift(e, m->policy, &arena);
    int64_t digest = digest_of(drift);
    struct topic_baseline *r = &e->record;
    if (digest != r->drift_digest) {
        r->drift_digest = digest;
        if (digest == 0 || r->drift_since_ms == 0) {
            r->drift_since_ms = digest != 0 ? m->unix_ms : 0;
        }
        catalog_mark_unsaved(c, e);
        if (digest != 0 && c->report_drift != NULL) {
            c->report_drift(c->context, (struct resource){RESOURCE_TOPIC, e->name}, drift);
        }
    }
    arena_fini(&arena);
}

struct topic_facts catalog_lend_record(const struct catalog_entry *e, struct arena *arena)
{
    struct topic_facts lent = topic_baseline_lend_facts(&e->record.facts, arena);
    lent.gone = lent.gone || e->state == CATALOG_ENTRY_ABSENT;
    bool has_health = e->state == CATALOG_ENTRY_LIVE && e->seen.partitions != NULL;
    for (int32_t i = 0; lent.partitions != NULL && i < lent.partition_count; i++) {
        bool known = has_health && i < e->seen.partition_count;
        lent.partitions[i].replicas = known ? e->seen.partitions[i].replicas : lent.replicas;
        lent.partitions[i].in_sync = known ? e->seen.partitions[i].in_sync : lent.replicas;
        lent.partitions[i].has_leader = !known || e->seen.partitions[i].has_leader;
    }
    return lent;
}

static bool is_gone(const struct catalog_entry *e)
{
    return e->record.facts.gone && e->state != CATALOG_ENTRY_LIVE;
}

struct catalog_counts catalog_count(const struct catalog *c)
{
    struct catalog_counts counts = {0};
    for (const struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        counts.live += e->state == CATALOG_ENTRY_LIVE;
        counts.by_level[e->level] += e->state == CATALOG_ENTRY_LIVE;
        counts.gone += is_gone(e);
        counts.drifted += e->record.drift_digest != 0;
        counts.missing += e->record.drift_digest != 0 && e->state == CATALOG_ENTRY_ABSENT;
        counts.unreadable += e->is_unreadable;
    }
    return counts;
}

static int compare_departures(const void *a, const void *b)
{
    int64_t left = (*(struct catalog_entry *const *)a)->record.gone_at_ms;
    int64_t right = (*(struct catalog_entry *const *)b)->record.gone_at_ms;
    return (left > right) - (left < right);
}

void catalog_trim(struct catalog *c, size_t gone_max)
{
    size_t count = HASH_CNT(by_name, c->entries) > gone_max ? catalog_count(c).gone : 0;
    if (count <= gone_max) {
        return;
    }
    struct catalog_entry **gone = mem_array(count, sizeof *gone);
    count = 0;
    for (struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        if (is_gone(e)) {
            gone[count++] = e;
        }
    }
    qsort(gone, count, sizeof *gone, compare_departures);
    /* Go well below the limit, so that this sort is rare. */
    for (size_t i = 0; i < count - (gone_max - gone_max / 10); i++) {
        catalog_note_deletion(c, gone[i]->name);
        catalog_remove(c, gone[i]);
    }
    free(gone);
}
