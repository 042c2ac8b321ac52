/*
 * forward_request: a client's request on its way to another instance's doors, and their questions
 * for the broker on their way back. Those are asked on the client's own connection.
 *
 * Ownership  A trip lives in its exchange's arena, and leaves the exchange open for `done` to end.
 * Threads    The connection's loop. `done` may be called before trip_begin returns.
 */
#pragma once

#include "proxy/fleet/router.h"

enum trip_end {
    TRIP_HERE,    /* this instance is the owner */
    TRIP_NOWHERE, /* none is */
    TRIP_ELSEWHERE,
    TRIP_FAILED,   /* the text is the cause, as for TRIP_ABORTED */
    TRIP_ANSWERED, /* the text is the answer's body */
    TRIP_PASSED,   /* the owner's doors left it for the broker */
    TRIP_ABORTED,
};

struct trip {
    struct request_ctx *exchange;
    struct slice body; /* of the request, valid until `done` */
    void (*done)(struct trip *trip, enum trip_end end, struct slice text);

    /* Optional: takes the place of request_ctx_forward, and must lead to trip_reply. */
    void (*forward)(struct trip *trip, struct slice body);

    struct pursuit pursuit;
};

/* The caller has filled in the members above the pursuit. */
void trip_begin(struct trip *trip, struct fleet *fleet, struct couriers *couriers,
                struct quarry quarry);

/* An request_ctx_answer_fn, whose context is the trip. */
void trip_reply(void *context, const struct slice *body);
