/* command_thread: the thread that answers operators, and keeps the journal up. */
#include "shadow/ledger/ledger_internal.h"

enum {
    TICK_MS = 1000,
};

static void *run(void *ledger)
{
    struct ledger *l = ledger;
    while (!l->command_thread.is_stopping) {
        ledger_write_journal(l);
        mailbox_wait(l->command_thread.mailbox, TICK_MS);
    }
    return NULL;
}

void command_thread_start(struct ledger *l)
{
    thread_start(&l->command_thread, "ledger-desk", run, l);
}
