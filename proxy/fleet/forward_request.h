/*
 * forward_request: a client's request on its way to another instance's queue front ends, and their
 * requests for the broker on their way back. Those are sent on the client's own connection.
 *
 * Ownership  A forward_request lives in its request_ctx's arena, and leaves the request_ctx open
 *            for `done` to end.
 * Threads    The connection's loop. `done` may be called before forward_request_begin returns.
 */
#pragma once

#include "proxy/fleet/router.h"

enum forward_request_end {
    FORWARD_REQUEST_HERE = ROUTER_HERE,       /* this instance is the owner */
    FORWARD_REQUEST_NOWHERE = ROUTER_NOWHERE, /* none is */
    FORWARD_REQUEST_ELSEWHERE = ROUTER_ELSEWHERE,
    FORWARD_REQUEST_FAILED =
        ROUTER_FAILED,         /* the text is the cause, as for FORWARD_REQUEST_ABORTED */
    FORWARD_REQUEST_RESPONDED, /* the text is the response's body */
    FORWARD_REQUEST_PASSED,    /* the owner's queue front ends left it for the broker */
    FORWARD_REQUEST_ABORTED,
};

struct forward_request {
    struct request_ctx *ctx;
    struct slice body; /* of the request, valid until `done` */
    void (*done)(struct forward_request *request, enum forward_request_end end, struct slice text);

    /* Optional: takes the place of request_ctx_forward, and must lead to forward_request_reply. */
    void (*forward)(struct forward_request *request, struct slice body);

    struct router router;
};

/* The caller has filled in the members above the router. */
void forward_request_begin(struct forward_request *request, struct fleet *fleet,
                           struct peer_clients *clients, struct route_key key);

/* A request_ctx_response_fn, whose context is the forward_request. */
void forward_request_reply(void *context, const struct slice *body);
