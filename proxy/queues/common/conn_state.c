#include "proxy/queues/common/conn_state.h"

#include <utlist.h>

#include "base/mem.h"
#include "proxy/fleet/router.h"

void close_watch_move(struct close_watch *watch, struct conn_state *conn)
{
    if (watch->conn == conn) {
        return;
    }
    if (watch->conn != NULL) {
        DL_DELETE(watch->conn->watches, watch);
    }
    watch->conn = conn;
    if (conn != NULL) {
        DL_APPEND(conn->watches, watch);
    }
}

static void notify_and_free(struct task *task)
{
    struct conn_state *conn = CONTAINER_OF(task, struct conn_state, task);
    while (conn->watches != NULL) {
        struct close_watch *watch = conn->watches;
        DL_DELETE(conn->watches, watch);
        watch->conn = NULL;
        watch->on_close(watch->context, conn->was_closed_by_client);
    }
    topic_authz_clear(&conn->authz);
    free(conn);
}

void conn_state_close(struct conn_state *conn, bool by_client, struct mailbox *runner_mailbox)
{
    conn->was_closed_by_client = by_client;
    peer_clients_free(conn->peer_clients, by_client);
    if (conn->has_dispatched) {
        mailbox_post(runner_mailbox, &conn->task, notify_and_free);
    } else {
        notify_and_free(&conn->task);
    }
}
