/* clerk: the thread that keeps the guard lock, and gives it to one turn after another. */
#include "base/clock.h"
#include "base/random.h"
#include "shadow/ledger/state.h"

enum {
    WAIT_MS = 15 * 1000,
    HOLD_MS = 60 * 1000,
    BUSY_TICK_MS = 250,
    ASK_SLOWEST_MS = 200,
    ASK_FASTEST_MS = 8,
    GAP_MS = 20, /* between two turns of one instance, in which another may take the lock */
};

static const struct metric_family turns_family = {
    "holdfast_guard_lock_turns_total",
    METRIC_COUNTER,
    "Times that this instance took the guard lock, for a client's change or an operator's.",
    {0}};

struct clerk {
    struct ledger *ledger;
    struct thread thread;
    struct metric *turns;
    struct metric *overdue;

    struct turn *first;
    struct turn **end;
    const struct turn *holder; /* only ever compared: after its time is up it may be freed */
    uint64_t held_until_ms;
    bool has_released; /* since the last step */
    uint64_t ask_at_ms;
    struct failure busy; /* why the store's lock was not to be had at the last try; or empty */
};

struct clerk *clerk_new(struct ledger *l)
{
    struct clerk *c = mem_alloc(sizeof *c);
    c->ledger = l;
    thread_init(&c->thread);
    c->turns = metrics_series(l->env->metrics, &turns_family, NULL);
    c->overdue = metrics_limit(l->env->metrics, "guard.wait");
    c->end = &c->first;
    return c;
}

void clerk_free(struct clerk *c)
{
    thread_fini(&c->thread);
    free(c);
}

struct mailbox *clerk_mailbox(struct clerk *c)
{
    return c->thread.mailbox;
}

bool clerk_is_held_by(const struct clerk *c, const struct turn *turn)
{
    return c->holder == turn;
}

void clerk_extend(struct clerk *c)
{
    c->held_until_ms = clock_monotonic_ms() + HOLD_MS;
}

void clerk_release(struct clerk *c, const struct turn *turn)
{
    if (c->holder == turn) {
        c->holder = NULL;
        c->has_released = true;
        guard_lock_let_go(c->ledger);
    }
}

static void on_queued(struct task *task)
{
    struct turn *turn = CONTAINER_OF(task, struct turn, task);
    struct clerk *c = turn->ledger->clerk;
    *c->end = turn;
    c->end = &turn->next;
}

void clerk_queue(struct ledger *l, struct turn *turn)
{
    struct failure failure;
    turn->ledger = l;
    turn->next = NULL;
    turn->deadline_ms = clock_monotonic_ms() + WAIT_MS;
    if (!ledger_post(l, l->clerk->thread.mailbox, &turn->task, on_queued)) {
        ledger_not_running(&failure);
        turn->refuse(turn, &failure);
    }
}

static struct turn *dequeue(struct clerk *c)
{
    struct turn *turn = c->first;
    c->first = turn->next;
    c->end = c->first == NULL ? &c->first : c->end;
    return turn;
}

/* Those that waited while the store or the cluster was failing should hear of that. */
static void refuse_overdue(struct clerk *c, uint64_t now_ms)
{
    struct ledger *l = c->ledger;
    while (c->first != NULL && c->first->deadline_ms <= now_ms) {
        struct failure failure;
        pthread_mutex_lock(&l->memory);
        const char *trouble = c->busy.cause[0] != '\0' ? c->busy.cause : l->store_trouble.cause;
        trouble = trouble[0] != '\0' ? trouble : l->cluster_trouble.cause;
        failure_set(&failure, "other guarded changes kept the lock for %d s%s%s", WAIT_MS / 1000,
                    trouble[0] != '\0' ? ": " : "", trouble);
        pthread_mutex_unlock(&l->memory);
        metric_add(c->overdue, 1);
        struct turn *turn = dequeue(c);
        turn->refuse(turn, &failure);
    }
}

/* The store keeps no queue. So that none starves, a turn asks more often as its wait grows. */
static uint64_t pause_ms(const struct turn *turn, uint64_t now_ms)
{
    uint64_t left_ms = turn->deadline_ms > now_ms ? turn->deadline_ms - now_ms : 0;
    uint64_t longest_ms = ASK_SLOWEST_MS;
    for (int i = 0; i < 4; i++) {
        longest_ms = longest_ms * left_ms / WAIT_MS;
    }
    return ASK_FASTEST_MS + random_u64() % (longest_ms + 1);
}

static void serve_first(struct clerk *c)
{
    struct failure failure;
    bool only_looks = c->first->only_looks;
    enum lock_answer answer = guard_lock_ask(c->ledger, only_looks, &failure);
    c->busy = answer == LOCK_BUSY ? failure : (struct failure){""};
    if (answer == LOCK_BUSY) {
        uint64_t now_ms = clock_monotonic_ms();
        c->ask_at_ms = now_ms + pause_ms(c->first, now_ms);
        return;
    }
    struct turn *turn = dequeue(c);
    metric_add(c->turns, answer == LOCK_GRANTED && !only_looks);
    if (answer == LOCK_FAILED && !only_looks) {
        turn->refuse(turn, &failure);
    } else if (turn->take(turn)) {
        c->holder = turn;
        clerk_extend(c);
    } else if (!only_looks) {
        c->has_released = true;
        guard_lock_release(c->ledger);
    }
}

static void step(struct clerk *c)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (c->holder != NULL && c->held_until_ms <= now_ms) {
        log_warn(c->ledger->env->log,
                 "a guarded change had no answer for a minute: the next one is judged without it");
        c->holder = NULL;
        guard_lock_release(c->ledger);
    }
    if (c->has_released && c->ledger->is_shared) {
        c->ask_at_ms = now_ms + GAP_MS;
    }
    c->has_released = false;
    refuse_overdue(c, now_ms);
    if (c->holder == NULL && c->first != NULL && now_ms >= c->ask_at_ms) {
        serve_first(c);
    }
}

static int patience_ms(const struct clerk *c)
{
    if (c->holder != NULL) {
        return BUSY_TICK_MS;
    }
    if (c->first == NULL) {
        return -1;
    }
    uint64_t now_ms = clock_monotonic_ms();
    return c->ask_at_ms > now_ms ? (int)(c->ask_at_ms - now_ms) : 0;
}

static void *run(void *context)
{
    struct clerk *c = context;
    while (!c->thread.is_stopping) {
        step(c);
        mailbox_wait(c->thread.mailbox, patience_ms(c));
    }
    struct failure failure;
    ledger_not_running(&failure);
    while (c->first != NULL) {
        struct turn *turn = dequeue(c);
        turn->refuse(turn, &failure);
    }
    return NULL;
}

void clerk_start(struct clerk *c)
{
    thread_start(&c->thread, "ledger-clerk", run, c);
}

void clerk_stop(struct clerk *c)
{
    thread_stop(&c->thread);
}
