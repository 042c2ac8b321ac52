#include "shadow/client/client_internal.h"

#include "base/clock.h"
#include "base/wire/errors.h"
#include "base/wire/find_coordinator.h"
#include "base/wire/metadata.h"
#include "shadow/client/sasl_client.h"

enum {
    RETRY_MS = 100,
    LEAST_TRY_MS = 500, /* so that the cause is the broker's error, and not a timeout */
};

static bool send_with_lookup(const struct client *client, struct client_target target,
                             struct kafka_request *request, struct call_ctx *ctx);
static bool find_coordinator(const struct client *client, const char *group,
                             struct address *address, int16_t *error_code, struct call_ctx *ctx);
static bool find_controller(const struct client *client, struct address *address,
                            int16_t *error_code, struct call_ctx *ctx);

struct client *client_new(struct settings_source *settings, struct logins *logins, int stop_fd)
{
    struct client *client = mem_alloc(sizeof *client);
    *client = (struct client){settings, logins, broker_pool_new(settings, logins), stop_fd};
    return client;
}

void client_free(struct client *client)
{
    broker_pool_free(client->pool);
    free(client);
}

struct client *client_with_stop_fd(const struct client *client, int stop_fd)
{
    struct client *copy = mem_alloc(sizeof *copy);
    *copy = *client;
    copy->stop_fd = stop_fd;
    return copy;
}

bool client_is_cancelled(const struct client *client)
{
    struct call_ctx ctx = call_ctx_within(0, client->stop_fd);
    return !call_ctx_check_stop(&ctx);
}

struct broker_conn *client_connect(const struct client *client, const struct address *address,
                                   struct call_ctx *ctx)
{
    const struct settings *settings = settings_acquire(client->settings);
    struct broker_conn *conn = sasl_client_open(settings, client->logins, address, ctx);
    settings_release(settings);
    return conn;
}

bool client_request(const struct client *client, struct client_target target,
                    struct kafka_request *request, struct call_ctx *ctx, struct failure *failure)
{
    struct call_ctx standard = call_ctx_within(CLIENT_TIMEOUT_MS, client->stop_fd);
    ctx = ctx != NULL ? ctx : &standard;
    if (call_ctx_check_stop(ctx) &&
        (target.kind == CLIENT_TO_BROKER
             ? broker_pool_request(client->pool, target.address, request, ctx)
             : send_with_lookup(client, target, request, ctx))) {
        return true;
    }
    if (failure != NULL) {
        struct failure cause = ctx->failure; /* which `failure` may be */
        failure_set(failure, "%s failed: %s", api_find((int)request->key)->name, cause.cause);
    }
    return false;
}

bool client_pause_before_retry(const struct call_ctx *ctx)
{
    return clock_monotonic_ms() + RETRY_MS + LEAST_TRY_MS <= ctx->deadline_ms &&
           call_ctx_pause(ctx, RETRY_MS);
}

static bool send_with_lookup(const struct client *client, struct client_target target,
                             struct kafka_request *request, struct call_ctx *ctx)
{
    bool to_controller = target.kind == CLIENT_TO_CONTROLLER;
    for (;;) {
        struct address looked_up = {0};
        struct address *address = target.remembered != NULL ? target.remembered : &looked_up;
        int16_t *error_code = &request->error_code;
        *error_code = ERROR_NONE;
        bool is_looked_up =
            address->port != 0 ||
            (to_controller ? find_controller(client, address, error_code, ctx)
                           : find_coordinator(client, target.group, address, error_code, ctx));
        bool ok = is_looked_up;
        if (ok && *error_code == ERROR_NONE) {
            ok = broker_pool_request(client->pool, address, request, ctx);
        }
        bool has_moved = to_controller ? *error_code == ERROR_NOT_CONTROLLER
                                       : error_is_between_coordinators(*error_code);
        if (ok && !has_moved) {
            return true;
        }
        *address = (struct address){0};
        broker_pool_rotate(client->pool);

        /* KRaft names a random broker as the controller, so the next one may be reachable. */
        bool may_retry = ok || (to_controller && is_looked_up && *error_code == ERROR_NONE &&
                                ctx->error_kind != ERROR_KIND_LOCKED_OUT);
        if (!may_retry || !client_pause_before_retry(ctx)) {
            return ok;
        }
    }
}

static bool decode_coordinator(struct kafka_request *request, struct call_ctx *ctx)
{
    struct find_coordinator_response found;
    if (!find_coordinator_response_decode(&request->response, &found)) {
        return false;
    }
    request->error_code = found.error_code;
    return found.error_code != ERROR_NONE ||
           address_init(request->context, found.host, found.port) ||
           call_ctx_fail(ctx, ERROR_KIND_OTHER, "the group's coordinator has no usable address");
}

static bool find_coordinator(const struct client *client, const char *group,
                             struct address *address, int16_t *error_code, struct call_ctx *ctx)
{
    struct buffer body = {0};
    find_coordinator_request_encode(slice_of(group), &body);
    struct kafka_request request = {
        .key = API_FIND_COORDINATOR,
        .min_version = FIND_COORDINATOR_SENT_VERSION,
        .max_version = FIND_COORDINATOR_SENT_VERSION,
        .body = buffer_slice(&body),
        .decode = decode_coordinator,
        .context = address,
    };
    bool ok = broker_pool_request(client->pool, NULL, &request, ctx);
    *error_code = request.error_code;
    buffer_fini(&body);
    return ok;
}

static bool find_controller(const struct client *client, struct address *address,
                            int16_t *error_code, struct call_ctx *ctx)
{
    struct arena arena = {0};
    struct metadata_response response;
    bool ok = client_request_metadata(client, TO_ANY_BROKER, &(struct metadata_request){0}, &arena,
                                      &response, ctx);
    *error_code = ERROR_NOT_CONTROLLER;
    for (size_t i = 0; ok && i < response.broker_count; i++) {
        const struct broker_entry *broker = &response.brokers[i];
        if (broker->node_id == response.controller_id &&
            address_init(address, broker->host, broker->port)) {
            *error_code = ERROR_NONE;
        }
    }
    arena_fini(&arena);
    return ok;
}
