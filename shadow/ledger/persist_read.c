/* How memory follows the store. */
#include "base/clock.h"
#include "base/json.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    TRIES_MAX = 20,

    /* The store may have lost a commit that only another instance knows of. In this time that one
     * connects again and writes it back. */
    CALM_MS = 4000,
};

static const struct metric_family entries_read = {
    "holdfast_ledger_records_read_total",
    METRIC_COUNTER,
    "Topics' records that the ledger read from the store.",
    {0}};

struct ledger_reader {
    struct ledger *ledger;
    bool is_whole;
    bool in_doubt;
    bool has_place; /* the keys that follow are those after this instance's last head */
    bool is_damaged;
    struct failure *failure;

    int64_t records;
    json_t *head; /* the last one */
    int64_t revision;
    json_t *audit_head;
    json_t *locks; /* NULL if they have not changed, or there are none */
};

static void take_list(struct permit_list *list, const json_t *stored, bool merges,
                      bool are_approvals)
{
    struct permit_list next = permits_from_json(stored);
    if (merges) {
        permits_tidy(list, clock_unix_ms());
        permits_merge(&next, list, are_approvals);
    }
    permits_fini(list);
    *list = next;
}

/* Both are written out anew, since other versions write the same permit in other ways. */
static bool is_as_stored(const struct permit_list *list, const json_t *stored)
{
    struct permit_list decoded = permits_from_json(stored);
    json_t *theirs = permits_to_json(&decoded);
    json_t *ours = permits_to_json(list);
    bool is_same = json_equal(ours, theirs);
    json_decref(ours);
    json_decref(theirs);
    permits_fini(&decoded);
    return is_same;
}

/* `stored` is NULL if the store has none. */
static void take_permits(struct ledger *l, const json_t *stored, bool in_doubt)
{
    bool merges = in_doubt || l->permits_are_unsaved;
    const json_t *approvals = json_object_get(stored, "approvals");
    json_t *overrides = json_object_get(stored, "overrides");
    take_list(&l->approvals, approvals, merges, true);
    take_list(&l->overrides, overrides, merges, false);
    merges |= approval_returns_apply(&l->returns, &l->approvals);
    permits_fini(&l->stored_overrides);
    l->stored_overrides = permits_from_json(overrides);
    l->permits_are_unsaved = merges && !(is_as_stored(&l->approvals, approvals) &&
                                         is_as_stored(&l->overrides, overrides));
}

static void take_dropped(struct ledger *l, json_t *dropped)
{
    for (void *i = json_object_iter(dropped); i != NULL; i = json_object_iter_next(dropped, i)) {
        struct catalog_entry *e = catalog_find(&l->catalog, slice_of(json_object_iter_key(i)));
        if (e == NULL || e->revision == 0 ||
            e->revision > json_integer_value(json_object_iter_value(i))) {
            continue;
        }
        e->revision = 0;
        if (!guard_locks_hold_cluster(&l->locks)) {
            catalog_remove(&l->catalog, e);
        } else { /* an operator's revision may be pointing to it */
            catalog_entry_fini(e);
            catalog_classify(&l->catalog, e, NULL);
        }
    }
}

static bool take_value(struct ledger_reader *r, struct slice kind, int64_t revision, json_t *value,
                       const struct moment *m)
{
    struct ledger *l = r->ledger;
    if (slice_starts_with(kind, slice_of(PERSIST_TOPIC))) {
        r->records++;
        return catalog_take_entry(&l->catalog, value, revision, r->in_doubt, m, r->failure);
    }
    if (slice_is(kind, PERSIST_PERMITS)) {
        l->persist.permits_revision = revision;
        take_permits(l, value, r->in_doubt);
    } else if (slice_is(kind, PERSIST_LOCKS)) {
        l->persist.locks_revision = revision;
        json_decref(r->locks);
        r->locks = json_incref(value);
    } else if (slice_is(kind, PERSIST_CLUSTER)) {
        l->persist.cluster_revision = revision;
        if (l->is_shared) {
            catalog_take_cluster(&l->catalog, value, m);
        }
    } else if (slice_is(kind, PERSIST_HEAD)) {
        if (field_number(value, "format") > PERSIST_FORMAT) {
            return failure_set(r->failure, "it was written by a newer holdfast");
        }
        if (!r->is_whole) {
            take_dropped(l, json_object_get(value, "dropped"));
        }
        json_decref(r->head);
        r->head = json_incref(value);
        r->revision = revision;
    }
    return true;
}

