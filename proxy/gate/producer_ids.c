#include "proxy/gate/producer_ids.h"

#include "base/wire/transactions.h"

enum {
    MARK_SHIFT = 48,
    MARK_MAX = INT16_MAX,
};

static void mark_id(void *context, const struct slice *body)
{
    struct request_ctx *ctx = context;
    int64_t mark = (request_ctx_settings(ctx)->failover.count - 1) % MARK_MAX + 1;
    struct reader r = api_reader(API_INIT_PRODUCER_ID, request_ctx_request(ctx)->header.version,
                                 body != NULL ? *body : SLICE_NULL);
    struct buffer marked = {0};
    if (init_producer_id_response_mark(&r, mark << MARK_SHIFT, &marked)) {
        request_ctx_respond(ctx, buffer_slice(&marked));
    } else {
        request_ctx_abort(ctx, "the broker did not respond to an InitProducerId request");
    }
    buffer_fini(&marked);
}

static void on_request(void *context, struct request_ctx *ctx)
{
    (void)context;
    const struct request *request = request_ctx_request(ctx);
    struct reader r = request_ctx_reader(ctx);
    struct transaction_request m;
    if (request_ctx_settings(ctx)->failover.count > 0 &&
        transaction_request_decode(&r, API_INIT_PRODUCER_ID, request->header.version,
                                   request_ctx_arena(ctx), &m) &&
        m.transactional_id.data == NULL) {
        request_ctx_forward(ctx, request->body, mark_id, ctx);
    } else {
        request_ctx_pass(ctx);
    }
}

struct request_filter producer_ids_filter(void)
{
    return (struct request_filter){.handles = API_PRODUCER_IDS, .on_request = on_request};
}
