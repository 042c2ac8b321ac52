/* clerk: the thread that keeps the guard lock, and gives it to one turn after another. */
#include "base/clock.h"
#include "shadow/ledger/state.h"

enum {
    WAIT_MS = 15 * 1000,
    HOLD_MS = 60 * 1000,
    BUSY_TICK_MS = 250,
};

struct clerk {
    struct ledger *ledger;
    struct mailbox *mailbox;
    pthread_t thread;
    struct task stop;
    bool is_stopping;

    struct turn *first;
    struct turn **end;
    const struct turn *holder; /* only ever compared: after its time is up it may be freed */
    uint64_t held_until_ms;
};

struct clerk *clerk_new(struct ledger *l)
{
    struct clerk *c = mem_alloc(sizeof *c);
    c->ledger = l;
    c->mailbox = mailbox_new();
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
        const char *trouble =
            l->store_trouble.cause[0] != '\0' ? l->store_trouble.cause : l->cluster_trouble.cause;
        failure_set(&failure, "other guarded changes kept the lock for %d s%s%s", WAIT_MS / 1000,
                    trouble[0] != '\0' ? ": " : "", trouble);
        pthread_mutex_unlock(&l->memory);
        struct turn *turn = dequeue(c);
        turn->refuse(turn, &failure);
    }
}

static void step(struct clerk *c)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (c->holder != NULL && c->held_until_ms <= now_ms) {
        log_warn(c->ledger->env->log,
                 "a guarded change had no answer for a minute: the next one is judged without it");
        c->holder = NULL;
    }
    refuse_overdue(c, now_ms);
    if (c->holder == NULL && c->first != NULL) {
        struct turn *turn = dequeue(c);
        c->holder = turn->take(turn) ? turn : NULL;
        c->held_until_ms = clock_monotonic_ms() + HOLD_MS;
    }
}

static int patience_ms(const struct clerk *c)
{
    if (c->holder != NULL) {
        return BUSY_TICK_MS;
    }
    return c->first != NULL ? 0 : -1;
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
