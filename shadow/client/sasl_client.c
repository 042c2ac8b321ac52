#include "shadow/client/sasl_client.h"

#include "base/random.h"
#include "base/wire/errors.h"
#include "base/wire/sasl.h"
#include "shadow/client/scram.h"
#include "shadow/client/security_config.h"

enum {
    HANDSHAKE_VERSION = 1, /* the first after which tokens travel in SaslAuthenticate */
    NONCE_SIZE = 33,
    MECHANISMS_SHOWN_MAX = 8,
};

struct sasl_client {
    struct broker_conn *conn;
    struct security_config config;
    struct arena arena;
    struct call_ctx *ctx;
};

struct sasl_step {
    struct slice token;
    struct sasl_response response;
};

static bool decode_handshake(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    return sasl_handshake_response_decode(&request->response, request->context);
}

/* True if the broker responded, also with an error. `offered` gets its mechanisms, as a list. */
static bool handshake(struct sasl_client *sasl, const char *mechanism, int16_t *error_code,
                      struct buffer *offered)
{
    struct buffer body = {0};
    struct sasl_response response;
    sasl_handshake_request_encode(slice_of(mechanism), &body);
    struct kafka_request request = {
        .key = API_SASL_HANDSHAKE,
        .min_version = HANDSHAKE_VERSION,
        .max_version = HANDSHAKE_VERSION,
        .arena = &sasl->arena,
        .body = buffer_slice(&body),
        .decode = decode_handshake,
        .context = &response,
    };
    bool ok = broker_conn_request(sasl->conn, &request, sasl->ctx);
    buffer_fini(&body);
    if (!ok) {
        return false;
    }
    *error_code = response.error_code;
    size_t count = reader_array(&request.response);
    for (size_t i = 0; i < count && i < MECHANISMS_SHOWN_MAX; i++) {
        struct slice name = reader_string(&request.response);
        buffer_format(offered, "%s%.*s", i > 0 ? ", " : "", SLICE_ARGS(name));
    }
    return true;
}

static bool choose_mechanism(struct sasl_client *sasl)
{
    int16_t error_code = ERROR_NONE;
    struct buffer offered = {0};
    bool ok = handshake(sasl, sasl->config.mechanism, &error_code, &offered);
    if (ok && error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        ok = call_ctx_fail(sasl->ctx, ERROR_KIND_LOCKED_OUT,
                           "sasl.mechanism under upstream.credentials is %s, but the broker has %s",
                           sasl->config.mechanism, buffer_string(&offered));
    } else if (ok && error_code != ERROR_NONE) {
        ok = call_ctx_fail(sasl->ctx, ERROR_KIND_LOCKED_OUT,
                           "the broker takes no SASL on this port (%s); "
                           "remove the sasl.* properties from upstream.credentials",
                           error_name(error_code));
    }
    buffer_fini(&offered);
    return ok;
}

static bool refused(struct sasl_client *sasl, struct slice reason)
{
    return call_ctx_fail(sasl->ctx, ERROR_KIND_LOCKED_OUT,
                         "the login of %s failed; check sasl.username and sasl.password under "
                         "upstream.credentials: %.*s",
                         sasl->config.username, SLICE_ARGS(reason));
}

static void encode_step(const struct kafka_request *request, struct buffer *body)
{
    const struct sasl_step *step = request->context;
    sasl_authenticate_request_encode(step->token, request->version, body);
}

static bool decode_step(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct sasl_step *step = request->context;
    return sasl_authenticate_response_decode(&request->response, &step->response);
}

/* Sends `token` in a SaslAuthenticate request, and empties it. */
static bool authenticate(struct sasl_client *sasl, struct buffer *token, struct slice *reply)
{
    struct sasl_step step = {.token = buffer_slice(token)};
    struct kafka_request request = {
        .key = API_SASL_AUTHENTICATE,
        .max_version = KAFKA_NEWEST_VERSION,
        .arena = &sasl->arena,
        .encode = encode_step,
        .decode = decode_step,
        .context = &step,
    };
    bool ok = broker_conn_request(sasl->conn, &request, sasl->ctx);
    buffer_fini(token);
    if (!ok) {
        return false;
    }
    *reply = step.response.token;
    struct slice message = step.response.error_message;
    return step.response.error_code == ERROR_NONE ||
           refused(sasl,
                   message.size > 0 ? message : slice_of(error_name(step.response.error_code)));
}

static bool log_in_plain(struct sasl_client *sasl)
{
    struct buffer token = {0};
    struct slice reply = SLICE_NULL;
    buffer_format(&token, "%c%s%c%s", '\0', sasl->config.username, '\0', sasl->config.password);
    bool ok = authenticate(sasl, &token, &reply);
    buffer_fini(&token);
    return ok;
}

static bool log_in_scram(struct sasl_client *sasl)
{
    char nonce[NONCE_SIZE];
    random_hex(nonce, sizeof nonce);
    struct buffer token = {0};
    struct slice reply = SLICE_NULL;
    struct failure failure;
    struct scram scram;
    scram_init(&scram, sasl->config.mechanism, sasl->config.username, nonce, &token);
    bool ok = authenticate(sasl, &token, &reply) &&
              (scram_prove(&scram, reply, sasl->config.password, &token, &failure) ||
               refused(sasl, slice_of(failure.cause))) &&
              authenticate(sasl, &token, &reply) &&
              (scram_verify(&scram, reply, &failure) || refused(sasl, slice_of(failure.cause)));
    scram_fini(&scram);
    buffer_fini(&token);
    return ok;
}

struct broker_conn *sasl_client_open(const struct settings *settings, const struct address *address,
                                     struct call_ctx *ctx)
{
    struct sasl_client sasl = {.config = security_config_of(settings), .ctx = ctx};
    sasl.conn = broker_conn_open(settings, address, ctx);
    if (sasl.conn == NULL || sasl.config.mechanism == NULL) {
        return sasl.conn;
    }
    bool ok = choose_mechanism(&sasl) &&
              (scram_knows(sasl.config.mechanism) ? log_in_scram(&sasl) : log_in_plain(&sasl));
    arena_fini(&sasl.arena);
    if (!ok) {
        broker_conn_close(sasl.conn);
        return NULL;
    }
    return sasl.conn;
}

void sasl_client_explain_close(const struct settings *settings, const struct address *address,
                               struct call_ctx *ctx)
{
    if (ctx->error_kind != ERROR_KIND_CLOSED || security_config_of(settings).mechanism != NULL) {
        return;
    }
    struct call_ctx second = *ctx;
    struct sasl_client sasl = {.conn = broker_conn_open(settings, address, &second),
                               .ctx = &second};
    int16_t error_code = ERROR_NONE;
    struct buffer offered = {0};
    if (sasl.conn != NULL && handshake(&sasl, "NONE", &error_code, &offered) &&
        error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        call_ctx_fail(ctx, ERROR_KIND_LOCKED_OUT,
                      "the broker wants SASL (%s); set sasl.mechanism, sasl.username and "
                      "sasl.password under upstream.credentials",
                      buffer_string(&offered));
    }
    buffer_fini(&offered);
    arena_fini(&sasl.arena);
    broker_conn_close(sasl.conn);
}
