#include "base/wire/api_versions.h"
#include "shadow/client/client.h"

/* An older version has an empty request, and no features in its response. */
static void encode(const struct kafka_request *request, struct buffer *body)
{
    if (request->version == API_VERSIONS_FEATURES_VERSION) {
        api_versions_request_encode(body);
    }
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    return request->version < API_VERSIONS_FEATURES_VERSION ||
           api_versions_features_epoch_decode(&request->response, request->context);
}

bool client_metadata_offset(const struct client *client, int64_t *offset, struct failure *failure)
{
    struct arena arena = {0};
    struct kafka_request request = {
        .key = API_API_VERSIONS,
        .max_version = API_VERSIONS_FEATURES_VERSION,
        .arena = &arena,
        .encode = encode,
        .decode = decode,
        .context = offset,
    };
    *offset = -1;
    bool ok = client_request(client, TO_ANY_BROKER, &request, NULL, failure);
    arena_fini(&arena);
    return ok;
}
