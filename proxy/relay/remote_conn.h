/*
 * remote_conn: a connection with no sockets, which stands in for a client's on another instance.
 *
 * Its requests go through stages as any others do, so a stage need not know where its client is.
 * Whatever would go to the broker or to the client is handed to its host, who takes it to the real
 * connection. The broker is therefore still asked with the client's own rights.
 *
 * Threads  All stand-ins share one loop, and only that may call in.
 */
#pragma once

#include "base/context.h"
#include "base/net/loop.h"
#include "proxy/relay/request_ctx.h"

/* What a stage can learn of the real connection. */
struct client_info {
    int32_t node_id;
    struct slice address;
    struct slice principal; /* may be null */
    struct versions versions;
    bool has_room;
};

/* For the real connection's loop. The slices last as long as the exchange. */
struct client_info request_ctx_origin(const struct request_ctx *e);
struct loop *request_ctx_loop(const struct request_ctx *e);

/* The first two want remote_conn_reply. Each of the others ends the request. */
enum remote_conn_step {
    REMOTE_CONN_PROBE,
    REMOTE_CONN_FORWARD,
    REMOTE_CONN_ANSWER,
    REMOTE_CONN_PASS,
    REMOTE_CONN_ABORT, /* `body` is the cause */
    REMOTE_CONN_DISOWN,
};

/* It must not call the stand-in from within this call. */
typedef void remote_conn_fn(void *context, enum remote_conn_step step,
                            const struct request_header *header, struct slice body);

/* The caller starts and stops their loop, and frees them with none left. */
struct stand_ins *stand_ins_new(const struct context *env);
void stand_ins_free(struct stand_ins *all);
void stand_ins_add_stage(struct stand_ins *all, struct request_filter stage);
struct loop *stand_ins_loop(struct stand_ins *all);
size_t stand_ins_count(const struct stand_ins *all); /* any thread */

struct remote_conn *remote_conn_new(struct stand_ins *all, remote_conn_fn *host, void *context);

/* These two return false, and do nothing, when they come out of turn. */
MUST_USE bool remote_conn_request(struct remote_conn *s, const struct client_info *origin,
                                  const struct request_header *header, struct slice body);
MUST_USE bool remote_conn_reply(struct remote_conn *s, const struct slice *body);

/* The real connection has something better to do than wait for the open request. */
void remote_conn_crowd(struct remote_conn *s);

/* The host is not called again. The stand-in is freed once its stages have let go. */
void remote_conn_close(struct remote_conn *s, bool by_client);

/* For a stage. */

bool request_ctx_is_stood_in(const struct request_ctx *e);

/* Makes the exchange_abort that follows tell the real connection to try another instance. */
void request_ctx_disown(struct request_ctx *e);

/* For the relay. */

void remote_conn_tell(struct remote_conn *s, enum remote_conn_step step,
                      const struct request_header *header, struct slice body);
bool remote_conn_is_crowded(const struct remote_conn *s);
bool remote_conn_has_room(const struct remote_conn *s);
void remote_conn_run(struct remote_conn *s);
