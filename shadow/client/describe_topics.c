#include "base/wire/metadata.h"
#include "shadow/client/client_internal.h"

bool client_describe_topics(const struct client *client, const char *const *topics,
                            size_t topic_count, struct arena *arena, struct cluster_view *view,
                            struct failure *failure)
{
    struct arena scratch = {0};
    struct metadata_request request = {.all_topics = topics == NULL};
    request.topic_count = topics != NULL ? topic_count : 0;
    request.topics = arena_array(&scratch, request.topic_count, sizeof *request.topics);
    for (size_t i = 0; i < request.topic_count; i++) {
        request.topics[i].name = slice_of(topics[i]);
    }
    const struct settings *settings = settings_acquire(client->settings);
    struct call_ctx ctx = call_ctx_within(CLIENT_TIMEOUT_MS, client->stop_fd);
    struct metadata_response response;
    bool ok = client_request_metadata(client, TO_ANY_BROKER, &request, &scratch, &response, &ctx) &&
              client_check_cluster(&response, settings->upstream.expect_cluster_id, &ctx.failure) &&
              cluster_view_init(view, &request, &response, arena, &ctx.failure);
    settings_release(settings);
    arena_fini(&scratch);
    return ok || failure_set(failure, "cannot describe the cluster: %s", ctx.failure.cause);
}
