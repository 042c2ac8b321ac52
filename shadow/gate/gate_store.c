/*
 * The gate's copy in the store, through which instances share it.
 *
 * The namespace "gate" has the state. The namespace "gate-waiting" has, for each instance, the
 * groups that wait at its gate; it is apart so that a fleet's worth of those writes delays no hold.
 */
#include "base/json.h"
#include "shadow/gate/gate_internal.h"

#define GATE_NAMESPACE slice_of("gate")
#define WAITING_NAMESPACE slice_of("gate-waiting")
#define STATE_KEY slice_of("state")

enum {
    TRIES_MAX = 20,
};

struct stored_gate {
    bool is_there;
    bool is_newer;            /* in its format, and so to be left untouched */
    struct gate_state *state; /* NULL if it cannot be read */
    struct failure failure;
};

static void forget(struct gate *g)
{
    gate_state_release(g->in_store);
    g->in_store = NULL;
}

static bool on_stored(void *context, struct slice key, struct slice value)
{
    struct stored_gate *s = context;
    s->is_there = slice_equal(key, STATE_KEY);
    s->state = s->is_there ? gate_state_decode(value, &s->failure) : NULL;
    if (s->is_there && s->state == NULL) {
        json_t *unread = field_decode(value);
        s->is_newer = field_number(unread, "format") > GATE_STATE_FORMAT;
        json_decref(unread);
    }
    return false;
}

/* An opening rests on what was adopted. With older records this instance would close it again. */
static bool follow_ledger(struct gate *g, const struct gate_state *state, struct failure *failure)
{
    bool may_be_older = g->is_shared && ledger_summary(g->ledger).is_loaded;
    pthread_mutex_lock(&g->lock);
    bool may_open = gate_state_holds(g->state) && state->stage != GATE_HELD;
    pthread_mutex_unlock(&g->lock);
    bool is_current = may_be_older ? ledger_follow_store(g->ledger) : true;
    return is_current || !may_open ||
           failure_set(failure, "the ledger cannot be read from the store");
}

static enum store_result read_state(struct gate *g, struct failure *failure)
{
    struct stored_gate s = {0};
    enum store_result result =
        store_snapshot(g->store, GATE_NAMESPACE, STATE_KEY, &g->version, on_stored, &s, failure);
    if (result == STORE_OK && s.state != NULL && !follow_ledger(g, s.state, failure)) {
        result = STORE_FAILED;
    }
    if (result == STORE_OK) {
        g->in_store = s.state != NULL ? gate_state_retain(s.state) : gate_state_new();
    }
    if (result == STORE_OK && s.is_there) {
        gate_take_in(g, gate_state_retain(s.state), "the store", &s.failure);
    }
    if (s.is_newer) {
        *failure = s.failure;
        result = STORE_FAILED;
    }
    gate_state_release(s.state);
    return result;
}

/* A new instance reads the gate before it relays, and the ledger only later. So the gate's copy
 * needs the cluster's id even if it was never held: but only an id that the ledger confirms. */
static bool lacks_cluster_id(struct gate *g, const struct gate_state *state)
{
    char *recorded_id = ledger_copy_cluster_id(g->ledger);
    bool is_recorded = recorded_id != NULL && strcmp(recorded_id, state->cluster_id) == 0;
    free(recorded_id);
    return g->is_shared && is_recorded && strcmp(g->in_store->cluster_id, state->cluster_id) != 0;
}

static bool is_in_store(struct gate *g)
{
    struct gate_state *state = gate_current_state(g);
    bool is_there = g->in_store != NULL && gate_state_is_level(state, g->in_store) &&
                    !lacks_cluster_id(g, state);
    gate_state_release(state);
    return is_there;
}

static enum store_result erase_waiting(struct gate *g, struct failure *failure)
{
    struct slice name = WAITING_NAMESPACE;
    struct store_version version;
    enum store_result result = store_peek(g->store, &name, &version, 1, failure);
    return result == STORE_OK && version.token != 0 ? store_erase(g->store, name, &version, failure)
                                                    : result;
}

static enum store_result write_state(struct gate *g, struct failure *failure)
{
    struct gate_state *state = gate_current_state(g);
    char *text = gate_state_encode(state);
    struct store_change change = {STATE_KEY, slice_of(text)};
    enum store_result result = state->stage == GATE_OPEN ? erase_waiting(g, failure) : STORE_OK;
    if (result != STORE_FAILED) {
        result = store_commit(g->store, GATE_NAMESPACE, &g->version, &change, 1, failure);
    }
    forget(g);
    g->in_store = result == STORE_OK ? gate_state_retain(state) : NULL;
    free(text);
    gate_state_release(state);
    return result;
}

