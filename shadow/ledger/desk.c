/* desk: the thread that answers operators, and that saves what nobody is waiting to see saved. */
#include "base/clock.h"
#include "shadow/ledger/state.h"
#include "shadow/ledger/tallies.h"

enum {
    TICK_MS = 1000,
    COUNTS_MS = 10 * 1000, /* a flood costs one commit in this time */
};

struct desk {
    struct ledger *ledger;
    struct mailbox *mailbox;
    pthread_t thread;
    struct task stop;
    bool is_stopping;
};

struct desk *desk_new(struct ledger *l)
{
    struct desk *d = mem_alloc(sizeof *d);
    d->ledger = l;
    d->mailbox = mailbox_new();
    return d;
}

void desk_free(struct desk *d)
{
    mailbox_free(d->mailbox);
    free(d);
}

struct mailbox *desk_mailbox(struct desk *d)
{
    return d->mailbox;
}

static void tick(struct ledger *l, bool with_counts)
{
    if (with_counts) {
        tallies_drain(l->tallies, l->audit, clock_unix_ms());
    }
    ledger_write_journal(l);
    book_catch_up(l, with_counts);
    audit_expire(l->audit, clock_unix_ms());
}

static void *run(void *context)
{
    struct desk *d = context;
    uint64_t tick_at_ms = 0;
    uint64_t counts_at_ms = 0;
    while (!d->is_stopping) {
        uint64_t now_ms = clock_monotonic_ms();
        if (now_ms < tick_at_ms) {
            mailbox_wait(d->mailbox, (int)(tick_at_ms - now_ms));
            continue;
        }
        tick(d->ledger, now_ms >= counts_at_ms);
        counts_at_ms = now_ms >= counts_at_ms ? now_ms + COUNTS_MS : counts_at_ms;
        tick_at_ms = clock_monotonic_ms() + TICK_MS;
    }
    return NULL;
}

void desk_start(struct desk *d)
{
    d->thread = ledger_spawn(run, d, "ledger-desk");
}

static void on_stop(struct task *task)
{
    CONTAINER_OF(task, struct desk, stop)->is_stopping = true;
}

void desk_stop(struct desk *d)
{
    mailbox_post(d->mailbox, &d->stop, on_stop);
    pthread_join(d->thread, NULL);
}
