/* How what is unsaved becomes one commit. */
#include "base/clock.h"
#include "base/json.h"
#include "base/random.h"
#include "shadow/ledger/ledger_internal.h"

struct persist_writer {
    struct ledger *ledger;
    struct store_txn txn;
    int64_t revision;
    struct name_map topics;  /* number: whether it has a record */
    struct name_map dropped; /* as in the catalog */
    json_t *permits;         /* or NULL */
    bool has_cluster;
    bool has_locks;
    bool has_head;
    int64_t stamp;
    int64_t born_at_ms;
};

/* Moves a key to this revision. `value` is taken over, and NULL only deletes. */
static void move(struct persist_writer *w, int64_t from, const char *kind, const char *name,
                 json_t *value)
{
    char key[PERSIST_KEY_SIZE];
    if (from > 0) {
        store_txn_put(&w->txn, persist_key(key, from, kind, name), NULL);
    }
    if (value != NULL) {
        store_txn_put(&w->txn, persist_key(key, w->revision, kind, name), value);
    }
    json_decref(value);
}

/* Returns whether any is left. Relay loops get `memory` between one topic and the next. */
static bool collect_topic(struct persist_writer *w)
{
    struct ledger *l = w->ledger;
    struct catalog *c = &l->catalog;
    pthread_mutex_lock(&l->memory);
    char *name = mem_string(c->unsaved.first != NULL ? c->unsaved.first->name : "");
    name_map_remove(&c->unsaved, name);
    struct catalog_entry *e = catalog_find(c, slice_of(name));
    int64_t from = e != NULL ? e->revision : 0;
    json_t *value = NULL;
    if (e != NULL && catalog_entry_has_record(e)) {
        e->record.born_at_ms = e->record.born_at_ms != 0 ? e->record.born_at_ms : clock_unix_ms();
        value = catalog_write_entry(e, c->shares_observations);
    }
    bool has_more = name_map_count(&c->unsaved) > 0;
    pthread_mutex_unlock(&l->memory);

    if (value != NULL || from != 0) {
        name_map_put(&w->topics, name, "", value != NULL);
    }
    if (value != NULL) {
        move(w, from, PERSIST_TOPIC, name, value);
    } else if (from != 0) {
        name_map_put(&w->dropped, name, "", from);
    }
    free(name);
    return has_more;
}

static void collect_rest(struct persist_writer *w)
{
    struct ledger *l = w->ledger;
    struct catalog *c = &l->catalog;
    pthread_mutex_lock(&l->memory);
    json_t *cluster = c->cluster_is_unsaved ? catalog_write_cluster(c) : NULL;
    if (l->permits_are_unsaved) {
        w->permits = json_pack("{s:o,s:o}", "approvals", permits_to_json(&l->approvals),
                               "overrides", permits_to_json(&l->overrides));
    }
    w->dropped = c->dropped;
    w->has_head = c->head_is_unsaved;
    c->dropped = (struct name_map){0};
    c->cluster_is_unsaved = c->head_is_unsaved = l->permits_are_unsaved = false;
    pthread_mutex_unlock(&l->memory);

    w->has_cluster = cluster != NULL;
    if (cluster != NULL) {
        move(w, l->persist.cluster_revision, PERSIST_CLUSTER, "", cluster);
    }
    if (w->permits != NULL) {
        move(w, l->persist.permits_revision, PERSIST_PERMITS, "", json_incref(w->permits));
    }
}

static void collect_head(struct persist_writer *w)
{
    struct ledger *l = w->ledger;
    struct uuid key;
    char key_text[UUID_TEXT_SIZE];
    json_t *head = json_object();
    w->stamp = (int64_t)(random_u64() >> 1 | 1);
    w->born_at_ms = l->persist.born_at_ms != 0 ? l->persist.born_at_ms : clock_unix_ms();
    field_set_number(head, "format", PERSIST_FORMAT);
    field_set_number(head, "stamp", w->stamp);
    field_set_number(head, "born_at", w->born_at_ms);
    json_t *dropped = name_map_count(&w->dropped) > 0 ? json_object() : NULL;
    NAME_MAP_EACH (topic, &w->dropped) {
        move(w, topic->number, PERSIST_TOPIC, topic->name, NULL);
        field_set_number(dropped, topic->name, topic->number);
    }
    json_object_set_new(head, "dropped", dropped);

    pthread_mutex_lock(&l->memory);
    memcpy(key.bytes, l->id_key, sizeof key.bytes);
    field_set_word(head, "id_key", uuid_format(key, key_text));
    field_set_word(head, "cluster_id", l->catalog.cluster_id);
    field_set_number(head, "cluster_id_set_at", l->catalog.cluster_id_set_at_ms);
    field_set_number(head, "metadata_offset", l->catalog.metadata_offset);
    json_object_set_new(head, "scanned", json_boolean(l->catalog.was_scanned));
    pthread_mutex_unlock(&l->memory);
    move(w, w->revision - PERSIST_HEADS, PERSIST_HEAD, "", head);
}

