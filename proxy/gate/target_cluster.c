#include "proxy/gate/target_cluster.h"

#include "base/wire/errors.h"

void target_cluster_init(struct target_cluster *target, const struct context *env,
                         const struct client *own, struct address *other, int stop_fd)
{
    *target =
        (struct target_cluster){.home = env, .client = own, .stop_fd = stop_fd, .other = other};
    if (other != NULL) {
        target->borrowed = settings_acquire(env->settings);
        struct settings *aimed = settings_new();
        aimed->limits = target->borrowed->limits;
        aimed->upstream = target->borrowed->upstream;
        aimed->upstream.bootstrap = other;
        aimed->upstream.bootstrap_count = 1;
        aimed->upstream.expect_cluster_id = NULL;
        target->other_settings = settings_source_new(aimed);
        target->client = target->other_client =
            client_new(target->other_settings, env->logins, stop_fd);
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

int16_t target_cluster_error(bool has_response, const struct admin_result *result,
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
