/*
 * conn_state: what a front end remembers of one client connection.
 *
 * A killed worker does not leave its group, but its connections close at once, long before its
 * session would time out. So a front end watches the connections that each worker uses.
 *
 * Ownership  Made on the connection's loop, and freed by conn_state_close.
 * Threads    `watches` and `awaits_store` belong to the runner's thread; the rest to the loop.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/mailbox.h"
#include "proxy/queues/common/topic_authz.h"

struct close_watch {
    /* `by_client` is false when a broker or holdfast ended the connection. */
    void (*on_close)(void *context, bool by_client);
    void *context;

    struct conn_state *conn; /* NULL when it watches none */
    struct close_watch *prev;
    struct close_watch *next;
};

struct conn_state {
    struct topic_authz authz;
    uint64_t authz_principal; /* for share groups: whose rights those are */
    bool has_dispatched;      /* the runner's thread has seen it, here or on another instance */
    struct peer_clients *peer_clients; /* to the instances that own its groups; or NULL */
    uint64_t lost_commit;              /* the member key of a commit that missed its owner, or 0 */
    uint64_t unowned_ms;      /* since when its joins have found no owner for their group, or 0 */
    bool has_dropped_records; /* its last Fetch was answered without them, for lack of memory */

    struct close_watch *watches;
    bool awaits_store; /* a commit does, so the connection's heartbeats cannot get through */
    struct task task;
    bool was_closed_by_client;
};

/* Watches `conn` from now on, or no connection when that is NULL. */
void close_watch_move(struct close_watch *watch, struct conn_state *conn);

/* For the loop, once the connection is gone. */
void conn_state_close(struct conn_state *conn, bool by_client, struct mailbox *runner_mailbox);
