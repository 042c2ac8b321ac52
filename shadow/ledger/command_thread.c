/* command_thread: the thread that answers operators, and keeps the journal up. */
#include "shadow/ledger/ledger_internal.h"

enum {
    TICK_MS = 1000,
};

static void *run(void *ledger)
{
    struct ledger *l = ledger;
    while (!l->desk.is_stopping) {
        ledger_write_journal(l);
        mailbox_wait(l->desk.mailbox, TICK_MS);
    }
    return NULL;
}

void desk_start(struct ledger *l)
{
    thread_start(&l->desk, "ledger-desk", run, l);
}
