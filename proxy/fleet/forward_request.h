/*
 * forward_request: a client's request on its way to another instance's doors, and their questions
 * for the broker on their way back. Those are asked on the client's own connection.
 *
 * Ownership  A trip lives in its exchange's arena, and leaves the exchange open for `done` to end.
 * Threads    The connection's loop. `done` may be called before forward_request_begin returns.
 */
#pragma once

#include "proxy/fleet/router.h"

enum forward_request_end {
    FORWARD_REQUEST_HERE,    /* this instance is the owner */
    FORWARD_REQUEST_NOWHERE, /* none is */
    FORWARD_REQUEST_ELSEWHERE,
    FORWARD_REQUEST_FAILED,   /* the text is the cause, as for FORWARD_REQUEST_ABORTED */
    FORWARD_REQUEST_ANSWERED, /* the text is the answer's body */
    FORWARD_REQUEST_PASSED,   /* the owner's doors left it for the broker */
    FORWARD_REQUEST_ABORTED,
};

struct forward_request {
    struct request_ctx *exchange;
    struct slice body; /* of the request, valid until `done` */
    void (*done)(struct forward_request *trip, enum forward_request_end end, struct slice text);

    /* Optional: takes the place of request_ctx_forward, and must lead to forward_request_reply. */
    void (*forward)(struct forward_request *trip, struct slice body);

    struct router pursuit;
};

/* The caller has filled in the members above the pursuit. */
void forward_request_begin(struct forward_request *trip, struct fleet *fleet,
                           struct peer_clients *couriers, struct route_key quarry);

/* An request_ctx_answer_fn, whose context is the trip. */
void forward_request_reply(void *context, const struct slice *body);
