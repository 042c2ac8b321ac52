/* The gate's local copy, and the thread that keeps both saved copies up and watches the ledger. */
#include <errno.h>

#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#include "shadow/gate/gate_internal.h"

enum {
    TICK_MS = 500,
    STORE_RETRY_MS = 1000,
};

struct gate_state *gate_current_state(struct gate *g)
{
    pthread_mutex_lock(&g->lock);
    struct gate_state *state = gate_state_retain(g->state);
    pthread_mutex_unlock(&g->lock);
    return state;
}

static bool is_blank(const struct gate_state *state)
{
    return state->serial == 0 && state->cluster_id[0] == '\0';
}

static void log_news(struct gate *g, const struct gate_state *next, const char *place)
{
    bool is_whole = next->stage != GATE_OPEN;
    if (gate_state_holds(next) && !g->is_observing) {
        log_error(g->env->log, "the recovery gate is still closed",
                  log_text("stage", gate_stage_name(next->stage)),
                  log_text("cause", is_whole ? next->cause : "topics are held"),
                  log_text("next", gate_next_step(next)));
    } else if (gate_state_holds(g->state) && !gate_state_holds(next)) {
        log_info(g->env->log, "the recovery gate has been opened", log_text("seen_in", place));
    }
}

/* A hold may have come and partly gone since this instance last looked. */
static bool closes(const struct gate_state *before, const struct gate_state *next)
{
    return next->stage < before->stage ||
           (!is_blank(before) &&
            gate_state_failover_serial(before) != gate_state_failover_serial(next)) ||
           (before->stage != GATE_HELD && next->since_ms != before->since_ms);
}

/* This instance may know the old cluster by other addresses than the one that failed over. */
static void leave_own_addresses(const struct gate *g, struct gate_state **next)
{
    const struct settings *settings = settings_acquire(g->env->settings);
    struct gate_state *copy = gate_state_copy(*next);
    gate_state_leave(copy, &settings_as_configured(settings)->upstream);
    gate_state_release(*next);
    *next = copy;
    settings_release(settings);
}

void gate_take_in(struct gate *g, struct gate_state *saved, const char *place,
                  const struct failure *failure)
{
    pthread_mutex_lock(&g->lock);
    if (saved == NULL && g->state->stage != GATE_HELD) { /* it may have been a hold */
        char *cause = mem_format("its state in %s cannot be read: %s", place, failure->cause);
        saved = gate_state_copy(g->state);
        gate_state_hold(saved, cause, clock_unix_ms());
        gate_state_note_hold(saved, NULL, clock_unix_ms());
        free(cause);
    }
    struct gate_state *next = saved == NULL || is_blank(g->state)
                                  ? gate_state_retain(saved)
                                  : gate_state_join(g->state, saved);
    if (next != NULL && !is_blank(g->state) &&
        gate_state_failover_serial(next) > gate_state_failover_serial(g->state)) {
        leave_own_addresses(g, &next);
    }
    if (next != NULL && next != g->state) {
        log_news(g, next, place);
        name_map_clear(&g->alerts);
        gate_publish(g, gate_state_retain(next), closes(g->state, next));
    }
    pthread_mutex_unlock(&g->lock);
    gate_state_release(next);
    gate_state_release(saved);
}

void gate_read_file(struct gate *g)
{
    if (access(g->path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) {
        return;
    }
    struct failure failure;
    struct buffer bytes = {0};
    struct gate_state *saved = file_read(g->path, STORE_VALUE_MAX, &bytes, &failure)
                                   ? gate_state_decode(buffer_slice(&bytes), &failure)
                                   : NULL;
    buffer_fini(&bytes);
    gate_state_assign(&g->in_file, saved);
    gate_take_in(g, saved, g->path, &failure);
}

void gate_set_trouble(struct gate *g, struct failure *trouble, const struct failure *now)
{
    pthread_mutex_lock(&g->lock);
    *trouble = now != NULL ? *now : (struct failure){""};
    pthread_mutex_unlock(&g->lock);
}

/* With `file_lock`. */
static bool write_file(struct gate *g, struct gate_state *state, struct failure *failure)
{
    if (state == g->in_file) {
        return true;
    }
    char *text = gate_state_encode(state);
    char *old_text = g->in_file != NULL ? gate_state_encode(g->in_file) : mem_string("");
    bool ok = strcmp(text, old_text) == 0 || file_replace(g->path, slice_of(text), failure);
    free(old_text);
    free(text);
    gate_state_assign(&g->in_file, ok ? state : NULL);
    return ok;
}

bool gate_save(struct gate *g, struct failure *failure)
{
    pthread_mutex_lock(&g->file_lock);
    struct gate_state *state = gate_current_state(g);
    bool ok = is_blank(state) || write_file(g, state, failure);
    gate_state_release(state);
    gate_set_trouble(g, &g->file_trouble, ok ? NULL : failure);
    pthread_mutex_unlock(&g->file_lock);
    return ok;
}

static bool is_overtaken(const struct gate_state *edited, const struct gate_state *state,
                         struct failure *failure)
{
    failure_set(failure, "the gate was closed or worked by another meanwhile: see holdfast status");
    return edited->serial != state->serial;
}

bool gate_replace(struct gate *g, const struct gate_state *edited, struct failure *failure)
{
    struct failure unshared; /* the status tells of that */
    (void)!gate_share(g, &unshared);
    struct gate_state *next = gate_state_copy(edited);
    gate_state_advance(next, clock_unix_ms());
    pthread_mutex_lock(&g->file_lock);
    struct gate_state *before = gate_current_state(g);
    bool ok = !is_overtaken(edited, before, failure) && write_file(g, next, failure);
    pthread_mutex_lock(&g->lock);
    ok = ok && !is_overtaken(edited, g->state, failure);
    if (ok) {
        name_map_clear(&g->alerts);
        gate_publish(g, gate_state_retain(next), false);
    }
    pthread_mutex_unlock(&g->lock);
    pthread_mutex_unlock(&g->file_lock);
    gate_state_release(before);
    gate_state_release(next);
    if (!ok) { /* the file may have what memory has turned down */
        (void)!gate_save(g, &(struct failure){""});
    }
    (void)!gate_share(g, &unshared);
    return ok;
}

int gate_sync_tick(void *gate)
{
    struct gate *g = gate;
    struct failure failure;
    bool is_saved = gate_save(g, &failure);
    if (!is_saved && !g->has_logged_unsaved) {
        log_error(g->env->log, "cannot save the recovery gate's state",
                  log_text("cause", failure.cause));
    }
    g->has_logged_unsaved = !is_saved;
    if (clock_monotonic_ms() >= g->store_due_ms && !gate_sync_store(g, &failure)) {
        g->store_due_ms = clock_monotonic_ms() + STORE_RETRY_MS;
    }
    gate_follow_settings(g);
    gate_watch_ledger(g);
    return TICK_MS;
}

void gate_start(struct gate *g)
{
    gate_read_file(g);   /* a predecessor may have written it since */
    if (!g->is_shared) { /* else gate_new has */
        (void)!gate_sync_store(g, &(struct failure){""});
    }
    executor_start(g->executor);
    g->was_started = true;
}

void gate_stop(struct gate *g)
{
    if (!g->was_started) {
        return;
    }
    executor_stop(g->executor);
    g->was_started = false;
    (void)!gate_save(g, &(struct failure){""});
    if (g->store_trouble.cause[0] == '\0') {
        (void)!gate_sync_store(g, &(struct failure){""});
    }
}
