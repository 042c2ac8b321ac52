#include "proxy/guard/partial_write.h"

#include "base/wire/errors.h"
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

/* Its client is told nothing, so the rest goes on as if it were the whole request. */
static void write_without_acks(const struct partial *p, bool forces_acks)
{
    for (size_t i = 0; i < p->list->count; i++) {
        const struct item *item = &p->list->items[i];
        const struct produce_partition partition = {{item->entry->name, item->entry->id},
                                                    (int32_t)item->part->index,
                                                    .record_count =
                                                        records_count(item->part->records)};
        if (item->first->error_code != ERROR_NONE) {
            request_ctx_report_refused_write(p->ctx, &partition, item->first->error_code,
                                             item->first->error_message);
        }
    }
    if (request_items_select_passing(p->list) == 0) {
        request_ctx_respond(p->ctx, SLICE_NULL);
        return;
    }
    struct buffer body = {0};
    request_items_encode(p->list, p->version, false, &body);
    request_ctx_replace(p->ctx, request_ctx_keep(p->ctx, &body));
    (forces_acks ? request_ctx_pass_forced : request_ctx_pass)(p->ctx);
}

void partial_write(struct request_ctx *ctx, struct request_items *list, bool forces_acks)
{
    struct partial *p = arena_array(request_ctx_arena(ctx), 1, sizeof *p);
    *p = (struct partial){ctx, list, request_ctx_request(ctx)->header.version};
    if (list->request.acks == ACKS_NONE) {
        write_without_acks(p, forces_acks);
        return;
    }
    if (request_items_select_passing(list) == 0) {
        respond(p);
        return;
    }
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