/* If another instance comes first, the next tick tries again. */
static enum store_result write_waiting(struct gate *g, struct failure *failure)
{
    pthread_mutex_lock(&g->lock);
    size_t count = g->waiting_count;
    char *text = count != g->waiting_in_store && count > 0 ? field_encode(g->waiting) : NULL;
    pthread_mutex_unlock(&g->lock);
    struct slice name = WAITING_NAMESPACE;
    struct store_change change = {slice_of(g->env->instance_id), slice_of(text)};
    struct store_version version;
    enum store_result result =
        text != NULL ? store_peek(g->store, &name, &version, 1, failure) : STORE_OK;
    if (text != NULL && result == STORE_OK) {
        result = store_commit(g->store, name, &version, &change, 1, failure);
    }
    g->waiting_in_store = result == STORE_OK ? count : 0;
    free(text);
    return result;
}

static bool read_and_write_back(struct gate *g, struct failure *failure)
{
    struct slice name = GATE_NAMESPACE;
    struct store_version version;
    if (store_peek(g->store, &name, &version, 1, failure) != STORE_OK) {
        return false;
    }
    if (!store_versions_equal(version, g->version)) {
        forget(g);
    }
    enum store_result result = STORE_CONFLICT;
    for (int tries = 0; result == STORE_CONFLICT && tries < TRIES_MAX; tries++) {
        result = g->in_store == NULL ? read_state(g, failure) : STORE_OK;
        if (result == STORE_OK && !is_in_store(g)) {
            result = write_state(g, failure);
        }
    }
    return result == STORE_OK && (!g->is_shared || write_waiting(g, failure) != STORE_FAILED);
}

bool gate_sync_store(struct gate *g, struct failure *failure)
{
    pthread_mutex_lock(&g->store_lock);
    /* The embedded store is opened only when there is something to write, which is seldom. */
    bool ok = !g->is_shared && is_in_store(g);
    if (!ok) {
        g->store = g->store != NULL ? g->store : store_connect(g->env, failure);
        ok = g->store != NULL && read_and_write_back(g, failure);
    }
    if (!ok || !g->is_shared) {
        store_close(g->store);
        g->store = NULL;
    }
    if (!ok) {
        forget(g);
        g->waiting_in_store = 0;
    }
    gate_set_trouble(g, &g->store_trouble, ok ? NULL : failure);
    pthread_mutex_unlock(&g->store_lock);
    return ok;
}

/* A store that is known to be down is left to the sync thread, so that no operator waits for it. */
static bool is_reachable(struct gate *g, struct failure *failure)
{
    pthread_mutex_lock(&g->lock);
    *failure = g->store_trouble;
    pthread_mutex_unlock(&g->lock);
    return failure->cause[0] == '\0';
}

bool gate_share(struct gate *g, struct failure *failure)
{
    return !g->is_shared || (is_reachable(g, failure) && gate_sync_store(g, failure));
}

static bool on_waiting(void *waiting, struct slice key, struct slice value)
{
    (void)key;
    json_t *groups = field_decode(value);
    for (void *i = json_object_iter(groups); i != NULL; i = json_object_iter_next(groups, i)) {
        json_t *topics = json_object_iter_value(i);
        json_t *known = json_object_get(waiting, json_object_iter_key(i));
        if (known != NULL) {
            json_object_update_missing(known, topics);
        } else if (json_is_object(topics)) {
            json_object_set(waiting, json_object_iter_key(i), topics);
        }
    }
    json_decref(groups);
    return json_object_size(waiting) < GATE_WAITING_MAX;
}

json_t *gate_copy_waiting(struct gate *g)
{
    pthread_mutex_lock(&g->lock);
    json_t *waiting = json_deep_copy(g->waiting);
    pthread_mutex_unlock(&g->lock);
    struct failure failure;
    if (g->is_shared && is_reachable(g, &failure)) {
        struct store *store = store_connect(g->env, &failure);
        if (store != NULL) {
            (void)!store_read(store, WAITING_NAMESPACE, SLICE_NULL, on_waiting, waiting, &failure);
        }
        store_close(store);
    }
    return waiting;
}
