#include "base/wire/admin.h"
#include "shadow/client/client.h"

enum {
    OLDEST_VERSION = 2, /* the oldest that Kafka 4 has */
    NEWEST_VERSION = 4, /* the first that takes -1 for the cluster's default replication factor */
};

bool client_create_topic(const struct client *client, struct admin_part *topic,
                         struct admin_result *result, struct call_ctx *ctx)
{
    /* The controller gives up before we do, so that its own error comes back. */
    int64_t left_ms = (int64_t)(ctx->deadline_ms - call_ctx_now_ms(ctx));
    struct admin_part request = {.items = {topic, 1}, .timeout_ms = left_ms * 2 / 3};
    return client_admin_request(client, TO_CONTROLLER, API_CREATE_TOPICS, OLDEST_VERSION,
                                NEWEST_VERSION, &request, result, ctx);
}
