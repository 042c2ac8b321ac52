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
    struct broker_conn *link;
    struct security_config identity;
    struct arena arena;
    struct call_ctx *attempt;
};

struct sasl_step {
    struct slice token;
    struct sasl_answer response;
};

static bool decode_handshake(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    return sasl_handshake_response_decode(&request->response, request->context);
}

/* True if the broker responded, also with an error. `offered` gets its mechanisms, as a list. */
static bool handshake(struct sasl_client *l, const char *mechanism, int16_t *error_code,
                      struct buffer *offered)
{
    struct buffer body = {0};
    struct sasl_answer response;
    sasl_handshake_request_encode(slice_of(mechanism), &body);
    struct kafka_request request = {
        .key = API_SASL_HANDSHAKE,
        .min_version = HANDSHAKE_VERSION,
        .max_version = HANDSHAKE_VERSION,
        .arena = &l->arena,
        .body = buffer_slice(&body),
        .decode = decode_handshake,
        .context = &response,
    };
    bool ok = broker_conn_request(l->link, &request, l->attempt);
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

static bool choose_mechanism(struct sasl_client *l)
{
    int16_t error_code = ERROR_NONE;
    struct buffer offered = {0};
    bool ok = handshake(l, l->identity.mechanism, &error_code, &offered);
    if (ok && error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        ok = call_ctx_fail(l->attempt, ERROR_KIND_LOCKED_OUT,
                           "sasl.mechanism under upstream.credentials is %s, but the broker has %s",
                           l->identity.mechanism, buffer_string(&offered));
    } else if (ok && error_code != ERROR_NONE) {
        ok = call_ctx_fail(l->attempt, ERROR_KIND_LOCKED_OUT,
                           "the broker takes no SASL on this port (%s); "
                           "remove the sasl.* properties from upstream.credentials",
                           error_name(error_code));
    }
    buffer_fini(&offered);
    return ok;
}

static bool refused(struct sasl_client *l, struct slice reason)
{
    return call_ctx_fail(l->attempt, ERROR_KIND_LOCKED_OUT,
                         "the login of %s failed; check sasl.username and sasl.password under "
                         "upstream.credentials: %.*s",
                         l->identity.username, SLICE_ARGS(reason));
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
static bool authenticate(struct sasl_client *l, struct buffer *token, struct slice *reply)
{
    struct sasl_step step = {.token = buffer_slice(token)};
    struct kafka_request request = {
        .key = API_SASL_AUTHENTICATE,
        .max_version = KAFKA_NEWEST_VERSION,
        .arena = &l->arena,
        .encode = encode_step,
        .decode = decode_step,
        .context = &step,
    };
    bool ok = broker_conn_request(l->link, &request, l->attempt);
    buffer_fini(token);
    if (!ok) {
        return false;
    }
    *reply = step.response.token;
    struct slice message = step.response.error_message;
    return step.response.error_code == ERROR_NONE ||
           refused(l, message.size > 0 ? message : slice_of(error_name(step.response.error_code)));
}

static bool log_in_plain(struct sasl_client *l)
{
    struct buffer token = {0};
    struct slice reply = SLICE_NULL;
    buffer_format(&token, "%c%s%c%s", '\0', l->identity.username, '\0', l->identity.password);
    bool ok = authenticate(l, &token, &reply);
    buffer_fini(&token);
    return ok;
}

static bool log_in_scram(struct sasl_client *l)
{
    char nonce[NONCE_SIZE];
    random_hex(nonce, sizeof nonce);
    struct buffer token = {0};
    struct slice reply = SLICE_NULL;
    struct failure failure;
    struct scram scram;
    scram_init(&scram, l->identity.mechanism, l->identity.username, nonce, &token);
    bool ok = authenticate(l, &token, &reply) &&
              (scram_prove(&scram, reply, l->identity.password, &token, &failure) ||
               refused(l, slice_of(failure.cause))) &&
              authenticate(l, &token, &reply) &&
              (scram_verify(&scram, reply, &failure) || refused(l, slice_of(failure.cause)));
    scram_fini(&scram);
    buffer_fini(&token);
    return ok;
}

struct broker_conn *sasl_client_open(const struct settings *settings, const struct address *address,
                                     struct call_ctx *attempt)
{
    struct sasl_client l = {.identity = security_config_of(settings), .attempt = attempt};
    l.link = broker_conn_open(settings, address, attempt);
    if (l.link == NULL || l.identity.mechanism == NULL) {
        return l.link;
    }
    bool ok = choose_mechanism(&l) &&
              (scram_knows(l.identity.mechanism) ? log_in_scram(&l) : log_in_plain(&l));
    arena_fini(&l.arena);
    if (!ok) {
        broker_conn_close(l.link);
        return NULL;
    }
    return l.link;
}

void sasl_client_explain_close(const struct settings *settings, const struct address *address,
                               struct call_ctx *attempt)
{
    if (attempt->fault != ERROR_KIND_CLOSED || security_config_of(settings).mechanism != NULL) {
        return;
    }
    struct call_ctx second = *attempt;
    struct sasl_client l = {.link = broker_conn_open(settings, address, &second),
                            .attempt = &second};
    int16_t error_code = ERROR_NONE;
    struct buffer offered = {0};
    if (l.link != NULL && handshake(&l, "NONE", &error_code, &offered) &&
        error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        call_ctx_fail(attempt, ERROR_KIND_LOCKED_OUT,
                      "the broker wants SASL (%s); set sasl.mechanism, sasl.username and "
                      "sasl.password under upstream.credentials",
                      buffer_string(&offered));
    }
    buffer_fini(&offered);
    arena_fini(&l.arena);
    broker_conn_close(l.link);
}
