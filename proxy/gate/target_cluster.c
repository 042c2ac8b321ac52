#include "proxy/gate/target_cluster.h"

#include "base/wire/errors.h"

void target_cluster_init(struct target_cluster *target, const struct context *env,
                         const struct client *own, struct address *other, int stop_fd)
{
    *target = (struct target_cluster){.home = env, .client = own, .stop_fd = stop_fd};
    if (other != NULL) {
        target->borrowed = settings_acquire(env->settings);
        struct settings *aimed = settings_new();
        aimed->limits = target->borrowed->limits;
        aimed->upstream = target->borrowed->upstream;
        aimed->upstream.bootstrap = other;
        aimed->upstream.bootstrap_count = 1;
        aimed->upstream.expect_cluster_id = NULL;
        target->other_settings = settings_source_new(aimed);
        target->client = target->other_client = client_new(target->other_settings, stop_fd);
    }
}

void target_cluster_fini(struct target_cluster *target)
{
    if (target->other_client != NULL) {
        client_free(target->other_client);
        settings_source_free(target->other_settings);
        settings_release(target->borrowed);
    }
}

static int16_t error_of(bool has_response, const struct admin_result *result,
                        const struct call_ctx *ctx, struct failure *failure)
{
    if (!has_response) {
        *failure = ctx->failure;
        if (result->error_code != ERROR_UNSUPPORTED_VERSION) {
            return ERROR_REQUEST_TIMED_OUT;
        }
    } else {
        failure_set(failure, "%s: %s", error_name(result->error_code), result->message.cause);
    }
    return result->error_code;
}

int16_t target_cluster_create_topic(const struct target_cluster *target, struct admin_part *topic,
                                    struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(TARGET_CLUSTER_TIMEOUT_MS, target->stop_fd);
    struct admin_result result;
    bool has_response = client_create_topic(target->client, topic, &result, &ctx);
    int16_t error_code = error_of(has_response, &result, &ctx, failure);
    if (error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
        failure_wrap(failure, "holdfast's own user needs Create on it (see holdfast doctor)");
    }
    return error_code;
}

int16_t target_cluster_move_share_group(const struct target_cluster *target, const char *group,
                                        const struct topic_facts *topic, const int64_t *targets,
                                        struct failure *failure)
{
    struct admin_part entry = {.name = slice_of(topic->name)};
    entry.items.parts = mem_array((size_t)topic->partition_count, sizeof entry);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        if (targets[i] >= 0) {
            entry.items.parts[entry.items.count++] =
                (struct admin_part){.index = i, .start_offset = targets[i]};
        }
    }
    struct admin_part request = {.name = slice_of(group), .items = {&entry, 1}};
    struct call_ctx ctx = call_ctx_within(TARGET_CLUSTER_TIMEOUT_MS, target->stop_fd);
    struct admin_result result;
    bool has_response =
        client_admin_request(target->client, TO_COORDINATOR(group), API_ALTER_SHARE_GROUP_OFFSETS,
                             0, 0, &request, &result, &ctx);
    free(entry.items.parts);
    return error_of(has_response, &result, &ctx, failure);
}
