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
struct origin {
    int32_t node_id;
    struct slice address;
    struct slice principal; /* may be null */
    struct versions versions;
    bool has_room;
};

/* For the real connection's loop. The slices last as long as the exchange. */
struct origin exchange_origin(const struct exchange *e);
struct loop *exchange_loop(const struct exchange *e);

/* The first two want stand_in_reply. Each of the others ends the request. */
enum stand_in_step {
    STAND_IN_PROBE,
    STAND_IN_FORWARD,
    STAND_IN_ANSWER,
    STAND_IN_PASS,
    STAND_IN_ABORT, /* `body` is the cause */
    STAND_IN_DISOWN,
};

/* It must not call the stand-in from within this call. */
typedef void stand_in_fn(void *context, enum stand_in_step step,
                         const struct request_header *header, struct slice body);

/* The caller starts and stops their loop, and frees them with none left. */
struct stand_ins *stand_ins_new(const struct context *env);
void stand_ins_free(struct stand_ins *all);
void stand_ins_add_stage(struct stand_ins *all, struct stage stage);
struct loop *stand_ins_loop(struct stand_ins *all);
size_t stand_ins_count(const struct stand_ins *all); /* any thread */

struct stand_in *stand_in_new(struct stand_ins *all, stand_in_fn *host, void *context);

/* These two return false, and do nothing, when they come out of turn. */
MUST_USE bool stand_in_request(struct stand_in *s, const struct origin *origin,
                               const struct request_header *header, struct slice body);
MUST_USE bool stand_in_reply(struct stand_in *s, const struct slice *body);

/* The real connection has something better to do than wait for the open request. */
void stand_in_crowd(struct stand_in *s);

/* The host is not called again. The stand-in is freed once its stages have let go. */
void stand_in_close(struct stand_in *s, bool by_client);

/* For a stage. */

bool exchange_is_stood_in(const struct exchange *e);

/* Makes the exchange_abort that follows tell the real connection to try another instance. */
void exchange_disown(struct exchange *e);

/* For the relay. */

void stand_in_tell(struct stand_in *s, enum stand_in_step step, const struct request_header *header,
                   struct slice body);
bool stand_in_is_crowded(const struct stand_in *s);
bool stand_in_has_room(const struct stand_in *s);
void stand_in_run(struct stand_in *s);
