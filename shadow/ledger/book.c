/*
 * book: the ledger's copy in the store.
 *
 * It is all one space, so that an approval is spent and audited in one commit. Its keys are those
 * of the audit log (which sort first, and are not loaded), "head", "permits", and "topic/NAME".
 *
 * Each commit leaves a random stamp in the head. If a store that had failed comes back with the
 * stamp of our last commit or attempt, only what is unsaved is written. With any other, it was
 * lost or rolled back, and all of memory is written to it.
 */
#include "base/clock.h"
#include "base/random.h"
#include "shadow/ledger/field.h"
#include "shadow/ledger/state.h"

enum {
    BOOK_FORMAT = 1,
    RETRY_MS = 500, /* until then, callers share the last failure and do not each wait for theirs */
};

#define HEAD_KEY slice_of("head")
#define PERMITS_KEY slice_of("permits")
#define TOPIC_PREFIX "topic/"

static const struct metric_family store_up = {"holdfast_ledger_store_up",
                                              METRIC_GAUGE,
                                              "Whether the ledger's last use of the store worked.",
                                              {0}};
static const struct metric_family store_commits = {
    "holdfast_ledger_commits_total", METRIC_COUNTER, "Commits of the ledger to the store.", {0}};
static const struct metric_family store_failures = {
    "holdfast_ledger_store_failures_total",
    METRIC_COUNTER,
    "Times that the ledger could not open, load or write the store.",
    {0}};

struct book {
    pthread_mutex_t lock;
    struct store *store; /* NULL after a failure */
    struct store_claim claim;
    int64_t stamp;
    int64_t tried_stamp;
    uint64_t failed_at_ms;
    struct failure failure;
};

struct loading {
    struct ledger *ledger;
    bool is_first;
    bool is_as_left; /* the store has our own stamp */
    bool is_damaged;
    struct audit_head audit_head;
    struct failure *failure;
};

struct book *book_new(void)
{
    struct book *b = mem_alloc(sizeof *b);
    pthread_mutex_init(&b->lock, NULL);
    return b;
}

void book_close(struct book *b)
{
    store_close(b->store);
    b->store = NULL;
}

void book_free(struct book *b)
{
    book_close(b);
    pthread_mutex_destroy(&b->lock);
    free(b);
}

static bool load_head(struct loading *loading, const json_t *head)
{
    struct ledger *l = loading->ledger;
    int64_t stamp = field_number(head, "stamp");
    if (field_number(head, "format") > BOOK_FORMAT) {
        return failure_set(loading->failure, "it was written by a newer holdfast");
    }
    loading->is_as_left = !loading->is_first && stamp != 0 &&
                          (stamp == l->book->stamp || stamp == l->book->tried_stamp);
    loading->audit_head.seq = field_number(head, "audit_seq");
    for (size_t i = 0; i < RING_COUNT; i++) {
        int64_t end = json_integer_value(json_array_get(json_object_get(head, "audit_ends"), i));
        if (end < 0 || end > INT64_MAX / 2 || loading->audit_head.seq > INT64_MAX / 2) {
            return failure_set(loading->failure, "the audit log's end is out of range");
        }
        loading->audit_head.ends[i] = end;
    }
    if (!loading->is_first) {
        return true;
    }
    struct uuid key = {0};
    if (!uuid_parse(slice_of(field_text(head, "id_key")), &key)) {
        return failure_set(loading->failure, "its key is malformed");
    }
    memcpy(l->id_key, key.bytes, sizeof l->id_key);
    l->book->stamp = stamp;
    l->catalog.was_scanned = field_flag(head, "scanned");
    if (l->catalog.cluster_id == NULL && field_text(head, "cluster_id")[0] != '\0') {
        l->catalog.cluster_id = mem_string(field_text(head, "cluster_id"));
    }
    return true;
}

static bool load_value(struct loading *loading, struct slice key, json_t *value)
{
    struct ledger *l = loading->ledger;
    if (slice_equal(key, HEAD_KEY)) {
        return load_head(loading, value);
    }
    if (slice_equal(key, PERMITS_KEY)) {
        /* Only at the start: a store that was rolled back would bring spent approvals back. */
        if (loading->is_first) {
            json_array_clear(l->approvals);
            json_array_extend(l->approvals, json_object_get(value, "approvals"));
        }
        return true;
    }
    struct record record;
    struct record_mistake mistake;
    if (!record_read(value, RECORD_STORED, &record, &mistake)) {
        return failure_set(loading->failure, "%s", mistake.failure.cause);
    }
    catalog_load(&l->catalog, &record);
    return true;
}

