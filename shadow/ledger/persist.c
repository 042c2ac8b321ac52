#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    TOPICS_PER_COMMIT = 1000, /* a longer commit would seldom come first in a busy fleet */
    TRIES_MAX = 100,
    PAUSE_MAX_US = 50 * 1000,
};

static const struct metric_family store_up = {
    "holdfast_ledger_up",
    METRIC_GAUGE,
    "Whether the ledger can be read from the store and written to it.",
    {0}};
static const struct metric_family store_commits = {
    "holdfast_ledger_commits_total", METRIC_COUNTER, "Commits of the ledger to the store.", {0}};

void persist_init(struct ledger *l)
{
    struct persist *p = &l->persist;
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->tried, NULL);
    p->is_lost = true;
    metrics_series(l->env->metrics, &store_commits, NULL);
}

void persist_close(struct persist *p)
{
    store_close(p->store);
    p->store = NULL;
    p->is_current = p->is_verified = false;
}

void persist_fini(struct persist *p)
{
    persist_close(p);
    pthread_cond_destroy(&p->tried);
    pthread_mutex_destroy(&p->lock);
}

struct slice persist_key(char key[PERSIST_KEY_SIZE], int64_t revision, const char *kind,
                         const char *name)
{
    CHECK(snprintf(key, PERSIST_KEY_SIZE, PERSIST_REVISIONS "%016" PRId64 "/%s%s", revision, kind,
                   name) < PERSIST_KEY_SIZE);
    return slice_of(key);
}

bool persist_fail(struct ledger *l, const struct failure *failure)
{
    struct persist *p = &l->persist;
    persist_close(p);
    p->failure = *failure;
    metric_set(metrics_series(l->env->metrics, &store_up, NULL), 0);
    if (ledger_set_trouble(l, &l->store_trouble, failure)) {
        log_error(l->env->log, "cannot use the store: guarded changes are refused until it is back",
                  log_text("cause", failure->cause));
    }
    return false;
}

/* Only the caller of this opens the store, so nobody else waits for one that does not answer. */
void persist_connect(struct ledger *l)
{
    struct persist *p = &l->persist;
    pthread_mutex_lock(&p->lock);
    bool is_open = p->store != NULL;
    pthread_mutex_unlock(&p->lock);
    if (is_open) {
        return;
    }
    struct failure failure;
    struct store *store = store_connect(l->env, &failure);
    pthread_mutex_lock(&p->lock);
    p->store = store;
    p->was_tried = true;
    pthread_cond_broadcast(&p->tried);
    /* Reading comes first: it leaves a damaged store untouched, and works on a full disk. */
    if (store == NULL || !persist_read(l, &failure)) {
        persist_fail(l, &failure);
    } else {
        pthread_mutex_lock(&l->memory);
        l->catalog.head_is_unsaved = true; /* which proves that the store takes writes */
        pthread_mutex_unlock(&l->memory);
        (void)!persist_save(l, false, &failure);
    }
    pthread_mutex_unlock(&p->lock);
}

bool persist_begin(struct ledger *l, struct failure *failure)
{
    struct persist *p = &l->persist;
    pthread_mutex_lock(&p->lock);
    while (!p->was_tried) {
        pthread_cond_wait(&p->tried, &p->lock);
    }
    if (p->store == NULL) {
        *failure = p->failure;
        return false;
    }
    return persist_read(l, failure) || persist_fail(l, failure);
}

void persist_end(struct ledger *l)
{
    pthread_mutex_unlock(&l->persist.lock);
}

/* Returns false if the store has failed. After a conflict, memory is up to date again. */
static bool conclude(struct ledger *l, enum store_result result, unsigned *tries,
                     struct failure *failure)
{
    if (result == STORE_OK) {
        metric_set(metrics_series(l->env->metrics, &store_up, NULL), 1);
        metric_add(metrics_series(l->env->metrics, &store_commits, NULL), 1);
        if (ledger_set_trouble(l, &l->store_trouble, NULL)) {
            log_info(l->env->log, "the store is back");
        }
        return true;
    }
    if (result == STORE_FAILED) {
        return persist_fail(l, failure);
    }
    if (++*tries == TRIES_MAX) {
        failure_set(failure, "other instances wrote the ledger first, %d times on end", TRIES_MAX);
        return persist_fail(l, failure);
    }
    unsigned longest_us = *tries * 2000 < PAUSE_MAX_US ? *tries * 2000 : PAUSE_MAX_US;
    usleep((useconds_t)(random_u64() % longest_us));
    l->persist.is_current = false;
    return persist_read(l, failure) || persist_fail(l, failure);
}

static bool is_behind(struct ledger *l, bool with_counts)
{
    const struct catalog *c = &l->catalog;
    pthread_mutex_lock(&l->memory);
    bool is_unsaved = name_map_count(&c->unsaved) > 0 || name_map_count(&c->dropped) > 0 ||
                      c->head_is_unsaved || c->cluster_is_unsaved || l->permits_are_unsaved;
    pthread_mutex_unlock(&l->memory);
    return is_unsaved || l->locks.is_unsaved || audit_is_unsaved(l->audit, with_counts);
}

bool persist_save(struct ledger *l, bool with_counts, struct failure *failure)
{
    unsigned tries = 0;
    while (is_behind(l, with_counts)) {
        enum store_result result = persist_write(l, TOPICS_PER_COMMIT, failure);
        if (!conclude(l, result, &tries, failure)) {
            return false;
        }
        pthread_mutex_lock(&l->memory);
        bool has_all_topics = name_map_count(&l->catalog.unsaved) == 0;
        pthread_mutex_unlock(&l->memory);
        if (result == STORE_OK && has_all_topics) {
            break; /* a flood of audit lines must not keep the caller here */
        }
    }
    return true;
}

bool persist_commit(struct ledger *l, struct persist_edit *edit, struct failure *failure)
{
    enum store_result result = STORE_CONFLICT;
    for (unsigned tries = 0; result == STORE_CONFLICT;) {
        struct permit_list approvals = permits_copy(&l->approvals);
        bool is_made = edit->make(l, edit, failure);
        result = is_made ? persist_write(l, SIZE_MAX, failure) : STORE_FAILED;
        if (result != STORE_OK) {
            pthread_mutex_lock(&l->memory);
            struct permit_list edited = l->approvals;
            l->approvals = approvals;
            approvals = edited;
            pthread_mutex_unlock(&l->memory);
        }
        permits_fini(&approvals);
        if (is_made && result != STORE_OK && edit->undo != NULL) {
            edit->undo(l, edit);
        }
        if (!is_made || !conclude(l, result, &tries, failure)) {
            return false;
        }
    }
    return true;
}

bool persist_catch_up(struct ledger *l)
{
    struct failure failure;
    bool ok = persist_begin(l, &failure) && persist_save(l, false, &failure);
    persist_end(l);
    return ok;
}

bool persist_follow(struct ledger *l)
{
    struct failure failure;
    bool ok = persist_begin(l, &failure);
    persist_end(l);
    return ok;
}