static bool take_key(struct ledger_reader *r, struct slice key, json_t *value)
{
    struct persist *p = &r->ledger->persist;
    struct slice kind = key;
    int64_t revision = 0;
    slice_split(&kind, '/');
    bool is_numbered = slice_starts_with(key, slice_of(PERSIST_REVISIONS)) &&
                       slice_to_int64(slice_split(&kind, '/'), &revision) && revision > 0 &&
                       revision < INT64_MAX / 2;
    if (!r->has_place) {
        r->has_place = revision == p->revision && slice_is(kind, PERSIST_HEAD) &&
                       field_number(value, "stamp") == p->stamp;
        return true;
    }
    if (slice_equal(key, PERSIST_AUDIT_KEY)) {
        json_decref(r->audit_head);
        r->audit_head = json_incref(value);
        return true;
    }
    if (!is_numbered) {
        return failure_set(r->failure, "no such key is known to this holdfast");
    }
    struct moment m = ledger_enter(r->ledger);
    bool ok = take_value(r, kind, revision, value, &m);
    ledger_leave(r->ledger, &m);
    return ok;
}

static bool on_entry(void *context, struct slice key, struct slice bytes)
{
    struct ledger_reader *r = context;
    json_t *value = field_decode(bytes);
    r->is_damaged = value != NULL ? !take_key(r, key, value)
                                  : !failure_set(r->failure, "it is not a JSON object");
    json_decref(value);
    if (r->is_damaged) {
        failure_wrap(r->failure, "cannot read the ledger's entry \"%.*s\" in the store",
                     SLICE_ARGS(key));
    }
    return !r->is_damaged && r->has_place;
}

/* The older ledger's identity stands, so that an instance that was started on a wiped store cannot
 * make another cluster the recorded one. */
static bool take_identity(struct ledger *l, const json_t *head, struct failure *failure)
{
    struct persist *p = &l->persist;
    struct catalog *c = &l->catalog;
    struct uuid key;
    if (!uuid_parse(slice_of(field_text(head, "id_key")), &key)) {
        return failure_set(failure, "cannot read the ledger in the store: its key is malformed");
    }
    int64_t born_at_ms = field_stamp(head, "born_at");
    int64_t set_at_ms = field_stamp(head, "cluster_id_set_at");
    const char *id = field_text(head, "cluster_id");
    bool is_older = p->born_at_ms == 0 || born_at_ms < p->born_at_ms;
    bool is_same = born_at_ms == p->born_at_ms;
    pthread_mutex_lock(&l->memory);
    if (is_older || is_same) {
        p->born_at_ms = born_at_ms;
        memcpy(l->id_key, key.bytes, sizeof l->id_key);
    }
    if (id[0] != '\0' &&
        (c->cluster_id == NULL || is_older || (is_same && set_at_ms >= c->cluster_id_set_at_ms))) {
        free(c->cluster_id);
        c->cluster_id = mem_string(id);
        c->cluster_id_set_at_ms = set_at_ms;
    }
    c->metadata_offset = field_stamp(head, "metadata_offset");
    c->was_scanned |= field_flag(head, "scanned");
    c->head_is_unsaved |= born_at_ms != p->born_at_ms ||
                          c->was_scanned != field_flag(head, "scanned") ||
                          (c->cluster_id != NULL && strcmp(c->cluster_id, id) != 0);
    pthread_mutex_unlock(&l->memory);
    return true;
}

static void take_audit_head(struct ledger *l, json_t *stored)
{
    json_t *journals = json_object_get(stored, "journals");
    struct audit_head head = {.seq = field_stamp(stored, "seq"),
                              .journals = json_is_object(journals) ? journals : NULL};
    for (size_t i = 0; i < RING_COUNT; i++) {
        int64_t end = json_integer_value(json_array_get(json_object_get(stored, "ends"), i));
        head.ends[i] = end > 0 && end < INT64_MAX / 2 ? end : 0;
    }
    audit_load(l->audit, head);
}

