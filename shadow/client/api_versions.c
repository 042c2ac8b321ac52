#include "base/wire/api_versions.h"
#include "shadow/client/client.h"

enum {
    /* An idle cluster writes two records a second, and brokers follow within one of them. */
    METADATA_LAG_MAX = 3
};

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

static bool ask(const struct client *client, struct client_target target, int64_t *offset,
                struct failure *failure)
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
    bool ok = client_request(client, target, &request, NULL, failure);
    arena_fini(&arena);
    return ok;
}

bool client_metadata_offset(const struct client *client, int64_t *offset, struct failure *failure)
{
    return ask(client, TO_ANY_BROKER, offset, failure);
}

bool client_confirm_brokers(const struct client *client, struct failure *failure)
{
    static const char *const no_topics[1] = {NULL};
    struct arena arena = {0};
    struct cluster_view view = {0};
    int64_t lowest = INT64_MAX;
    int64_t highest = -1;
    bool ok = client_describe_topics(client, no_topics, 0, &arena, &view, failure);
    for (size_t i = 0; ok && i < view.node_count; i++) {
        int64_t offset = -1;
        ok = ask(client, TO_BROKER(&view.node_addresses[i]), &offset, failure);
        lowest = offset >= 0 && offset < lowest ? offset : lowest;
        highest = offset > highest ? offset : highest;
    }
    arena_fini(&arena);
    if (ok && highest >= 0 && highest - lowest > METADATA_LAG_MAX) {
        return failure_set(failure, "a broker lags behind the cluster's metadata log");
    }
    return ok;
}
