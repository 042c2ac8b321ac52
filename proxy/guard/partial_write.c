#include "proxy/guard/partial_write.h"

#include "base/wire/produce.h"

struct partial {
    struct request_ctx *exchange;
    struct request_items *docket;
    int16_t version;
};

static void answer(const struct partial *p)
{
    struct buffer body = {0};
    request_items_encode_response(p->docket, p->version, &body);
    request_ctx_answer(p->exchange, request_ctx_keep(p->exchange, &body));
}

static void on_written(void *partial, const struct slice *body)
{
    const struct partial *p = partial;
    if (request_items_read_response(p->docket, API_PRODUCE, p->version, body)) {
        answer(p);
    } else {
        request_ctx_abort(p->exchange, "the broker's answer to a write was lost or malformed");
    }
}

void partial_write(struct request_ctx *e, struct request_items *d, bool forces_acks)
{
    struct partial *p = arena_array(request_ctx_arena(e), 1, sizeof *p);
    *p = (struct partial){e, d, request_ctx_request(e)->header.version};
    if (request_items_select_passing(d) == 0) {
        answer(p);
        return;
    }
    /* The rows of the rest are needed, and acks=0 would bring none. */
    d->request.acks = d->request.acks == ACKS_NONE ? ACKS_LEADER : d->request.type;
    struct buffer body = {0};
    request_items_encode(d, p->version, false, &body);
    if (forces_acks) {
        struct reader r = api_reader(API_PRODUCE, p->version, buffer_slice(&body));
        struct produce_head head;
        CHECK(produce_head_decode(&r, p->version, &head));
        produce_force_acks(body.data, &head);
    }
    request_ctx_forward(e, request_ctx_keep(e, &body), on_written, p);
}
