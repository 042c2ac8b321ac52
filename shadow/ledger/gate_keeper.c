/* The gate's two saved copies, and the thread that keeps them up and watches the ledger. */
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "shadow/ledger/field.h"
#include "shadow/ledger/gate_inside.h"
#include "shadow/store/store.h"

#define GATE_SPACE slice_of("gate")
#define STATE_KEY slice_of("state")

enum {
    TICK_NS = 500 * 1000 * 1000,
    SECOND_NS = 1000 * 1000 * 1000,
    STORE_RETRY_MS = 2000,
};

static json_t *current_state(struct gate *g)
{
    pthread_mutex_lock(&g->lock);
    json_t *state = json_incref(g->state);
    pthread_mutex_unlock(&g->lock);
    return state;
}

static void replace(json_t **slot, json_t *state)
{
    json_decref(*slot);
    *slot = state;
}

/* Takes over `saved`. A copy that cannot be read may have been a hold. */
static void take_in(struct gate *g, json_t *saved, const char *place, const struct failure *failure)
{
    pthread_mutex_lock(&g->lock);
    if (saved == NULL && gate_state_stage(g->state) != GATE_HELD) {
        char *cause = mem_format("its state in %s cannot be read: %s", place, failure->cause);
        saved = json_deep_copy(g->state);
        gate_state_hold(saved, cause, clock_unix_ms());
        gate_state_advance(saved, clock_unix_ms());
        free(cause);
    }
    bool knows_nothing =
        field_number(g->state, "serial") == 0 && field_text(g->state, "cluster_id")[0] == '\0';
    if (saved != NULL && (knows_nothing || gate_state_is_newer(saved, g->state))) {
        gate_publish(g, json_incref(saved), true);
        if (gate_state_holds(saved) && !g->is_observing) {
            bool is_whole = gate_state_stage(saved) != GATE_OPEN;
            log_error(g->env->log, "the recovery gate is still closed",
                      log_text("stage", field_text(saved, "stage")),
                      log_text("cause", is_whole ? field_text(saved, "cause") : "topics are held"),
                      log_text("next", gate_next_step(saved)));
        }
    }
    pthread_mutex_unlock(&g->lock);
    json_decref(saved);
}

