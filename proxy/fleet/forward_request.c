#include "proxy/fleet/forward_request.h"

static struct trip *trip_of(struct pursuit *p)
{
    return CONTAINER_OF(p, struct trip, pursuit);
}

static void on_crowded(void *context)
{
    pursuit_send(context, &(struct message){.kind = MESSAGE_CROWDED});
}

static void open_call(struct pursuit *p)
{
    struct trip *trip = trip_of(p);
    struct request_ctx *e = trip->exchange;
    pursuit_send(p, &(struct message){MESSAGE_CALL, .header = request_ctx_request(e)->header,
                                      .origin = request_ctx_origin(e), .body = trip->body});
    request_ctx_on_crowded(e, on_crowded, p);
}

void trip_reply(void *context, const struct slice *body)
{
    struct pursuit *p = &((struct trip *)context)->pursuit;
    struct message reply = {.kind = MESSAGE_REPLY};
    if (body != NULL) {
        reply.body = body->size > 0 ? *body : slice_of("");
    }
    p->is_busy = false;
    pursuit_send(p, &reply);
}

static bool hear(struct pursuit *p, const struct message *m)
{
    struct trip *trip = trip_of(p);
    switch (m->kind) {
    case MESSAGE_PROBE:
        p->is_busy = true;
        request_ctx_probe(trip->exchange, m->header.api_key, m->header.version, m->body, trip_reply,
                          trip);
        return true;
    case MESSAGE_FORWARD:
        p->is_busy = true;
        if (trip->forward != NULL) {
            trip->forward(trip, m->body);
        } else {
            request_ctx_forward(trip->exchange, m->body, trip_reply, trip);
        }
        return true;
    case MESSAGE_ANSWER:
    case MESSAGE_PASS:
    case MESSAGE_ABORT:
        pursuit_finish(p);
        trip->done(trip,
                   m->kind == MESSAGE_ANSWER ? TRIP_ANSWERED
                   : m->kind == MESSAGE_PASS ? TRIP_PASSED
                                             : TRIP_ABORTED,
                   m->body);
        return true;
    default:
        return false;
    }
}

static void end(struct pursuit *p, enum pursuit_end how)
{
    static const enum trip_end ends[] = {
        [PURSUIT_HERE] = TRIP_HERE,
        [PURSUIT_NOWHERE] = TRIP_NOWHERE,
        [PURSUIT_ELSEWHERE] = TRIP_ELSEWHERE,
        [PURSUIT_FAILED] = TRIP_FAILED,
    };
    trip_of(p)->done(trip_of(p), ends[how], slice_of(p->failure.cause));
}

void trip_begin(struct trip *trip, struct fleet *fleet, struct couriers *couriers,
                struct quarry quarry)
{
    trip->pursuit = (struct pursuit){
        fleet, request_ctx_loop(trip->exchange), couriers, quarry, open_call, hear, .end = end};
    pursuit_begin(&trip->pursuit);
}
