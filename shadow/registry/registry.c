#include "base/clock.h"
#include "base/json.h"
#include "base/mem.h"
#include "shadow/registry/registry_internal.h"
#include "shadow/store/store_txn.h"

#define NAMESPACE slice_of("registry")
#define MARK_MS (INT64_C(30) * 24 * 60 * 60 * 1000)

enum {
    SYNC_MS = 1000,
    ATTEMPTS = 16,
};

struct pending_edit {
    struct task task;
    struct registry *registry;
    struct command *command;
    registry_edit_fn *edit;
};

static bool collect_row(void *rows, struct slice key, struct slice value)
{
    json_object_setn_new(rows, (const char *)key.data, key.size, field_decode(value));
    return true;
}

static bool is_expired_mark(const json_t *row)
{
    return json_object_get(row, "value") == NULL &&
           field_stamp(row, "changed_ms") < clock_unix_ms() - MARK_MS;
}

/* Takes the rows over. */
static void adopt(struct registry *r, json_t *rows)
{
    json_t *entries = json_object();
    const char *name = NULL;
    json_t *row = NULL;
    json_object_foreach(rows, name, row)
    {
        json_object_set(entries, name, json_object_get(row, "value"));
    }
    json_decref(r->rows);
    r->rows = rows;
    pthread_mutex_lock(&r->lock);
    json_t *old = r->entries;
    r->entries = entries;
    pthread_mutex_unlock(&r->lock);
    if (!json_equal(old, entries)) {
        r->on_change(r->context);
    }
    json_decref(old);
}

/* Commits the transaction, and on success makes `rows` the copy. It takes both over. */
static enum store_result commit(struct registry *r, struct store_txn *txn, json_t *rows,
                                struct failure *failure)
{
    enum store_result result = txn->count == 0 ? STORE_OK
                                               : store_commit(r->store, NAMESPACE, &r->version,
                                                              txn->changes, txn->count, failure);
    store_txn_fini(txn);
    if (result == STORE_OK) {
        adopt(r, rows);
    } else {
        json_decref(rows);
    }
    return result;
}

static enum store_result read_and_repair(struct registry *r, struct failure *failure)
{
    json_t *stored = json_object();
    enum store_result result = store_snapshot(r->store, NAMESPACE, slice_of(""), &r->version,
                                              collect_row, stored, failure);
    if (result != STORE_OK) {
        json_decref(stored);
        return result;
    }
    struct store_txn txn = {0};
    const char *name = NULL;
    json_t *row = NULL;
    void *next = NULL;
    json_object_foreach(r->rows, name, row)
    {
        if (field_stamp(row, "changed_ms") >
            field_stamp(json_object_get(stored, name), "changed_ms")) {
            json_object_set(stored, name, row);
            store_txn_put(&txn, slice_of(name), row);
        }
    }
    json_object_foreach_safe(stored, next, name, row)
    {
        if (is_expired_mark(row)) {
            store_txn_put(&txn, slice_of(name), NULL);
            json_object_del(stored, name);
        }
    }
    return commit(r, &txn, stored, failure);
}

static enum store_result note_result(struct registry *r, enum store_result result)
{
    r->is_store_down = result == STORE_FAILED;
    if (result != STORE_OK) {
        store_close(r->store);
        r->store = NULL;
    }
    return result;
}

static enum store_result sync_once(struct registry *r, struct failure *failure)
{
    bool is_current = false;
    if (r->store != NULL) {
        struct store_version version;
        struct slice name = NAMESPACE;
        is_current =
            note_result(r, store_peek(r->store, &name, &version, 1, failure)) == STORE_OK &&
            store_versions_equal(version, r->version);
    }
    if (r->store == NULL && (r->store = store_connect(r->env, failure)) == NULL) {
        return note_result(r, STORE_FAILED);
    }
    return is_current ? STORE_OK : note_result(r, read_and_repair(r, failure));
}

static void put_row(struct registry *r, json_t *rows, const char *name, json_t *value,
                    struct store_txn *txn)
{
    int64_t after_ms = field_stamp(json_object_get(r->rows, name), "changed_ms") + 1;
    int64_t now_ms = clock_unix_ms();
    json_t *row = json_pack("{s:I,s:O*}", "changed_ms",
                            (json_int_t)(now_ms > after_ms ? now_ms : after_ms), "value", value);
    store_txn_put(txn, slice_of(name), row);
    json_object_set_new(rows, name, row);
}

