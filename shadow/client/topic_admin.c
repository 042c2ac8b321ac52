/* The admin requests that holdfast sends about one topic. */
#include "base/wire/admin.h"
#include "shadow/client/client.h"

enum {
    CREATE_OLDEST_VERSION = 2, /* the oldest that Kafka 4 has */
    CREATE_NEWEST_VERSION =
        4, /* the first that takes -1 for the cluster's default replication factor */
};

bool client_create_topic(const struct client *client, struct admin_part *topic,
                         struct admin_result *result, struct call_ctx *ctx)
{
    /* The controller gives up before we do, so that its own error comes back. */
    int64_t left_ms = (int64_t)(ctx->deadline_ms - call_ctx_now_ms(ctx));
    struct admin_part request = {.items = {topic, 1}, .timeout_ms = left_ms * 2 / 3};
    return client_admin_request(client, TO_CONTROLLER, API_CREATE_TOPICS, CREATE_OLDEST_VERSION,
                                CREATE_NEWEST_VERSION, &request, result, ctx);
}

bool client_set_topic_config(const struct client *client, const char *topic,
                             struct property setting, struct admin_result *result,
                             struct call_ctx *ctx)
{
    /* The operation SET is 0. Kafka has had this API since 2.3. */
    struct admin_part config = {.name = slice_of(setting.name), .value = slice_of(setting.value)};
    struct admin_part resource = {
        .resource_type = CONFIG_OF_TOPIC, .name = slice_of(topic), .configs = {&config, 1}};
    return client_admin_request(client, TO_CONTROLLER, API_INCREMENTAL_ALTER_CONFIGS, 0,
                                KAFKA_NEWEST_VERSION, &(struct admin_part){.items = {&resource, 1}},
                                result, ctx);
}

bool client_delete_offsets(const struct client *client, const char *group, const char *topic,
                           size_t first, size_t count, struct admin_result *result,
                           struct call_ctx *ctx)
{
    struct admin_part *partitions = mem_array(count, sizeof *partitions);
    for (size_t i = 0; i < count; i++) {
        partitions[i].index = (int64_t)(first + i);
    }
    struct admin_part entry = {.name = slice_of(topic), .items = {partitions, count}};
    struct admin_part request = {.name = slice_of(group), .items = {&entry, 1}};
    bool ok = client_admin_request(client, TO_COORDINATOR(group), API_OFFSET_DELETE, 0, 0, &request,
                                   result, ctx);
    free(partitions);
    return ok;
}