void gate_read_file(struct gate *g)
{
    if (access(g->path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) {
        return;
    }
    struct failure failure;
    struct buffer bytes = {0};
    json_t *saved = file_read(g->path, STORE_VALUE_MAX, &bytes, &failure)
                        ? gate_state_decode(buffer_slice(&bytes), &failure)
                        : NULL;
    buffer_fini(&bytes);
    replace(&g->in_file, json_incref(saved));
    take_in(g, saved, g->path, &failure);
}

static void set_trouble(struct gate *g, struct failure *trouble, const struct failure *now)
{
    pthread_mutex_lock(&g->lock);
    *trouble = now != NULL ? *now : (struct failure){""};
    pthread_mutex_unlock(&g->lock);
}

/* With `file_lock`. */
static bool write_file(struct gate *g, json_t *state, struct failure *failure)
{
    if (state == g->in_file || json_equal(state, g->in_file)) {
        replace(&g->in_file, json_incref(state));
        return true;
    }
    char *text = field_encode(state);
    bool ok = file_replace(g->path, slice_of(text), failure);
    free(text);
    replace(&g->in_file, ok ? json_incref(state) : NULL);
    return ok;
}

bool gate_save(struct gate *g, struct failure *failure)
{
    pthread_mutex_lock(&g->file_lock);
    json_t *state = current_state(g);
    bool is_blank =
        field_number(state, "serial") == 0 && field_text(state, "cluster_id")[0] == '\0';
    bool ok = is_blank || write_file(g, state, failure);
    json_decref(state);
    set_trouble(g, &g->file_trouble, ok ? NULL : failure);
    pthread_mutex_unlock(&g->file_lock);
    return ok;
}

static bool is_overtaken(const json_t *edited, const json_t *state, struct failure *failure)
{
    failure_set(failure, "the gate closed again meanwhile: see holdfast status");
    return field_number(edited, "serial") != field_number(state, "serial");
}

bool gate_replace(struct gate *g, const json_t *edited, struct failure *failure)
{
    json_t *next = json_deep_copy(edited);
    gate_state_advance(next, clock_unix_ms());
    pthread_mutex_lock(&g->file_lock);
    json_t *before = current_state(g);
    bool ok = !is_overtaken(edited, before, failure) && write_file(g, next, failure);
    pthread_mutex_lock(&g->lock);
    ok = ok && !is_overtaken(edited, g->state, failure);
    if (ok) {
        json_object_clear(g->alerts);
        gate_publish(g, json_incref(next), false);
    }
    pthread_mutex_unlock(&g->lock);
    pthread_mutex_unlock(&g->file_lock);
    json_decref(before);
    json_decref(next);
    if (!ok) { /* the file may have what memory has turned down */
        (void)!gate_save(g, &(struct failure){""});
    }
    return ok;
}

static bool on_stored(void *gate, struct slice key, struct slice value)
{
    struct gate *g = gate;
    if (slice_equal(key, STATE_KEY)) {
        struct failure failure;
        json_t *saved = gate_state_decode(value, &failure);
        replace(&g->in_store, json_incref(saved));
        take_in(g, saved, "the store", &failure);
    }
    return false;
}

static bool write_store(struct gate *g, struct store *store, struct failure *failure)
{
    json_t *state = current_state(g);
    bool ok = true;
    if (gate_state_is_newer(state, g->in_store)) {
        char *text = field_encode(state);
        struct store_change change = {STATE_KEY, slice_of(text)};
        struct store_claim claim;
        ok = store_claim(store, GATE_SPACE, &claim, NULL, NULL, failure) == STORE_OK &&
             store_commit(store, GATE_SPACE, &claim, &change, 1, failure) == STORE_OK;
        free(text);
    }
    replace(&g->in_store, ok ? json_incref(state) : NULL);
    json_decref(state);
    return ok;
}

/* The store is opened only when there is something to do, which is seldom. */
static bool sync_store(struct gate *g)
{
    json_t *state = current_state(g);
    bool is_behind = g->in_store == NULL || gate_state_is_newer(state, g->in_store);
    json_decref(state);
    if (!is_behind) {
        return true;
    }
    struct failure failure;
    const struct settings *settings = settings_acquire(g->env->settings);
    struct store *store = store_open(settings, &failure);
    settings_release(settings);
    replace(&g->in_store, NULL);
    bool ok = store != NULL &&
              store_read(store, GATE_SPACE, STATE_KEY, on_stored, g, &failure) == STORE_OK &&
              write_store(g, store, &failure);
    store_close(store);
    set_trouble(g, &g->store_trouble, ok ? NULL : &failure);
    return ok;
}

/* Returns false once it is stopping. */
static bool pause_for_a_tick(struct gate *g, const json_t *handled)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + TICK_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + TICK_NS) % SECOND_NS;
    pthread_mutex_lock(&g->lock);
    if (!g->is_stopping && g->state == handled) {
        pthread_cond_clockwait(&g->changed, &g->lock, CLOCK_MONOTONIC, &until);
    }
    bool goes_on = !g->is_stopping;
    pthread_mutex_unlock(&g->lock);
    return goes_on;
}

static void *keep(void *gate)
{
    struct gate *g = gate;
    uint64_t store_due_ms = 0;
    bool was_saved = true;
    for (bool goes_on = true; goes_on;) {
        json_t *handled = current_state(g);
        struct failure failure;
        bool is_saved = gate_save(g, &failure);
        if (was_saved && !is_saved) {
            log_error(g->env->log, "cannot save the recovery gate's state",
                      log_text("cause", failure.cause));
        }
        was_saved = is_saved;
        if (clock_monotonic_ms() >= store_due_ms && !sync_store(g)) {
            store_due_ms = clock_monotonic_ms() + STORE_RETRY_MS;
        }
        gate_follow_settings(g);
        gate_watch_ledger(g);
        goes_on = pause_for_a_tick(g, handled);
        json_decref(handled);
    }
    return NULL;
}

void gate_start(struct gate *g)
{
    gate_read_file(g); /* a predecessor may have written it since */
    sync_store(g);
    g->keeper = ledger_spawn(keep, g, "gate-keeper");
    g->was_started = true;
}

void gate_stop(struct gate *g)
{
    if (!g->was_started) {
        return;
    }
    pthread_mutex_lock(&g->lock);
    g->is_stopping = true;
    pthread_cond_signal(&g->changed);
    pthread_mutex_unlock(&g->lock);
    pthread_join(g->keeper, NULL);
    g->was_started = false;
    (void)!gate_save(g, &(struct failure){""});
    if (g->store_trouble.cause[0] == '\0') {
        sync_store(g);
    }
}
