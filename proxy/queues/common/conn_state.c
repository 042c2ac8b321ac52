#include "proxy/queues/common/conn_state.h"

#include <utlist.h>

#include "base/mem.h"
#include "proxy/fleet/router.h"

void close_watch_move(struct close_watch *tie, struct conn_state *caller)
{
    if (tie->caller == caller) {
        return;
    }
    if (tie->caller != NULL) {
        DL_DELETE(tie->caller->ties, tie);
    }
    tie->caller = caller;
    if (caller != NULL) {
        DL_APPEND(caller->ties, tie);
    }
}

static void cut_and_free(struct task *task)
{
    struct conn_state *caller = CONTAINER_OF(task, struct conn_state, task);
    while (caller->ties != NULL) {
        struct close_watch *tie = caller->ties;
        DL_DELETE(caller->ties, tie);
        tie->caller = NULL;
        tie->cut(tie->context, caller->was_closed_by_client);
    }
    free(caller->memo);
    free(caller);
}

void conn_state_close(struct conn_state *caller, bool by_client, struct mailbox *runner_mailbox)
{
    caller->was_closed_by_client = by_client;
    peer_clients_free(caller->couriers, by_client);
    if (caller->has_visited) {
        mailbox_post(runner_mailbox, &caller->task, cut_and_free);
    } else {
        cut_and_free(&caller->task);
    }
}
