/*
 * lock_queue: the thread that gets each waiter its guard lock.
 *
 * Each step does all that has come in since the last, so many changes at once share their commits.
 */
#include "base/clock.h"
#include "shadow/ledger/persist_internal.h"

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

struct waiter_list {
    struct lock_waiter *first;
    struct lock_waiter **end;
};

struct lock_queue {
    struct ledger *ledger;
    struct executor *executor;
    struct metric *grants;
    struct metric *overdue;
    struct waiter_list waiting;
    bool has_news; /* a lock was released within the last step */
};

static void list_init(struct waiter_list *list)
{
    *list = (struct waiter_list){.end = &list->first};
}

static void list_append(struct waiter_list *list, struct lock_waiter *waiter)
{
    waiter->next = NULL;
    *list->end = waiter;
    list->end = &waiter->next;
}

static int tick(void *context);
static void finish(void *context);

struct lock_queue *lock_queue_new(struct ledger *l)
{
    struct lock_queue *q = mem_alloc(sizeof *q);
    q->ledger = l;
    q->executor = executor_new((struct executor_config){
        .name = "ledger-locks", .context = q, .tick = tick, .finish = finish});
    q->grants = metrics_series(l->env->metrics, &grants_family, NULL);
    q->overdue = metrics_limit(l->env->metrics, "guard.wait");
    list_init(&q->waiting);
    return q;
}

void lock_queue_free(struct lock_queue *q)
{
    executor_free(q->executor);
    free(q);
}

struct executor *lock_queue_executor(struct lock_queue *q)
{
    return q->executor;
}

void lock_queue_release(struct lock_queue *q, int64_t token)
{
    (void)!persist_begin(q->ledger, &(struct failure){""});
    guard_lock_release(q->ledger->locks, token);
    persist_end(q->ledger);
    q->has_news = true;
}

static void on_queued(struct task *task)
{
    struct lock_waiter *waiter = CONTAINER_OF(task, struct lock_waiter, task);
    list_append(&waiter->ledger->lock_queue->waiting, waiter);
}

static void refuse(struct lock_waiter *waiter)
{
    lock_scope_fini(&waiter->scope);
    waiter->refuse(waiter, &waiter->failure);
}

void lock_queue_add(struct ledger *l, struct lock_waiter *waiter)
{
    waiter->ledger = l;
    waiter->deadline_ms = clock_monotonic_ms() + WAIT_MS;
    if (!ledger_post(l, l->lock_queue->executor, &waiter->task, on_queued)) {
        ledger_not_running(&waiter->failure);
        refuse(waiter);
    }
}

/* After persist_begin. Waiters join the store's list in their own order. */
static void request_locks(struct lock_queue *q)
{
    for (struct lock_waiter *waiter = q->waiting.first; waiter != NULL; waiter = waiter->next) {
        if (!waiter->only_looks && waiter->token == 0) {
            waiter->token = guard_lock_request(q->ledger->locks, &waiter->scope);
            if (waiter->token == 0) {
                return;
            }
        }
    }
}

/* After persist_begin. Otherwise the waiter's failure says what it waits for. */
static bool may_go(struct lock_queue *q, struct lock_waiter *waiter)
{
    struct ledger *l = q->ledger;
    if (waiter->only_looks) {
        return !guard_locks_are_forwarding(l->locks, NULL) ||
               failure_set(&waiter->failure, "a change to the whole cluster is on its way");
    }
    if (clock_monotonic_ms() < l->persist->calm_at_ms) {
        return failure_set(&waiter->failure, "the store has only just come back");
    }
    /* A look-up may outlast its lock, and removes entries that an operator's revision points to. */
    if (waiter->scope.is_cluster && lookups_are_running(l->lookups)) {
        return failure_set(&waiter->failure, "earlier changes are still being looked up");
    }
    return waiter->token != 0 ? guard_lock_take(l->locks, waiter->token, &waiter->failure)
                              : failure_set(&waiter->failure, "too many changes are waiting");
}

