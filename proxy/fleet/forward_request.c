#include "proxy/fleet/forward_request.h"

static void send_request(struct router *router);
static bool on_peer_message(struct router *router, const struct peer_message *m);
static void end(struct router *router, enum router_end how);
static struct forward_request *forward_request_of(struct router *router);
static void on_pipelined(void *context);

void forward_request_begin(struct forward_request *request, struct fleet *fleet,
                           struct peer_clients *clients, struct route_key key)
{
    request->router = (struct router){.fleet = fleet,
                                      .loop = request_ctx_loop(request->ctx),
                                      .clients = clients,
                                      .key = key,
                                      .open = send_request,
                                      .on_message = on_peer_message,
                                      .end = end};
    router_begin(&request->router);
}

static void send_request(struct router *router)
{
    struct forward_request *request = forward_request_of(router);
    struct request_ctx *e = request->ctx;
    router_send(router, &(struct peer_message){
                            PEER_MESSAGE_REQUEST, .header = request_ctx_request(e)->header,
                            .origin = request_ctx_client_info(e), .body = request->body});
    request_ctx_on_pipelined(e, on_pipelined, router);
}

static bool on_peer_message(struct router *router, const struct peer_message *m)
{
    struct forward_request *request = forward_request_of(router);
    switch (m->kind) {
    case PEER_MESSAGE_PROBE:
        /* That could commit offsets, so it must be what the client has asked for itself. */
        if (m->header.api_key == API_TXN_OFFSET_COMMIT &&
            request_ctx_request(request->ctx)->header.api_key != API_TXN_OFFSET_COMMIT) {
            return false;
        }
        router->is_busy = true;
        request_ctx_probe(request->ctx, m->header.api_key, m->header.version, m->body,
                          forward_request_reply, request);
        return true;
    case PEER_MESSAGE_FORWARD:
        router->is_busy = true;
        if (request->forward != NULL) {
            request->forward(request, m->body);
        } else {
            request_ctx_forward(request->ctx, m->body, forward_request_reply, request);
        }
        return true;
    case PEER_MESSAGE_RESPONSE:
    case PEER_MESSAGE_PASS:
    case PEER_MESSAGE_ABORT:
        router_finish(router);
        request->done(request,
                      m->kind == PEER_MESSAGE_RESPONSE ? FORWARD_REQUEST_RESPONDED
                      : m->kind == PEER_MESSAGE_PASS   ? FORWARD_REQUEST_PASSED
                                                       : FORWARD_REQUEST_ABORTED,
                      m->body);
        return true;
    default:
        return false;
    }
}

void forward_request_reply(void *context, const struct slice *body)
{
    struct router *router = &((struct forward_request *)context)->router;
    struct peer_message reply = {.kind = PEER_MESSAGE_REPLY};
    if (body != NULL) {
        reply.body = body->size > 0 ? *body : slice_of("");
    }
    router->is_busy = false;
    router_send(router, &reply);
}

static void end(struct router *router, enum router_end how)
{
    struct forward_request *request = forward_request_of(router);
    request->done(request, (enum forward_request_end)how, slice_of(router->failure.cause));
}

static struct forward_request *forward_request_of(struct router *router)
{
    return CONTAINER_OF(router, struct forward_request, router);
}

static void on_pipelined(void *context)
{
    router_send(context, &(struct peer_message){.kind = PEER_MESSAGE_PIPELINED});
}