static enum store_result commit_entries(struct registry *r, json_t *entries,
                                        struct failure *failure)
{
    json_t *rows = json_copy(r->rows);
    struct store_txn txn = {0};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(entries, name, value)
    {
        if (value != json_object_get(r->entries, name)) {
            put_row(r, rows, name, value, &txn);
        }
    }
    json_object_foreach(r->entries, name, value)
    {
        if (json_object_get(entries, name) == NULL) {
            put_row(r, rows, name, NULL, &txn);
        }
    }
    return note_result(r, commit(r, &txn, rows, failure));
}

json_t *registry_edit(struct registry *r, struct command *command, registry_edit_fn *edit)
{
    enum store_result result = STORE_CONFLICT;
    for (size_t i = 0; i < ATTEMPTS && result == STORE_CONFLICT; i++) {
        if ((result = sync_once(r, &command->failure)) != STORE_OK) {
            continue;
        }
        json_t *entries = json_copy(r->entries);
        json_t *response = edit(entries, command);
        result = response != NULL ? commit_entries(r, entries, &command->failure) : STORE_OK;
        json_decref(entries);
        if (result == STORE_OK) {
            return response;
        }
        json_decref(response);
    }
    failure_wrap(&command->failure, "this needs the store");
    return command_fail(command, COMMAND_UNAVAILABLE);
}

static void run_edit(struct task *task)
{
    struct pending_edit *p = CONTAINER_OF(task, struct pending_edit, task);
    command_finish(p->command, registry_edit(p->registry, p->command, p->edit));
    free(p);
}

void registry_submit(struct registry *r, struct command *command, registry_edit_fn *edit)
{
    if (!r->is_running) {
        command_finish(command, command_refuse(command, COMMAND_UNAVAILABLE,
                                               "holdfast is starting or stopping: try again soon"));
        return;
    }
    struct pending_edit *p = mem_alloc(sizeof *p);
    *p = (struct pending_edit){.registry = r, .command = command, .edit = edit};
    executor_submit(r->executor, &p->task, run_edit);
}

static void run_refresh(struct executor_call *call)
{
    struct registry *r = CONTAINER_OF(call, struct registry_refresh, call)->registry;
    if (!r->is_store_down) {
        (void)sync_once(r, &(struct failure){""});
    }
}

void registry_refresh(struct registry *r, struct registry_refresh *refresh,
                      struct mailbox *reply_to, void (*reply)(struct executor_call *call))
{
    refresh->registry = r;
    if (r->is_running && !r->is_store_down) {
        executor_call(r->executor, &refresh->call, run_refresh, reply_to, reply);
    } else {
        reply(&refresh->call);
    }
}

/* The store's monitor reports its failures. */
static int tick(void *context)
{
    struct registry *r = context;
    if (clock_monotonic_ms() >= r->sync_ms) {
        (void)sync_once(r, &(struct failure){""});
        policy_record_step(r);
        r->sync_ms = clock_monotonic_ms() + SYNC_MS;
    }
    return (int)(r->sync_ms - clock_monotonic_ms()) + 1;
}

static void finish(void *context)
{
    struct registry *r = context;
    policy_record_withdraw(r);
    (void)note_result(r, STORE_FAILED);
}

struct registry *registry_new(const struct context *env, struct ledger *ledger,
                              void (*on_change)(void *context), void *context)
{
    struct registry *r = mem_alloc(sizeof *r);
    r->env = env;
    r->ledger = ledger;
    r->on_change = on_change;
    r->context = context;
    r->executor = executor_new(
        (struct executor_config){.name = "registry", .context = r, .tick = tick, .finish = finish});
    pthread_mutex_init(&r->lock, NULL);
    policy_record_init(r);
    return r;
}

void registry_start(struct registry *r)
{
    const struct settings *settings = settings_acquire(r->env->settings);
    if (!store_is_shared(settings)) {
        (void)sync_once(r, &(struct failure){""});
    }
    settings_release(settings);
    r->is_running = true;
    executor_start(r->executor);
}

void registry_stop(struct registry *r)
{
    r->is_running = false;
    executor_stop(r->executor);
}

void registry_free(struct registry *r)
{
    executor_free(r->executor);
    json_decref(r->rows);
    json_decref(r->entries);
    json_decref(r->policy.lines);
    json_decref(r->other_policies);
    settings_release(r->policy.settings);
    pthread_mutex_destroy(&r->lock);
    free(r);
}

json_t *registry_entries(struct registry *r)
{
    pthread_mutex_lock(&r->lock);
    json_t *entries = json_incref(r->entries);
    pthread_mutex_unlock(&r->lock);
    return entries;
}
