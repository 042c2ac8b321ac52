#include "proxy/guard/partial_write.h"

#include "base/wire/produce.h"

struct partial {
    struct request_ctx *ctx;
    struct request_items *list;
    int16_t version;
};

static void respond(const struct partial *p)
{
    struct buffer body = {0};
    request_items_encode_response(p->list, p->version, &body);
    request_ctx_respond(p->ctx, request_ctx_keep(p->ctx, &body));
}

static void on_written(void *partial, const struct slice *body)
{
    const struct partial *p = partial;
    if (request_items_read_response(p->list, API_PRODUCE, p->version, body)) {
        respond(p);
    } else {
        request_ctx_abort(p->ctx, "the broker's answer to a write was lost or malformed");
    }
}

void partial_write(struct request_ctx *ctx, struct request_items *list, bool forces_acks)
{
    struct partial *p = arena_array(request_ctx_arena(ctx), 1, sizeof *p);
    *p = (struct partial){ctx, list, request_ctx_request(ctx)->header.version};
    if (request_items_select_passing(list) == 0) {
        respond(p);
        return;
    }
    /* The rows of the rest are needed, and acks=0 would bring none. */
    list->request.acks = list->request.acks == ACKS_NONE ? ACKS_LEADER : list->request.acks;
    struct buffer body = {0};
    request_items_encode(list, p->version, false, &body);
    if (forces_acks) {
        struct reader r = api_reader(API_PRODUCE, p->version, buffer_slice(&body));
        struct produce_head head;
        CHECK(produce_head_decode(&r, p->version, &head));
        produce_force_acks(body.data, &head);
    }
    request_ctx_forward(ctx, request_ctx_keep(ctx, &body), on_written, p);
}