static void collect_audit(struct persist_writer *w)
{
    size_t before = w->txn.count;
    struct audit_head audit = audit_collect(w->ledger->audit, &w->txn);
    if (w->txn.count == before) {
        return;
    }
    json_t *ends = json_array();
    for (size_t i = 0; i < RING_COUNT; i++) {
        json_array_append_new(ends, json_integer(audit.ends[i]));
    }
    json_t *head = json_pack("{s:I,s:o,s:O}", "seq", (json_int_t)audit.seq, "ends", ends,
                             "journals", audit.journals);
    store_txn_put(&w->txn, PERSIST_AUDIT_KEY, head);
    json_decref(head);
}

/* With `memory`. */
static void note_saved(struct persist_writer *w)
{
    struct ledger *l = w->ledger;
    struct persist *p = &l->persist;
    NAME_MAP_EACH (topic, &w->topics) {
        struct catalog_entry *e = catalog_find(&l->catalog, slice_of(topic->name));
        bool is_stored = topic->number != 0;
        if (e != NULL) {
            e->revision = is_stored ? w->revision : 0;
        } else if (is_stored) { /* it was removed during the commit */
            name_map_put(&l->catalog.dropped, topic->name, "", w->revision);
        }
    }
    if (w->permits != NULL) {
        p->permits_revision = w->revision;
        permits_fini(&l->stored_overrides);
        l->stored_overrides = permits_from_json(json_object_get(w->permits, "overrides"));
    }
    p->cluster_revision = w->has_cluster ? w->revision : p->cluster_revision;
    p->revision = w->revision;
    p->stamp = w->stamp;
    p->born_at_ms = w->born_at_ms;
    if (w->has_locks) {
        p->locks_revision = w->revision;
        guard_locks_note_saved(&l->locks);
    }
}

/* With `memory`. */
static void note_unsaved(struct persist_writer *w)
{
    struct ledger *l = w->ledger;
    struct catalog *c = &l->catalog;
    NAME_MAP_EACH (topic, &w->topics) {
        struct catalog_entry *e = catalog_find(c, slice_of(topic->name));
        if (e != NULL) {
            catalog_mark_unsaved(c, e);
            name_map_remove(&w->dropped, e->name);
        }
    }
    NAME_MAP_EACH (topic, &w->dropped) {
        name_map_put(&c->dropped, topic->name, "", topic->number);
    }
    c->head_is_unsaved |= w->has_head;
    c->cluster_is_unsaved |= w->has_cluster;
    l->permits_are_unsaved |= w->permits != NULL;
}

enum store_result persist_write(struct ledger *l, size_t most, struct failure *failure)
{
    struct persist *p = &l->persist;
    struct persist_writer w = {l, .revision = p->revision + 1};
    CHECK(p->store != NULL && p->is_current);
    collect_rest(&w);
    bool has_more = true;
    while (has_more && name_map_count(&w.topics) < most) {
        has_more = collect_topic(&w);
    }
    /* A lock is freed with the last of the records that were changed under it. */
    w.has_locks = !has_more && l->locks.is_unsaved;
    if (w.has_locks) {
        move(&w, p->locks_revision, PERSIST_LOCKS, "", guard_locks_write(&l->locks));
    }
    bool is_revision = w.has_head || w.txn.count > 0 || name_map_count(&w.dropped) > 0;
    if (is_revision) {
        collect_head(&w);
    }
    collect_audit(&w);

    enum store_result result = w.txn.count == 0
                                   ? STORE_OK
                                   : store_commit(p->store, LEDGER_NAMESPACE, &p->version,
                                                  w.txn.changes, w.txn.count, failure);
    audit_saved(l->audit, result == STORE_OK);
    pthread_mutex_lock(&l->memory);
    if (result != STORE_OK) {
        note_unsaved(&w);
    } else if (is_revision) {
        note_saved(&w);
    }
    pthread_mutex_unlock(&l->memory);
    store_txn_fini(&w.txn);
    name_map_clear(&w.topics);
    name_map_clear(&w.dropped);
    json_decref(w.permits);
    return result;
}
