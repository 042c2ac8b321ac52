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

/* True if the broker answered, whatever it said. `offered` gets its mechanisms, as a list. */
static bool shake_hands(struct sasl_client *l, const char *mechanism, int16_t *error_code,
                        struct buffer *offered)
{
    struct buffer body = {0};
    struct reader r;
    struct sasl_answer answer;
    sasl_handshake_request_encode(slice_of(mechanism), &body);
    if (!broker_conn_ask(l->link, API_SASL_HANDSHAKE, HANDSHAKE_VERSION, &body, &l->arena, &r,
                         l->attempt)) {
        return false;
    }
    if (!sasl_handshake_response_decode(&r, &answer)) {
        return broker_conn_malformed(&r, l->attempt);
    }
    *error_code = answer.error_code;
    for (size_t i = 0, count = reader_array(&r); i < count && i < MECHANISMS_SHOWN_MAX; i++) {
        struct slice name = reader_string(&r);
        buffer_format(offered, "%s%.*s", i > 0 ? ", " : "", SLICE_ARGS(name));
    }
    return true;
}

static bool choose_mechanism(struct sasl_client *l)
{
    int16_t error_code = ERROR_NONE;
    struct buffer offered = {0};
    bool ok = shake_hands(l, l->identity.mechanism, &error_code, &offered);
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

/* Sends `token` and empties it. */
static bool exchange(struct sasl_client *l, struct buffer *token, struct slice *reply)
{
    int16_t version = broker_conn_version(l->link, API_SASL_AUTHENTICATE, 0, l->attempt);
    if (version < 0) {
        return false;
    }
    struct buffer body = {0};
    struct reader r;
    struct sasl_answer answer;
    sasl_authenticate_request_encode(buffer_slice(token), version, &body);
    buffer_fini(token);
    if (!broker_conn_ask(l->link, API_SASL_AUTHENTICATE, version, &body, &l->arena, &r,
                         l->attempt)) {
        return false;
    }
    if (!sasl_authenticate_response_decode(&r, &answer)) {
        return broker_conn_malformed(&r, l->attempt);
    }
    *reply = answer.token;
    return answer.error_code == ERROR_NONE ||
           refused(l, answer.error_message.size > 0 ? answer.error_message
                                                    : slice_of(error_name(answer.error_code)));
}

static bool log_in_plain(struct sasl_client *l)
{
    struct buffer token = {0};
    struct slice reply = SLICE_NULL;
    buffer_format(&token, "%c%s%c%s", '\0', l->identity.username, '\0', l->identity.password);
    bool ok = exchange(l, &token, &reply);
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
    bool ok = exchange(l, &token, &reply) &&
              (scram_prove(&scram, reply, l->identity.password, &token, &failure) ||
               refused(l, slice_of(failure.cause))) &&
              exchange(l, &token, &reply) &&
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
    if (l.link != NULL && shake_hands(&l, "NONE", &error_code, &offered) &&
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
