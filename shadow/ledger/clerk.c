/* clerk: the thread that keeps the guard lock, and gives it to one turn after another. */
#include "base/clock.h"
#include "base/random.h"
#include "shadow/ledger/state.h"

enum {
    WAIT_MS = 15 * 1000,
    HOLD_MS = 60 * 1000,
    BUSY_TICK_MS = 250,
    ASK_AGAIN_MS = 40, /* on average, while another instance has the lock */
};

static const struct metric_family turns_family = {
    "holdfast_guard_lock_turns_total",
    METRIC_COUNTER,
    "Times that this instance took the guard lock, for a client's change or an operator's.",
    {0}};

struct clerk {
    struct ledger *ledger;
    struct mailbox *mailbox;
    struct metric *turns;
    struct metric *overdue;
    pthread_t thread;
    struct task stop;
    bool is_stopping;

    struct turn *first;
    struct turn **end;
    const struct turn *holder; /* only ever compared: after its time is up it may be freed */
    uint64_t held_until_ms;
    struct failure busy; /* why the store's lock was not to be had at the last try; or empty */
};

struct clerk *clerk_new(struct ledger *l)
{
    struct clerk *c = mem_alloc(sizeof *c);
    c->ledger = l;
    c->mailbox = mailbox_new();
    c->turns = metrics_series(l->env->metrics, &turns_family, NULL);
    c->overdue = metrics_limit(l->env->metrics, "guard.wait");
    c->end = &c->first;
    return c;
}

void clerk_free(struct clerk *c)
{
    mailbox_free(c->mailbox);
    free(c);
}

struct mailbox *clerk_mailbox(struct clerk *c)
{
    return c->mailbox;
}

bool clerk_is_held_by(const struct clerk *c, const struct turn *turn)
{
    return c->holder == turn;
}

void clerk_release(struct clerk *c, const struct turn *turn)
{
    if (c->holder == turn) {
        c->holder = NULL;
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
    if (!ledger_post(l, l->clerk->mailbox, &turn->task, on_queued)) {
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

static void serve_first(struct clerk *c)
{
    struct failure failure;
    bool only_looks = c->first->only_looks;
    enum lock_answer answer = guard_lock_ask(c->ledger, only_looks, &failure);
    c->busy = answer == LOCK_BUSY ? failure : (struct failure){""};
    if (answer == LOCK_BUSY) {
        return;
    }
    struct turn *turn = dequeue(c);
    metric_add(c->turns, answer == LOCK_GRANTED && !only_looks);
    if (answer == LOCK_FAILED && !only_looks) {
        turn->refuse(turn, &failure);
    } else if (turn->take(turn)) {
        c->holder = turn;
        c->held_until_ms = clock_monotonic_ms() + HOLD_MS;
    } else if (!only_looks) {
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
    refuse_overdue(c, now_ms);
    if (c->holder == NULL && c->first != NULL) {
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
    return c->busy.cause[0] != '\0' ? (int)(random_u64() % (2 * ASK_AGAIN_MS)) : 0;
}

static void *run(void *context)
{
    struct clerk *c = context;
    while (!c->is_stopping) {
        step(c);
        mailbox_wait(c->mailbox, patience_ms(c));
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
    c->thread = ledger_spawn(run, c, "ledger-clerk");
}

static void on_stop(struct task *task)
{
    CONTAINER_OF(task, struct clerk, stop)->is_stopping = true;
}

void clerk_stop(struct clerk *c)
{
    mailbox_post(c->mailbox, &c->stop, on_stop);
    pthread_join(c->thread, NULL);
}
