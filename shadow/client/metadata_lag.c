#include "base/wire/api_versions.h"
#include "base/wire/metadata.h"
#include "shadow/client/client_internal.h"

enum {
    /* An idle cluster writes two records a second, and brokers follow within one of them. */
    METADATA_LAG_MAX = 3,
    CATCH_UP_PAUSES_MAX = 10, /* for all brokers together */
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
                struct call_ctx *ctx, struct failure *failure)
{
    struct kafka_request request = {
        .key = API_API_VERSIONS,
        .max_version = API_VERSIONS_FEATURES_VERSION,
        .encode = encode,
        .decode = decode,
        .context = offset,
    };
    *offset = -1;
    return client_request(client, target, &request, ctx, failure);
}

bool client_metadata_offset(const struct client *client, int64_t *offset, struct failure *failure)
{
    return ask(client, TO_ANY_BROKER, offset, NULL, failure);
}

static bool has_later_epoch(const struct topic_view *other, const struct topic_view *topic)
{
    for (size_t i = 0; i < other->partition_count && i < topic->partition_count; i++) {
        if (other->partitions[i].leader_epoch > topic->partitions[i].leader_epoch) {
            return true;
        }
    }
    return false;
}

static bool check_epochs(const struct client *client, const struct cluster_view *view, size_t node,
                         struct call_ctx *ctx)
{
    struct metadata_request request = {
        .topics = &(struct topic_ref){.name = slice_of(view->topics[0].name)}, .topic_count = 1};
    struct arena arena = {0};
    struct metadata_response response;
    struct cluster_view other;
    bool ok = client_request_metadata(client, TO_BROKER(&view->node_addresses[node]), &request,
                                      &arena, &response, ctx) &&
              cluster_view_init(&other, &request, &response, &arena, &ctx->failure);
    if (ok && has_later_epoch(&other.topics[0], &view->topics[0])) {
        ok =
            failure_set(&ctx->failure, "broker %d knows of a later election", view->node_ids[node]);
    }
    arena_fini(&arena);
    return ok;
}

/* The offset to reach is fixed first. Brokers are asked one after another, so in a log that grows
 * fast their offsets never agree. */
static bool check_offsets(const struct client *client, const struct cluster_view *view,
                          struct call_ctx *ctx)
{
    int64_t highest = -1;
    int64_t offset = -1;
    for (size_t i = 0; i < view->node_count; i++) {
        if (!ask(client, TO_BROKER(&view->node_addresses[i]), &offset, ctx, &ctx->failure)) {
            return false;
        }
        highest = offset > highest ? offset : highest;
    }
    for (size_t i = 0, pauses = 0; i < view->node_count;) {
        if (!ask(client, TO_BROKER(&view->node_addresses[i]), &offset, ctx, &ctx->failure)) {
            return false;
        }
        if (offset < 0 || highest - offset <= METADATA_LAG_MAX) {
            i++;
        } else if (pauses++ == CATCH_UP_PAUSES_MAX || !client_pause_before_retry(ctx)) {
            return failure_set(&ctx->failure, "a broker lags behind the cluster's metadata log");
        }
    }
    return true;
}

bool client_confirm_view(const struct client *client, const struct cluster_view *view,
                         struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(CLIENT_TIMEOUT_MS, client->stop_fd);
    struct arena arena = {0};
    struct cluster_view brokers = {0};
    bool ok = view != NULL || client_describe_topics(client, (const char *[]){""}, 0, &arena,
                                                     &brokers, &ctx.failure);
    for (size_t i = 0; ok && view != NULL && i < view->node_count; i++) {
        ok = check_epochs(client, view, i, &ctx);
    }
    ok = ok && check_offsets(client, view != NULL ? view : &brokers, &ctx);
    arena_fini(&arena);
    if (!ok) {
        broker_pool_rotate(client->pool);
        *failure = ctx.failure;
    }
    return ok;
}
