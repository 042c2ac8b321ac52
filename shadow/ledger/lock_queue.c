/*
 * lock_queue: the thread that gets each waiting turn its guard lock.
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

static const struct metric_family turns_family = {
    "holdfast_guard_lock_turns_total",
    METRIC_COUNTER,
    "Times that this instance took the guard lock, for a client's change or an operator's.",
    {0}};

struct turn_list {
    struct lock_waiter *first;
    struct lock_waiter **end;
};

struct lock_queue {
    struct ledger *ledger;
    struct executor *executor;
    struct metric *turns;
    struct metric *overdue;
    struct turn_list waiting;
    bool has_news; /* a lock was released within the last step */
};

static void list_init(struct turn_list *list)
{
    *list = (struct turn_list){.end = &list->first};
}

static void list_append(struct turn_list *list, struct lock_waiter *turn)
{
    turn->next = NULL;
    *list->end = turn;
    list->end = &turn->next;
}

static int tick(void *context);
static void finish(void *context);

struct lock_queue *lock_queue_new(struct ledger *l)
{
    struct lock_queue *c = mem_alloc(sizeof *c);
    c->ledger = l;
    c->executor = executor_new((struct executor_config){
        .name = "ledger-locks", .context = c, .tick = tick, .finish = finish});
    c->turns = metrics_series(l->env->metrics, &turns_family, NULL);
    c->overdue = metrics_limit(l->env->metrics, "guard.wait");
    list_init(&c->waiting);
    return c;
}

void lock_queue_free(struct lock_queue *c)
{
    executor_free(c->executor);
    free(c);
}

struct executor *lock_queue_executor(struct lock_queue *c)
{
    return c->executor;
}

void lock_queue_release(struct lock_queue *c, int64_t token)
{
    (void)!persist_begin(c->ledger, &(struct failure){""});
    guard_lock_release(c->ledger->locks, token);
    persist_end(c->ledger);
    c->has_news = true;
}

static void on_queued(struct task *task)
{
    struct lock_waiter *turn = CONTAINER_OF(task, struct lock_waiter, task);
    list_append(&turn->ledger->lock_queue->waiting, turn);
}

static void refuse(struct lock_waiter *turn)
{
    lock_scope_fini(&turn->scope);
    turn->refuse(turn, &turn->failure);
}

void lock_queue_queue(struct ledger *l, struct lock_waiter *turn)
{
    turn->ledger = l;
    turn->deadline_ms = clock_monotonic_ms() + WAIT_MS;
    if (!ledger_post(l, l->lock_queue->executor, &turn->task, on_queued)) {
        ledger_not_running(&turn->failure);
        refuse(turn);
    }
}

/* With the book begun. Turns join the store's list in their own order. */
static void request_locks(struct lock_queue *c)
{
    for (struct lock_waiter *turn = c->waiting.first; turn != NULL; turn = turn->next) {
        if (!turn->only_looks && turn->token == 0) {
            turn->token = guard_lock_request(c->ledger->locks, &turn->scope);
            if (turn->token == 0) {
                return;
            }
        }
    }
}

/* With the book begun. Otherwise the turn's failure says what it waits for. */
static bool may_go(struct lock_queue *c, struct lock_waiter *turn)
{
    struct ledger *l = c->ledger;
    if (turn->only_looks) {
        return !guard_locks_are_forwarding(l->locks, NULL) ||
               failure_set(&turn->failure, "a change to the whole cluster is on its way");
    }
    if (clock_monotonic_ms() < l->persist->calm_at_ms) {
        return failure_set(&turn->failure, "the store has only just come back");
    }
    /* A look-up may outlast its lock, and removes entries that an operator's revision points to. */
    if (turn->scope.is_cluster && lookups_are_running(l->lookups)) {
        return failure_set(&turn->failure, "earlier changes are still being looked up");
    }
    return turn->token != 0 ? guard_lock_take(l->locks, turn->token, &turn->failure)
                            : failure_set(&turn->failure, "too many changes are waiting");
}

/* Those that waited while the cluster was failing should hear of that. */
static void explain_wait(struct lock_queue *c, struct lock_waiter *turn)
{
    struct ledger *l = c->ledger;
    struct failure waited_for = turn->failure;
    pthread_mutex_lock(&l->memory);
    const char *trouble = l->cluster_trouble.cause;
    failure_set(&turn->failure, "other guarded changes kept the lock for %d s: %s%s%s",
                WAIT_MS / 1000, waited_for.cause, trouble[0] != '\0' ? "; " : "", trouble);
    pthread_mutex_unlock(&l->memory);
    turn->is_overdue = true;
    metric_add(c->overdue, 1);
}

static void sort_out(struct lock_queue *c, struct turn_list *granted, struct turn_list *refused)
{
    struct ledger *l = c->ledger;
    struct failure failure;
    bool has_store = persist_begin(l, &failure);
    if (has_store) {
        request_locks(c);
        has_store = !guard_locks_are_unsaved(l->locks) || persist_save(l, false, &failure);
    }
    struct lock_waiter *turn = c->waiting.first;
    list_init(&c->waiting);
    for (struct lock_waiter *next; turn != NULL; turn = next) {
        next = turn->next;
        struct turn_list *list = &c->waiting;
        if (!has_store && !turn->only_looks) {
            turn->failure = failure;
            list = refused;
        } else if (may_go(c, turn)) {
            list = granted;
        } else if (turn->deadline_ms <= clock_monotonic_ms()) {
            explain_wait(c, turn);
            list = refused;
        }
        if (list == refused) {
            guard_lock_release(l->locks, turn->token);
            c->has_news = true;
        }
        list_append(list, turn);
    }
    persist_end(l);
}

static void serve_waiting(struct lock_queue *c)
{
    struct turn_list granted;
    struct turn_list refused;
    list_init(&granted);
    list_init(&refused);
    sort_out(c, &granted, &refused);
    for (struct lock_waiter *turn = refused.first, *next; turn != NULL; turn = next) {
        next = turn->next;
        refuse(turn);
    }
    for (struct lock_waiter *turn = granted.first, *next; turn != NULL; turn = next) {
        next = turn->next;
        int64_t token = turn->token;
        metric_add(c->turns, token != 0);
        lock_scope_fini(&turn->scope);
        if (!turn->take(turn) && token != 0) {
            lock_queue_release(c, token);
        }
    }
}

static int tick(void *context)
{
    struct lock_queue *c = context;
    struct ledger *l = c->ledger;
    change_txns_commit(l);
    if (c->has_news && c->waiting.first == NULL) {
        persist_catch_up(l);
    }
    c->has_news = false;
    if (c->waiting.first != NULL) {
        serve_waiting(c);
    }
    lookups_start(l->lookups);

    if (c->has_news) {
        return 0;
    }
    if (c->waiting.first == NULL) {
        return EXECUTOR_NO_TIMEOUT;
    }
    return c->ledger->is_shared ? SHARED_POLL_MS : POLL_MS;
}

static void finish(void *context)
{
    struct lock_queue *c = context;
    while (c->waiting.first != NULL) {
        struct lock_waiter *turn = c->waiting.first;
        c->waiting.first = turn->next;
        lock_queue_release(c, turn->token);
        ledger_not_running(&turn->failure);
        refuse(turn);
    }
    for (int timeout_ms = tick(c); lookups_are_running(c->ledger->lookups); timeout_ms = tick(c)) {
        executor_run_once(c->executor, timeout_ms);
    }
}

void lock_queue_start(struct lock_queue *c)
{
    executor_start(c->executor);
}

void lock_queue_stop(struct lock_queue *c)
{
    executor_stop(c->executor);
}
