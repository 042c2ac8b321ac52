/*
 * remote_conn: a connection with no sockets, which stands in for a client's on another instance.
 *
 * Its requests go through filters as any others do, so a filter need not know where its client is.
 * Whatever would go to the broker or to the client is handed to its host, who takes it to the real
 * connection. The broker is therefore still asked with the client's own rights.
 *
 * Threads  All remote connections share one loop, and only that may call in.
 */
#pragma once

#include "base/context.h"
#include "base/net/loop.h"
#include "proxy/relay/request_ctx.h"

/* What a filter can learn of the real connection. */
struct client_info {
    int32_t node_id;
    struct slice address;
    struct slice principal; /* may be null */
    struct slice software;  /* may be null */
    uint64_t worker_id;
    struct versions versions;
    bool has_room;
};

/* For the real connection's loop. The slices last as long as the request context. */
struct client_info request_ctx_client_info(const struct request_ctx *ctx);
struct loop *request_ctx_loop(const struct request_ctx *ctx);

/* The first two want remote_conn_reply. Each of the others ends the request. */
enum remote_conn_step {
    REMOTE_CONN_PROBE,
    REMOTE_CONN_FORWARD,
    REMOTE_CONN_RESPONSE,
    REMOTE_CONN_PASS,
    REMOTE_CONN_ABORT, /* `body` is the cause */
    REMOTE_CONN_DISOWN,
};

/* It must not call the remote connection from within this call. */
typedef void remote_conn_fn(void *context, enum remote_conn_step step,
                            const struct request_header *header, struct slice body);

/* The caller starts and stops their loop, and frees them with none left. */
struct remote_conns *remote_conns_new(const struct context *env);
void remote_conns_free(struct remote_conns *all);
void remote_conns_add_filter(struct remote_conns *all, struct request_filter filter);
struct loop *remote_conns_loop(struct remote_conns *all);
size_t remote_conns_count(const struct remote_conns *all); /* any thread */

struct remote_conn *remote_conn_new(struct remote_conns *all, remote_conn_fn *host, void *context);

/* These two return false, and do nothing, when they come out of turn. */
MUST_USE bool remote_conn_request(struct remote_conn *s, const struct client_info *client_info,
                                  const struct request_header *header, struct slice body);
MUST_USE bool remote_conn_reply(struct remote_conn *s, const struct slice *body);

/* On the real connection another request waits, the client has gone, or holdfast is stopping. */
void remote_conn_on_pipelined(struct remote_conn *s);

/* The host is not called again. The remote connection is freed once its filters have let go. */
void remote_conn_close(struct remote_conn *s, bool by_client);

/* For a filter. */

bool request_ctx_is_remote(const struct request_ctx *ctx);

/* Makes the request_ctx_abort that follows tell the real connection to try another instance. */
void request_ctx_disown(struct request_ctx *ctx);

/* For the relay. */

void remote_conn_tell(struct remote_conn *s, enum remote_conn_step step,
                      const struct request_header *header, struct slice body);
bool remote_conn_is_pipelined(const struct remote_conn *s);
bool remote_conn_has_room(const struct remote_conn *s);
void remote_conn_run(struct remote_conn *s);
