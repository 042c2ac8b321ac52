#include "shadow/client/sasl_client.h"

#include "base/format.h"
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

    /* Of the latest exchange. */
    struct slice sent;
    struct sasl_response response;
    const char *offered; /* the broker's mechanisms, as a list */
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct sasl_client *sasl = request->context;
    if (request->key == API_SASL_HANDSHAKE) {
        sasl_handshake_request_encode(sasl->sent, body);
    } else {
        sasl_authenticate_request_encode(sasl->sent, request->version, body);
    }
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct sasl_client *sasl = request->context;
    if (request->key == API_SASL_AUTHENTICATE) {
        return sasl_authenticate_response_decode(&request->response, &sasl->response);
    }
    bool ok = sasl_handshake_response_decode(&request->response, &sasl->response);
    struct reader rest = request->response;
    for (size_t i = 0, count = reader_array(&rest); i < count && i < MECHANISMS_SHOWN_MAX; i++) {
        struct slice name = reader_string(&rest);
        sasl->offered = arena_format(&sasl->arena, "%s%s%.*s", sasl->offered, i > 0 ? ", " : "",
                                     SLICE_ARGS(name));
    }
    return ok;
}

/* Sends a mechanism's name or a token. True if the broker responded, also with an error. */
static bool exchange(struct sasl_client *sasl, enum api_key key, struct slice sent)
{
    struct kafka_request request = {
        .key = key,
        .min_version = key == API_SASL_HANDSHAKE ? HANDSHAKE_VERSION : 0,
        .max_version = key == API_SASL_HANDSHAKE ? HANDSHAKE_VERSION : KAFKA_NEWEST_VERSION,
        .arena = &sasl->arena,
        .encode = encode,
        .decode = decode,
        .context = sasl,
    };
    sasl->sent = sent;
    sasl->offered = "";
    return broker_conn_request(sasl->conn, &request, sasl->ctx);
}

static bool choose_mechanism(struct sasl_client *sasl)
{
    if (!exchange(sasl, API_SASL_HANDSHAKE, slice_of(sasl->config.mechanism))) {
        return false;
    }
    if (sasl->response.error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        return call_ctx_fail(
            sasl->ctx, ERROR_KIND_LOCKED_OUT,
            "sasl.mechanism under upstream.credentials is %s, but the broker has %s",
            sasl->config.mechanism, sasl->offered);
    }
    return sasl->response.error_code == ERROR_NONE ||
           call_ctx_fail(sasl->ctx, ERROR_KIND_LOCKED_OUT,
                         "the broker takes no SASL on this port (%s); "
                         "remove the sasl.* properties from upstream.credentials",
                         error_name(sasl->response.error_code));
}

static bool refused(struct sasl_client *sasl, struct slice reason)
{
    return call_ctx_fail(sasl->ctx, ERROR_KIND_LOCKED_OUT,
                         "the login of %s failed; check sasl.username and sasl.password under "
                         "upstream.credentials: %.*s",
                         sasl->config.username, SLICE_ARGS(reason));
}

/* Sends `token` in a SaslAuthenticate request, and empties it. */
static bool authenticate(struct sasl_client *sasl, struct buffer *token)
{
    bool ok = exchange(sasl, API_SASL_AUTHENTICATE, buffer_slice(token));
    buffer_fini(token);
    const struct sasl_response *r = &sasl->response;
    return ok && (r->error_code == ERROR_NONE ||
                  refused(sasl, r->error_message.size > 0 ? r->error_message
                                                          : slice_of(error_name(r->error_code))));
}

static bool log_in_plain(struct sasl_client *sasl)
{
    struct buffer token = {0};
    buffer_format(&token, "%c%s%c%s", '\0', sasl->config.username, '\0', sasl->config.password);
    return authenticate(sasl, &token);
}

static bool log_in_scram(struct sasl_client *sasl)
{
    char nonce[NONCE_SIZE];
    random_hex(nonce, sizeof nonce);
    struct buffer token = {0};
    struct failure failure;
    struct scram scram;
    scram_init(&scram, sasl->config.mechanism, sasl->config.username, nonce, &token);
    bool ok = authenticate(sasl, &token) &&
              (scram_prove(&scram, sasl->response.token, sasl->config.password, &token, &failure) ||
               refused(sasl, slice_of(failure.cause))) &&
              authenticate(sasl, &token) &&
              (scram_verify(&scram, sasl->response.token, &failure) ||
               refused(sasl, slice_of(failure.cause)));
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
    if (sasl.conn != NULL && exchange(&sasl, API_SASL_HANDSHAKE, slice_of("NONE")) &&
        sasl.response.error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        call_ctx_fail(ctx, ERROR_KIND_LOCKED_OUT,
                      "the broker wants SASL (%s); set sasl.mechanism, sasl.username and "
                      "sasl.password under upstream.credentials",
                      sasl.offered);
    }
    arena_fini(&sasl.arena);
    broker_conn_close(sasl.conn);
}