static void begin_whole(struct ledger *l)
{
    struct persist *p = &l->persist;
    p->revision = p->stamp = p->cluster_revision = p->permits_revision = p->locks_revision = 0;
    p->is_verified = false;
    pthread_mutex_lock(&l->memory);
    for (struct catalog_entry *e = l->catalog.entries; e != NULL; e = catalog_entry_next(e)) {
        e->revision = 0;
    }
    name_map_clear(&l->catalog.dropped);
    pthread_mutex_unlock(&l->memory);
}

/* What the store did not have is unsaved. */
static void end_whole(const struct ledger_reader *r)
{
    struct ledger *l = r->ledger;
    struct catalog *c = &l->catalog;
    pthread_mutex_lock(&l->memory);
    for (struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        if (e->revision == 0 && catalog_entry_has_record(e)) {
            catalog_mark_unsaved(c, e);
        }
    }
    if (l->persist.permits_revision == 0) {
        take_permits(l, NULL, true);
    }
    c->cluster_is_unsaved |=
        l->is_shared && l->persist.cluster_revision == 0 && c->live_cluster_id != NULL;
    c->head_is_unsaved |= r->head == NULL;
    l->is_loaded = true;
    pthread_mutex_unlock(&l->memory);
}

static bool take_ends(const struct ledger_reader *r)
{
    struct ledger *l = r->ledger;
    if (r->head != NULL) {
        if (!take_identity(l, r->head, r->failure)) {
            return false;
        }
        l->persist.revision = r->revision;
        l->persist.stamp = field_number(r->head, "stamp");
    }
    if (r->locks != NULL || r->is_whole) {
        guard_locks_read(&l->locks, r->locks, r->in_doubt);
    }
    if (r->is_whole) {
        end_whole(r);
    }
    take_audit_head(l, r->audit_head);
    return true;
}

/* Everything is read without a version check: keys that move meanwhile move ahead of the reader. */
static enum store_result read_once(struct ledger *l, struct failure *failure)
{
    struct persist *p = &l->persist;
    struct ledger_reader r = {l, .is_whole = p->is_lost, .in_doubt = p->is_lost && l->is_loaded,
                              .failure = failure};
    if (r.is_whole) {
        begin_whole(l);
    }
    char key[PERSIST_KEY_SIZE];
    struct slice first = persist_key(key, p->revision, PERSIST_HEAD, "");
    r.has_place = p->revision == 0;
    enum store_result result =
        r.is_whole
            ? store_read(p->store, LEDGER_NAMESPACE, first, on_entry, &r, failure)
            : store_snapshot(p->store, LEDGER_NAMESPACE, first, &p->version, on_entry, &r, failure);
    metric_add(metrics_series(l->env->metrics, &entries_read, NULL), r.records);

    if (r.is_damaged || (result == STORE_OK && r.has_place && !take_ends(&r))) {
        result = STORE_FAILED;
        p->is_lost = true;
    } else if (result == STORE_OK) {
        p->is_lost = !r.has_place;
        p->is_current = r.has_place && !r.is_whole;
    }
    if (result == STORE_OK && !r.has_place) {
        log_warn(l->env->log, "the store was lost or rolled back, or has moved far on: writing "
                              "back what it lacks of the ledger");
    }
    json_decref(r.head);
    json_decref(r.audit_head);
    json_decref(r.locks);
    return result;
}

bool persist_read(struct ledger *l, struct failure *failure)
{
    struct persist *p = &l->persist;
    if (p->is_current) {
        struct store_version version;
        if (store_peek(p->store, (struct slice[]){LEDGER_NAMESPACE}, &version, 1, failure) !=
            STORE_OK) {
            return false;
        }
        p->is_current = store_versions_equal(version, p->version);
    }
    for (int tries = 0; !p->is_current; tries++) {
        if (tries == TRIES_MAX) {
            return failure_set(failure, "the ledger in the store changes faster than it is read");
        }
        if (read_once(l, failure) == STORE_FAILED) {
            return false;
        }
    }
    if (!p->is_verified) {
        guard_locks_drop_judging(&l->locks);
        p->is_verified = audit_verify(l->audit, p->store, failure);
        p->calm_at_ms = l->is_shared ? clock_monotonic_ms() + CALM_MS : 0;
    }
    return p->is_verified;
}
