/*
 * The gate's copy in the store, through which instances share it.
 *
 * The namespace "gate" has the state. The namespace "gate-waiting" has, for each instance, the
 * groups that wait at its gate, as {group: {topic: {}}}; it is apart so that a fleet's worth of
 * those writes delays no hold.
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
    return g->is_shared && state->cluster_id[0] != '\0' &&
           strcmp(g->in_store->cluster_id, state->cluster_id) != 0 &&
           strcmp(ledger_summary(g->ledger).cluster_id, state->cluster_id) == 0;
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
    gate_state_assign(&g->in_store, result == STORE_OK ? state : NULL);
    free(text);
    gate_state_release(state);
    return result;
}

/* The byte between the two is in no UTF-8. */
static void put_waiting(struct name_map *waiting, const char *group, const char *topic)
{
    char *name = mem_format("%s\xff%s", group, topic);
    name_map_put(waiting, name, group, (int64_t)strlen(group) + 1);
    free(name);
}

static json_t *json_of_name(struct slice name)
{
    bool fits = name.size > 0 && name.size <= AUDIT_TEXT_MAX && !slice_contains(name, 0);
    return fits ? json_stringn((const char *)name.data, name.size) : NULL;
}

/* A name that JSON cannot hold is left out: only `gate open all` lets such a group in. */
void gate_note_waiting(struct gate *g, struct slice group, struct slice topic)
{
    json_t *names[] = {json_of_name(group), json_of_name(topic)};
    pthread_mutex_lock(&g->lock);
    for (size_t i = 0;
         i < COUNT_OF(names) && names[i] != NULL && name_map_count(&g->waiting) < GATE_WAITING_MAX;
         i++) {
        put_waiting(&g->waiting, json_string_value(names[0]),
                    i > 0 ? json_string_value(names[i]) : "");
    }
    pthread_mutex_unlock(&g->lock);
    json_decref(names[0]);
    json_decref(names[1]);
}

size_t gate_count_waiting(const struct name_map *waiting, const struct name_map *except)
{
    size_t count = 0;
    NAME_MAP_EACH (entry, waiting) {
        count += gate_waiting_topic(entry)[0] == '\0' && !name_map_has(except, entry->text);
    }
    return count;
}

static char *encode_waiting(const struct name_map *waiting)
{
    json_t *groups = json_object();
    NAME_MAP_EACH (entry, waiting) {
        const char *topic = gate_waiting_topic(entry);
        if (topic[0] == '\0') {
            json_object_set_new(groups, entry->text, json_object());
        } else {
            json_object_set_new(json_object_get(groups, entry->text), topic, json_object());
        }
    }
    char *text = field_encode(groups);
    json_decref(groups);
    return text;
}

/* If another instance comes first, the next tick tries again. */
static enum store_result write_waiting(struct gate *g, struct failure *failure)
{
    pthread_mutex_lock(&g->lock);
    size_t count = name_map_count(&g->waiting);
    char *text = count != g->waiting_in_store && count > 0 ? encode_waiting(&g->waiting) : NULL;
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
        gate_state_assign(&g->in_store, NULL);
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
        gate_state_assign(&g->in_store, NULL);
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
        put_waiting(waiting, json_object_iter_key(i), "");
        for (void *k = json_object_iter(topics); k != NULL; k = json_object_iter_next(topics, k)) {
            put_waiting(waiting, json_object_iter_key(i), json_object_iter_key(k));
        }
    }
    json_decref(groups);
    return gate_count_waiting(waiting, &(struct name_map){0}) < GATE_WAITING_MAX;
}

struct name_map gate_copy_waiting(struct gate *g)
{
    struct name_map waiting = {0};
    pthread_mutex_lock(&g->lock);
    name_map_add_missing(&waiting, &g->waiting);
    pthread_mutex_unlock(&g->lock);
    struct failure failure;
    if (g->is_shared && is_reachable(g, &failure)) {
        struct store *store = store_connect(g->env, &failure);
        if (store != NULL) {
            (void)!store_read(store, WAITING_NAMESPACE, SLICE_NULL, on_waiting, &waiting, &failure);
        }
        store_close(store);
    }
    return waiting;
}