/* Those that waited while the cluster was failing should be told of that. */
static void explain_wait(struct lock_queue *q, struct lock_waiter *waiter)
{
    struct ledger *l = q->ledger;
    struct failure waited_for = waiter->failure;
    pthread_mutex_lock(&l->memory);
    const char *trouble = l->cluster_trouble.cause;
    failure_set(&waiter->failure, "other guarded changes kept the lock for %d s: %s%s%s",
                WAIT_MS / 1000, waited_for.cause, trouble[0] != '\0' ? "; " : "", trouble);
    pthread_mutex_unlock(&l->memory);
    waiter->is_overdue = true;
    metric_add(q->overdue, 1);
}

static void sort_out(struct lock_queue *q, struct waiter_list *granted, struct waiter_list *refused)
{
    struct ledger *l = q->ledger;
    struct failure failure;
    bool has_store = persist_begin(l, &failure);
    if (has_store) {
        request_locks(q);
        has_store = !guard_locks_are_unsaved(l->locks) || persist_save(l, false, &failure);
    }
    struct lock_waiter *waiter = q->waiting.first;
    list_init(&q->waiting);
    for (struct lock_waiter *next; waiter != NULL; waiter = next) {
        next = waiter->next;
        struct waiter_list *list = &q->waiting;
        if (!has_store && !waiter->only_looks) {
            waiter->failure = failure;
            list = refused;
        } else if (may_go(q, waiter)) {
            list = granted;
        } else if (waiter->deadline_ms <= clock_monotonic_ms()) {
            explain_wait(q, waiter);
            list = refused;
        }
        if (list == refused) {
            guard_lock_release(l->locks, waiter->token);
            q->has_news = true;
        }
        list_append(list, waiter);
    }
    persist_end(l);
}

static void serve_waiting(struct lock_queue *q)
{
    struct waiter_list granted;
    struct waiter_list refused;
    list_init(&granted);
    list_init(&refused);
    sort_out(q, &granted, &refused);
    for (struct lock_waiter *waiter = refused.first, *next; waiter != NULL; waiter = next) {
        next = waiter->next;
        refuse(waiter);
    }
    for (struct lock_waiter *waiter = granted.first, *next; waiter != NULL; waiter = next) {
        next = waiter->next;
        int64_t token = waiter->token;
        metric_add(q->grants, token != 0);
        lock_scope_fini(&waiter->scope);
        if (!waiter->take(waiter) && token != 0) {
            lock_queue_release(q, token);
        }
    }
}

static int tick(void *context)
{
    struct lock_queue *q = context;
    struct ledger *l = q->ledger;
    change_txns_commit(l);
    if (q->has_news && q->waiting.first == NULL) {
        persist_catch_up(l);
    }
    q->has_news = false;
    if (q->waiting.first != NULL) {
        serve_waiting(q);
    }
    lookups_start(l->lookups);

    if (q->has_news) {
        return 0;
    }
    if (q->waiting.first == NULL) {
        return EXECUTOR_NO_TIMEOUT;
    }
    return q->ledger->is_shared ? SHARED_POLL_MS : POLL_MS;
}

static void finish(void *context)
{
    struct lock_queue *q = context;
    while (q->waiting.first != NULL) {
        struct lock_waiter *waiter = q->waiting.first;
        q->waiting.first = waiter->next;
        lock_queue_release(q, waiter->token);
        ledger_not_running(&waiter->failure);
        refuse(waiter);
    }
    for (int timeout_ms = tick(q); lookups_are_running(q->ledger->lookups); timeout_ms = tick(q)) {
        executor_run_once(q->executor, timeout_ms);
    }
}

void lock_queue_start(struct lock_queue *q)
{
    executor_start(q->executor);
}

void lock_queue_stop(struct lock_queue *q)
{
    executor_stop(q->executor);
}
