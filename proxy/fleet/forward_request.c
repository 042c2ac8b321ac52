#include "proxy/fleet/forward_request.h"

static struct forward_request *forward_request_of(struct router *p)
{
    return CONTAINER_OF(p, struct forward_request, pursuit);
}

static void on_crowded(void *context)
{
    router_send(context, &(struct peer_message){.kind = PEER_MESSAGE_CROWDED});
}

static void open_call(struct router *p)
{
    struct forward_request *trip = forward_request_of(p);
    struct request_ctx *e = trip->exchange;
    router_send(p,
                &(struct peer_message){PEER_MESSAGE_CALL, .header = request_ctx_request(e)->header,
                                       .origin = request_ctx_origin(e), .body = trip->body});
    request_ctx_on_crowded(e, on_crowded, p);
}

void forward_request_reply(void *context, const struct slice *body)
{
    struct router *p = &((struct forward_request *)context)->pursuit;
    struct peer_message reply = {.kind = PEER_MESSAGE_REPLY};
    if (body != NULL) {
        reply.body = body->size > 0 ? *body : slice_of("");
    }
    p->is_busy = false;
    router_send(p, &reply);
}

static bool hear(struct router *p, const struct peer_message *m)
{
    struct forward_request *trip = forward_request_of(p);
    switch (m->kind) {
    case PEER_MESSAGE_PROBE:
        p->is_busy = true;
        request_ctx_probe(trip->exchange, m->header.api_key, m->header.version, m->body,
                          forward_request_reply, trip);
        return true;
    case PEER_MESSAGE_FORWARD:
        p->is_busy = true;
        if (trip->forward != NULL) {
            trip->forward(trip, m->body);
        } else {
            request_ctx_forward(trip->exchange, m->body, forward_request_reply, trip);
        }
        return true;
    case PEER_MESSAGE_ANSWER:
    case PEER_MESSAGE_PASS:
    case PEER_MESSAGE_ABORT:
        router_finish(p);
        trip->done(trip,
                   m->kind == PEER_MESSAGE_ANSWER ? FORWARD_REQUEST_ANSWERED
                   : m->kind == PEER_MESSAGE_PASS ? FORWARD_REQUEST_PASSED
                                                  : FORWARD_REQUEST_ABORTED,
                   m->body);
        return true;
    default:
        return false;
    }
}

static void end(struct router *p, enum router_end how)
{
    static const enum forward_request_end ends[] = {
        [ROUTER_HERE] = FORWARD_REQUEST_HERE,
        [ROUTER_NOWHERE] = FORWARD_REQUEST_NOWHERE,
        [ROUTER_ELSEWHERE] = FORWARD_REQUEST_ELSEWHERE,
        [ROUTER_FAILED] = FORWARD_REQUEST_FAILED,
    };
    forward_request_of(p)->done(forward_request_of(p), ends[how], slice_of(p->failure.cause));
}

void forward_request_begin(struct forward_request *trip, struct fleet *fleet,
                           struct peer_clients *couriers, struct route_key quarry)
{
    trip->pursuit = (struct router){
        fleet, request_ctx_loop(trip->exchange), couriers, quarry, open_call, hear, .end = end};
    router_begin(&trip->pursuit);
}