static bool load_entry(void *context, struct slice key, struct slice bytes)
{
    struct loading *loading = context;
    json_t *value = field_decode(bytes);
    pthread_mutex_lock(&loading->ledger->memory);
    bool ok = value != NULL ? load_value(loading, key, value)
                            : failure_set(loading->failure, "it is not a JSON object");
    pthread_mutex_unlock(&loading->ledger->memory);
    json_decref(value);
    if (!ok) {
        failure_wrap(loading->failure, "cannot read the ledger's entry \"%.*s\" in the store",
                     SLICE_ARGS(key));
        loading->is_damaged = true;
    }
    return ok && !loading->is_as_left;
}

static bool load(struct ledger *l, struct failure *failure)
{
    struct book *b = l->book;
    struct loading loading = {l, .is_first = !l->is_loaded, .failure = failure};
    if (loading.is_first) {
        random_fill(l->id_key, sizeof l->id_key);
    }
    if (store_read(b->store, LEDGER_SPACE, HEAD_KEY, load_entry, &loading, failure) != STORE_OK ||
        loading.is_damaged) {
        return false;
    }
    bool is_lost = !loading.is_first && !loading.is_as_left;
    if (!loading.is_as_left) {
        audit_load(l->audit, loading.audit_head);
    }
    pthread_mutex_lock(&l->memory);
    l->is_loaded = true;
    l->catalog.head_is_unsaved = true;
    l->approvals_are_unsaved = l->approvals_are_unsaved || is_lost;
    for (struct entry *e = l->catalog.entries; is_lost && e != NULL; e = entry_next(e)) {
        catalog_mark_unsaved(&l->catalog, e);
    }
    pthread_mutex_unlock(&l->memory);
    if (is_lost && b->stamp != 0) {
        log_warn(l->env->log, "the store was lost or rolled back: writing the ledger to it again");
        b->stamp = 0;
    }
    return true;
}

static bool fail(struct ledger *l, const struct failure *failure)
{
    struct book *b = l->book;
    book_close(b);
    b->failure = *failure;
    b->failed_at_ms = clock_monotonic_ms();
    metric_set(metrics_series(l->env->metrics, &store_up, NULL), 0);
    metric_add(metrics_series(l->env->metrics, &store_failures, NULL), 1);
    if (ledger_set_trouble(l, &l->store_trouble, failure)) {
        log_error(l->env->log, "cannot use the store: guarded changes are refused until it is back",
                  log_text("cause", failure->cause));
    }
    return false;
}

static bool connect_store(struct ledger *l, struct failure *failure)
{
    struct book *b = l->book;
    const struct settings *settings = settings_acquire(l->env->settings);
    b->store = store_open(settings, failure);
    settings_release(settings);
    /* Reading comes first: it leaves a damaged store untouched, and works on a full disk. */
    return b->store != NULL && (l->is_loaded || load(l, failure)) &&
           store_claim(b->store, LEDGER_SPACE, &b->claim, NULL, NULL, failure) == STORE_OK &&
           load(l, failure);
}

bool book_begin(struct ledger *l, struct failure *failure)
{
    struct book *b = l->book;
    pthread_mutex_lock(&b->lock);
    if (b->store != NULL) {
        return true;
    }
    if (b->failed_at_ms != 0 && clock_monotonic_ms() < b->failed_at_ms + RETRY_MS) {
        *failure = b->failure;
        return false;
    }
    return connect_store(l, failure) || fail(l, failure);
}

void book_end(struct ledger *l)
{
    pthread_mutex_unlock(&l->book->lock);
}

static void collect_head(struct ledger *l, struct batch *batch)
{
    struct audit_head audit = audit_collect(l->audit, batch);
    struct uuid key;
    char key_text[UUID_TEXT_SIZE];
    json_t *head = json_object();
    json_t *ends = json_array();
    for (size_t i = 0; i < RING_COUNT; i++) {
        json_array_append_new(ends, json_integer(audit.ends[i]));
    }
    l->book->tried_stamp = (int64_t)(random_u64() >> 1 | 1);
    field_set_number(head, "format", BOOK_FORMAT);
    field_set_number(head, "stamp", l->book->tried_stamp);
    field_set_number(head, "audit_seq", audit.seq);
    json_object_set_new(head, "audit_ends", ends);

    pthread_mutex_lock(&l->memory);
    memcpy(key.bytes, l->id_key, sizeof key.bytes);
    field_set_word(head, "id_key", uuid_format(key, key_text));
    field_set_word(head, "cluster_id", l->catalog.cluster_id);
    json_object_set_new(head, "scanned", json_boolean(l->catalog.was_scanned));
    l->catalog.head_is_unsaved = false;
    pthread_mutex_unlock(&l->memory);
    batch_put(batch, HEAD_KEY, head);
    json_decref(head);
}

