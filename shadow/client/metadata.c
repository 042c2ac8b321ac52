#include "base/wire/metadata.h"

#include "base/wire/errors.h"
#include "shadow/client/client.h"

struct metadata_call {
    const struct metadata_request *request;
    struct metadata_response *response;
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct metadata_call *call = request->context;
    metadata_request_encode(call->request, request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    struct metadata_response *response = ((struct metadata_call *)request->context)->response;
    if (!metadata_response_decode(&request->response, request->version, request->arena, response)) {
        return false;
    }
    if (response->error_code != ERROR_NONE) {
        return call_ctx_fail(ctx, ERROR_KIND_OTHER, "Metadata failed with %s",
                             error_name(response->error_code));
    }
    return response->broker_count > 0 ||
           call_ctx_fail(ctx, ERROR_KIND_OTHER, "the cluster lists no live broker");
}

bool client_request_metadata(const struct client *client, struct client_target target,
                             const struct metadata_request *request, struct arena *arena,
                             struct metadata_response *response, struct call_ctx *ctx)
{
    struct kafka_request metadata = {
        .key = API_METADATA,
        .min_version = METADATA_NO_AUTO_CREATE_VERSION,
        .max_version = KAFKA_NEWEST_VERSION,
        .arena = arena,
        .encode = encode,
        .decode = decode,
        .context = &(struct metadata_call){request, response},
    };
    return client_request(client, target, &metadata, ctx, NULL);
}

bool client_check_cluster(const struct metadata_response *response, const char *expected,
                          struct failure *failure)
{
    return expected == NULL || slice_is(response->cluster_id, expected) ||
           failure_set(failure,
                       "the cluster's id is \"%.*s\", but upstream.expect_cluster_id is \"%s\"",
                       SLICE_ARGS(response->cluster_id), expected);
}
