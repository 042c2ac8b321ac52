#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "shadow/client/client.h"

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
