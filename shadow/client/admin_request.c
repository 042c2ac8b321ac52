#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "shadow/client/client.h"

struct admin_request_call {
    const struct admin_part *body;
    struct admin_result *result;
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct admin_request_call *call = request->context;
    admin_request_encode(call->body, request->key, request->version, body);
}

/* The response itself, its one topic, or the first partition of that which has an error. */
static const struct admin_part *first_error(const struct admin_part *response)
{
    if (response->error_code != ERROR_NONE) {
        return response;
    }
    const struct admin_part *topic = &response->items.parts[0];
    for (size_t i = 0; topic->error_code == ERROR_NONE && i < topic->items.count; i++) {
        if (topic->items.parts[i].error_code != ERROR_NONE) {
            return &topic->items.parts[i];
        }
    }
    return topic;
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    const struct admin_request_call *call = request->context;
    struct admin_part response;
    if (!admin_response_decode(&request->response, request->key, request->version, request->arena,
                               &response)) {
        return false;
    }
    if (response.error_code == ERROR_NONE && response.items.count != 1) {
        return call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker's answer is not complete");
    }
    const struct admin_part *part = first_error(&response);
    request->error_code = (int16_t)part->error_code;
    failure_set(&call->result->message, "%.*s", SLICE_ARGS(part->error_message));
    return true;
}

bool client_admin_request(const struct client *client, struct client_target target,
                          enum api_key key, int16_t min_version, int16_t max_version,
                          const struct admin_part *body, struct admin_result *result,
                          struct call_ctx *ctx)
{
    struct arena arena = {0};
    struct kafka_request request = {
        .key = key,
        .min_version = min_version,
        .max_version = max_version,
        .arena = &arena,
        .encode = encode,
        .decode = decode,
        .context = &(struct admin_request_call){body, result},
    };
    *result = (struct admin_result){0};
    bool ok = client_request(client, target, &request, ctx, &ctx->failure);
    result->error_code = request.error_code;
    arena_fini(&arena);
    return ok;
}
