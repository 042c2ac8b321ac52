#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "shadow/client/client.h"

enum {
    LISTING_TIMEOUT_MS = 5000,
};

struct admin_request_call {
    const struct admin_part *body;
    struct admin_result *result; /* NULL unless the request is about one topic */
    struct admin_part response;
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
    struct admin_request_call *call = request->context;
    struct admin_part *response = &call->response;
    bool ok = admin_response_decode(&request->response, request->key, request->version,
                                    request->arena, response);
    if (!ok || call->result == NULL) {
        return ok;
    }
    if (response->error_code == ERROR_NONE && response->items.count != 1) {
        return call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker's response is not complete");
    }
    const struct admin_part *part = first_error(response);
    request->error_code = (int16_t)part->error_code;
    failure_set(&call->result->message, "%.*s", SLICE_ARGS(part->error_message));
    return true;
}

static struct kafka_request request_of(struct admin_request_call *call, enum api_key key,
                                       int16_t min_version, int16_t max_version,
                                       struct arena *arena)
{
    return (struct kafka_request){
        key, min_version, max_version, arena, .encode = encode, .decode = decode, .context = call};
}

bool client_admin_request(const struct client *client, struct client_target target,
                          enum api_key key, int16_t min_version, int16_t max_version,
                          const struct admin_part *body, struct admin_result *result,
                          struct call_ctx *ctx)
{
    struct arena arena = {0};
    struct admin_request_call call = {body, .result = result};
    struct kafka_request request = request_of(&call, key, min_version, max_version, &arena);
    *result = (struct admin_result){0};
    bool ok = client_request(client, target, &request, ctx, &ctx->failure);
    result->error_code = request.error_code;
    arena_fini(&arena);
    return ok;
}

bool client_list_reassignments(const struct client *client, struct arena *arena,
                               struct reassignment **reassignments, size_t *count,
                               struct failure *failure)
{
    struct admin_request_call call = {.body =
                                          &(struct admin_part){.timeout_ms = LISTING_TIMEOUT_MS}};
    struct kafka_request request =
        request_of(&call, API_LIST_PARTITION_REASSIGNMENTS, 0, KAFKA_NEWEST_VERSION, arena);
    if (!client_request(client, TO_ANY_BROKER, &request, NULL, failure)) {
        return false;
    }
    if (call.response.error_code != ERROR_NONE) {
        return failure_set(failure, "ListPartitionReassignments failed: %s",
                           error_name((int16_t)call.response.error_code));
    }
    const struct admin_list *topics = &call.response.items;
    size_t room = 0;
    for (size_t i = 0; i < topics->count; i++) {
        room += topics->parts[i].items.count;
    }
    *reassignments = arena_array(arena, room, sizeof **reassignments);
    *count = 0;
    for (size_t i = 0; i < topics->count; i++) {
        for (size_t j = 0; j < topics->parts[i].items.count; j++) {
            const struct admin_part *p = &topics->parts[i].items.parts[j];
            (*reassignments)[(*count)++] = (struct reassignment){
                topics->parts[i].name, (int32_t)int32_list_count(p->replicas) -
                                           (int32_t)int32_list_count(p->adding_replicas)};
        }
    }
    return true;
}
