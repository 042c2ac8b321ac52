/*
 * guard_lock_thread: the thread that gets each wait in the ledger's `lock_waits` its guard lock.
 *
 * Each step does all that has come in since the last, so many changes at once share their commits.
 */
#include <utlist.h>

#include "base/clock.h"
#include "shadow/ledger/ledger_internal.h"

#define WAIT_LIMIT "guard.wait"

enum {
    WAIT_MS = 15 * 1000,
    SHARED_POLL_MS = 15, /* for another instance's release */
    POLL_MS = 250,
};

static const struct metric_family grants_family = {
    "holdfast_guard_lock_turns_total",
    METRIC_COUNTER,
    "Times that this instance took the guard lock, for a client's change or an operator's.",
    {0}};

void lock_thread_release(struct ledger *l, int64_t token)
{
    (void)!persist_begin(l, &(struct failure){""});
    guard_lock_release(&l->locks, token);
    persist_end(l);
    l->has_released_lock = true;
}

/* After persist_begin. Waits join the store's list in their own order. */
static void request_locks(struct ledger *l)
{
    for (struct ledger_wait *wait = l->lock_waits.first; wait != NULL; wait = wait->next) {
        if (!wait->only_looks && wait->token == 0) {
            wait->token = guard_lock_request(&l->locks, &wait->scope);
            if (wait->token == 0) {
                return;
            }
        }
    }
}

/* After persist_begin. Otherwise the wait's failure says what it waits for. */
static bool may_go(struct ledger *l, struct ledger_wait *wait)
{
    if (wait->only_looks) {
        return !guard_locks_are_forwarding(&l->locks, NULL) ||
               failure_set(&wait->failure, "a change to the whole cluster is on its way");
    }
    if (clock_monotonic_ms() < l->persist.calm_at_ms) {
        return failure_set(&wait->failure, "the store has only just come back");
    }
    /* A look-up may outlast its lock, and removes entries that an operator's revision points to. */
    if (wait->scope.is_cluster && l->lookups.running > 0) {
        return failure_set(&wait->failure, "earlier changes are still being looked up");
    }
    return wait->token != 0 ? guard_lock_take(&l->locks, wait->token, &wait->failure)
                            : failure_set(&wait->failure, "too many changes are waiting");
}

/* Those that waited while the cluster was failing should be told of that. */
static void explain_wait(struct ledger *l, struct ledger_wait *wait)
{
    struct failure waited_for = wait->failure;
    pthread_mutex_lock(&l->memory);
    const char *trouble = l->cluster_trouble.cause;
    failure_set(&wait->failure, "other guarded changes kept the lock for %d s: %s%s%s",
                WAIT_MS / 1000, waited_for.cause, trouble[0] != '\0' ? "; " : "", trouble);
    pthread_mutex_unlock(&l->memory);
    wait->is_overdue = true;
    metric_add(metrics_limit(l->env->metrics, WAIT_LIMIT), 1);
}

/* Returns the waits that are over, each with `ok` set. Those that were refused come first. */
static struct ledger_wait *take_decided(struct ledger *l)
{
    struct failure failure;
    bool has_store = persist_begin(l, &failure);
    if (has_store) {
        request_locks(l);
        has_store = !l->locks.is_unsaved || persist_save(l, false, &failure);
    }
    struct ledger_wait *decided = NULL;
    for (struct ledger_wait *wait = l->lock_waits.first, *next; wait != NULL; wait = next) {
        next = wait->next;
        bool lacks_store = !has_store && !wait->only_looks;
        wait->ok = !lacks_store && may_go(l, wait);
        if (!wait->ok && !lacks_store && clock_monotonic_ms() < wait->queued_at_ms + WAIT_MS) {
            continue;
        }
        DL_DELETE(l->lock_waits.first, wait);
        if (wait->ok) {
            metric_add(metrics_series(l->env->metrics, &grants_family, NULL), wait->token != 0);
            DL_APPEND(decided, wait);
            continue;
        }
        if (lacks_store) {
            wait->failure = failure;
        } else {
            explain_wait(l, wait);
        }
        guard_lock_release(&l->locks, wait->token);
        wait->token = 0;
        l->has_released_lock = true;
        DL_PREPEND(decided, wait);
    }
    persist_end(l);
    return decided;
}

static int tick(void *ledger)
{
    struct ledger *l = ledger;
    change_txns_commit(l);
    if (l->has_released_lock && l->lock_waits.first == NULL) {
        persist_catch_up(l);
    }
    l->has_released_lock = false;
    struct ledger_wait *decided = l->lock_waits.first != NULL ? take_decided(l) : NULL;
    for (struct ledger_wait *wait = decided, *next; wait != NULL; wait = next) {
        next = wait->next;
        wait->done(wait);
    }
    lookups_start(l);
    if (l->has_released_lock) {
        return 0;
    }
    if (l->lock_waits.first == NULL) {
        return EXECUTOR_NO_TIMEOUT;
    }
    return l->is_shared ? SHARED_POLL_MS : POLL_MS;
}

static void finish(void *ledger)
{
    struct ledger *l = ledger;
    for (struct ledger_wait *wait = l->lock_waits.first; wait != NULL; wait = wait->next) {
        lock_thread_release(l, wait->token);
        wait->token = 0;
    }
    ledger_waits_end(&l->lock_waits.first, &ledger_not_running);
    for (int timeout_ms = tick(l); l->lookups.running > 0; timeout_ms = tick(l)) {
        executor_run_once(l->lock_waits.executor, timeout_ms);
    }
}

struct executor *lock_thread_new(struct ledger *l)
{
    metrics_series(l->env->metrics, &grants_family, NULL);
    metrics_limit(l->env->metrics, WAIT_LIMIT);
    return executor_new((struct executor_config){
        .name = "ledger-locks", .context = l, .tick = tick, .finish = finish});
}
