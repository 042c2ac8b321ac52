/* desk: the thread that answers operators, and keeps the journal up. */
#include "shadow/ledger/state.h"

enum {
    TICK_MS = 1000,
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

static void *run(void *context)
{
    struct desk *d = context;
    while (!d->is_stopping) {
        ledger_write_journal(d->ledger);
        mailbox_wait(d->mailbox, TICK_MS);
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