static void collect_record(struct ledger *l, const char *name, struct batch *batch)
{
    struct record record = {0};
    pthread_mutex_lock(&l->memory);
    struct entry *e = catalog_find(&l->catalog, slice_of(name));
    if (e != NULL) {
        e->is_unsaved = false;
        record = entry_has_record(e) ? record_copy(&e->record) : record;
    }
    pthread_mutex_unlock(&l->memory);

    char *key = mem_format(TOPIC_PREFIX "%s", name);
    json_t *value = record.facts.name != NULL ? record_write(&record, RECORD_STORED) : NULL;
    batch_put(batch, slice_of(key), value);
    json_decref(value);
    free(key);
    record_fini(&record);
}

/* An entry that has been removed is added again, without a record, to carry its deletion. */
static void release_names(struct ledger *l, char **names, size_t count, bool were_saved)
{
    for (size_t i = 0; i < count; i++) {
        if (!were_saved) {
            pthread_mutex_lock(&l->memory);
            catalog_mark_unsaved(&l->catalog, catalog_find_or_add(&l->catalog, names[i]));
            pthread_mutex_unlock(&l->memory);
        }
        free(names[i]);
    }
    free(names);
}

bool book_commit(struct ledger *l, struct failure *failure)
{
    struct book *b = l->book;
    struct batch batch = {0};
    CHECK(b->store != NULL);

    pthread_mutex_lock(&l->memory);
    char **names = l->catalog.unsaved;
    size_t name_count = l->catalog.unsaved_count;
    l->catalog.unsaved = NULL;
    l->catalog.unsaved_count = l->catalog.unsaved_capacity = 0;
    pthread_mutex_unlock(&l->memory);
    for (size_t i = 0; i < name_count; i++) {
        collect_record(l, names[i], &batch);
    }
    if (l->approvals_are_unsaved) {
        json_t *permits = json_pack("{s:O}", "approvals", l->approvals);
        batch_put(&batch, PERMITS_KEY, permits);
        json_decref(permits);
    }
    collect_head(l, &batch);

    bool ok = store_commit(b->store, LEDGER_SPACE, &b->claim, batch.changes, batch.count,
                           failure) == STORE_OK;
    batch_fini(&batch);
    audit_saved(l->audit, ok);
    release_names(l, names, name_count, ok);
    if (!ok) {
        return fail(l, failure);
    }
    b->stamp = b->tried_stamp;
    l->approvals_are_unsaved = false;
    metric_set(metrics_series(l->env->metrics, &store_up, NULL), 1);
    metric_add(metrics_series(l->env->metrics, &store_commits, NULL), 1);
    metric_add(metrics_series(l->env->metrics, &store_failures, NULL), 0);
    if (ledger_set_trouble(l, &l->store_trouble, NULL)) {
        log_info(l->env->log, "the store is back");
    }
    return true;
}

static json_t *swap_approvals(struct ledger *l, json_t *approvals)
{
    pthread_mutex_lock(&l->memory);
    json_t *old = l->approvals;
    l->approvals = approvals;
    pthread_mutex_unlock(&l->memory);
    l->approvals_are_unsaved = true;
    return old;
}

bool book_commit_approvals(struct ledger *l, json_t *approvals, struct failure *failure)
{
    json_t *old = swap_approvals(l, approvals);
    bool ok = book_commit(l, failure);
    json_decref(ok ? old : swap_approvals(l, old));
    return ok;
}

bool book_is_behind(struct ledger *l, bool with_counts)
{
    pthread_mutex_lock(&l->memory);
    bool is_behind = l->catalog.unsaved_count > 0 || l->catalog.head_is_unsaved;
    pthread_mutex_unlock(&l->memory);
    return is_behind || l->approvals_are_unsaved || audit_is_unsaved(l->audit, with_counts);
}

bool book_catch_up(struct ledger *l, bool with_counts)
{
    struct failure failure;
    bool ok =
        book_begin(l, &failure) && (!book_is_behind(l, with_counts) || book_commit(l, &failure));
    book_end(l);
    return ok;
}
