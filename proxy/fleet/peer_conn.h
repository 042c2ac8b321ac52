/*
 * peer_conn: one TLS connection between two instances, which carries messages.
 *
 * Each client connection has its own, so a large response delays no other client's heartbeat.
 *
 * Limits   A frame has at most the size that its owner allows. Buffers count against limits.memory,
 *          and an idle connection has none. A frame over 64 KiB is read only when there is room.
 * Threads  Its loop. Events come from there, never from within any of these functions, and may free
 * the connection.
 */
#pragma once

#include "base/net/endpoint.h"
#include "proxy/fleet/peer_message.h"

struct fleet;

struct peer_conn_events {
    /* The message's slices are valid during this event. */
    void (*message)(void *context, const struct peer_message *m);
    /* Each is the last event, and the owner frees the connection. */
    void (*lost)(void *context, const char *cause);
    void (*malformed)(void *context, const char *cause);
};

/* Tries each of the address's IPs in turn. Messages may be sent at once, and go when the connection
 * is there. */
struct peer_conn *peer_conn_dial(struct fleet *fleet, struct loop *loop,
                                 const struct address *address, struct uuid peer_token,
                                 const struct peer_conn_events *events, void *context);

/* Takes over `fd`. At first it takes only frames that are as small as a HELLO. */
struct peer_conn *peer_conn_accept(struct fleet *fleet, struct loop *loop, int fd,
                                   const struct peer_conn_events *events, void *context);
void peer_conn_allow_all_sizes(struct peer_conn *conn);

void peer_conn_send(struct peer_conn *conn, const struct peer_message *m);
bool peer_conn_is_flushed(const struct peer_conn *conn);

/* What the socket has not taken is dropped. */
void peer_conn_free(struct peer_conn *conn);
