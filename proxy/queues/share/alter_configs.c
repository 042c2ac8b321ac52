/*
 * IncrementalAlterConfigs, for a share group that holdfast runs. The broker would keep a setting
 * that holdfast cannot honour, and nothing would come of it. So it is refused, with the cause.
 *
 * Such a group's item goes on without its settings. That changes nothing, and the broker still says
 * whether the client may alter the group. Only a client that may is told of the refusal.
 */
#include "base/wire/admin.h"
#include "proxy/queues/share/share_internal.h"
#include "shadow/runner/share_settings.h"

enum {
    CONFIG_OPERATION_DELETE = 1,
    REFUSALS_MAX = 100, /* in one request. Further groups get their queues' warning. */
};

struct config_refusal {
    struct slice group;
    struct slice cause;
};

struct alter_configs_req {
    struct request_ctx *ctx;
    struct config_refusal refusals[REFUSALS_MAX];
    size_t count;
};

static bool is_refused(const struct share *share, const struct request_ctx *ctx,
                       const struct admin_part *item, struct failure *failure)
{
    for (size_t i = 0; item->resource_type == CONFIG_OF_GROUP && i < item->configs.count; i++) {
        const struct admin_part *config = &item->configs.parts[i];
        if (config->config_operation != CONFIG_OPERATION_DELETE &&
            !share_setting_check(config->name, config->value, failure)) {
            return share_served_by(share, ctx, item->name) == SERVED_BY_HOLDFAST;
        }
    }
    return false;
}

static void on_forwarded(void *context, const struct slice *body);

/* A request that is malformed or too large is the guard's to refuse. */
void share_alter_configs(struct share *share, struct request_ctx *ctx)
{
    int16_t version = request_ctx_request(ctx)->header.version;
    struct arena *arena = request_ctx_arena(ctx);
    struct alter_configs_req *req = arena_array(arena, 1, sizeof *req);
    req->ctx = ctx;
    struct arena scratch = {0};
    struct reader r = request_ctx_reader(ctx);
    struct admin_part request;
    bool ok = admin_request_decode(&r, API_INCREMENTAL_ALTER_CONFIGS, version, &scratch, &request);
    for (size_t i = 0; ok && i < request.items.count && req->count < REFUSALS_MAX; i++) {
        struct admin_part *item = &request.items.parts[i];
        struct failure failure;
        if (is_refused(share, ctx, item, &failure)) {
            req->refusals[req->count++] = (struct config_refusal){
                arena_slice(arena, item->name), arena_slice(arena, slice_of(failure.cause))};
            item->configs.count = 0;
        }
    }
    struct buffer body = {0};
    if (req->count > 0) {
        admin_request_encode(&request, API_INCREMENTAL_ALTER_CONFIGS, version, &body);
    }
    arena_fini(&scratch);
    if (req->count > 0) {
        request_ctx_forward(ctx, request_ctx_keep(ctx, &body), on_forwarded, req);
    } else {
        request_ctx_pass(ctx);
    }
}

static void refuse_row(const struct alter_configs_req *req, struct admin_part *row)
{
    for (size_t i = 0; row->error_code == ERROR_NONE && i < req->count; i++) {
        if (row->resource_type == CONFIG_OF_GROUP &&
            slice_equal(row->name, req->refusals[i].group)) {
            row->error_code = ERROR_INVALID_CONFIG;
            row->error_message = req->refusals[i].cause;
        }
    }
}

static void on_forwarded(void *context, const struct slice *body)
{
    const struct alter_configs_req *req = context;
    struct request_ctx *ctx = req->ctx;
    int16_t version = request_ctx_request(ctx)->header.version;
    struct reader r =
        api_reader(API_INCREMENTAL_ALTER_CONFIGS, version, body != NULL ? *body : SLICE_NULL);
    struct admin_part response;
    if (!admin_response_decode(&r, API_INCREMENTAL_ALTER_CONFIGS, version, request_ctx_arena(ctx),
                               &response)) {
        request_ctx_abort(ctx, "the broker's answer to a change of settings was lost or malformed");
        return;
    }
    for (size_t i = 0; i < response.items.count; i++) {
        refuse_row(req, &response.items.parts[i]);
    }
    struct buffer amended = {0};
    admin_response_encode(&response, API_INCREMENTAL_ALTER_CONFIGS, version, &amended);
    request_ctx_respond(ctx, request_ctx_keep(ctx, &amended));
}
