#include "shadow/login/sasl_session.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/wire/errors.h"
#include "base/wire/sasl.h"
#include "shadow/login/aws_signer.h"
#include "shadow/login/kerberos.h"
#include "shadow/login/scram.h"

enum {
    HANDSHAKE_VERSION = 1, /* the first after which tokens travel in SaslAuthenticate */
    LIFETIME_VERSION = 1,  /* of SaslAuthenticate */
    NONCE_SIZE = 33,
    MECHANISMS_SHOWN_MAX = 8,
    TOKENS_MAX = 8,
    RENEW_PERCENT_MIN = 70, /* of a session; by then the provider has had a new credential */
    RENEW_PERCENT_SPREAD = 10,
    RENEW_AFTER_MIN_MS = 1100, /* a broker takes one login a second on a connection */
    TOKEN_GAIN_MIN_MS = 1000,
};

struct sasl_session {
    struct provider *provider;
    char *host;
    int16_t authenticate_version;
    uint64_t renew_at_ms;
    uint64_t ends_at_ms;

    /* Of the login that is under way. */
    struct buffer body;
    uint64_t sent_ms;
    size_t tokens_sent; /* 0 while the request is the handshake */
    bool has_sent_last;
    char nonce[NONCE_SIZE];
    struct scram scram;
    struct gssapi_exchange *gssapi;
};

struct sasl_session *sasl_session_new(struct provider *provider, const char *host)
{
    struct sasl_session *s = mem_alloc(sizeof *s);
    s->provider = provider_retain(provider);
    s->host = mem_string(host);
    s->renew_at_ms = s->ends_at_ms = UINT64_MAX;
    return s;
}

static void end_exchange(struct sasl_session *s)
{
    buffer_fini(&s->body);
    scram_fini(&s->scram);
    gssapi_exchange_free(s->gssapi);
    s->gssapi = NULL;
    s->tokens_sent = 0;
    s->has_sent_last = false;
}

void sasl_session_free(struct sasl_session *s)
{
    if (s != NULL) {
        end_exchange(s);
        provider_release(s->provider);
        free(s->host);
        free(s);
    }
}

static const struct login_config *config_of(const struct sasl_session *s)
{
    return provider_config(s->provider);
}

static bool has_bearer_token(const struct sasl_session *s)
{
    return config_of(s)->token_url != NULL;
}

bool sasl_session_is_due(const struct sasl_session *s, uint64_t now_ms)
{
    if (now_ms < s->renew_at_ms || now_ms >= s->ends_at_ms) {
        return now_ms >= s->renew_at_ms;
    }
    const struct credential *credential = NULL;
    struct failure reported_by_provider;
    if (provider_get(s->provider, s->host, &credential, &reported_by_provider) !=
        CREDENTIAL_READY) {
        return false;
    }
    /* A session ends with its token. */
    bool is_better =
        !has_bearer_token(s) || credential->expires_at_ms >= s->ends_at_ms + TOKEN_GAIN_MIN_MS;
    credential_release(credential);
    return is_better;
}

/* MSK takes an IAM token by OAUTHBEARER too, and so from all of AWS's signers but Java's. */
static const char *wire_mechanism(const struct sasl_session *s)
{
    return config_of(s)->kind == LOGIN_KIND_AWS ? "OAUTHBEARER" : config_of(s)->mechanism;
}

enum credential_state sasl_session_begin(struct sasl_session *s, const struct versions *versions,
                                         struct failure *failure)
{
    s->authenticate_version = versions_newest(versions, API_SASL_AUTHENTICATE);
    if (s->authenticate_version < 0) {
        failure_set(failure,
                    "the peer lacks SaslAuthenticate, which %s needs: it is too old a broker",
                    provider_setting(s->provider));
        return CREDENTIAL_FAILED;
    }
    const struct credential *credential = NULL;
    enum credential_state state = provider_get(s->provider, s->host, &credential, failure);
    credential_release(credential);
    if (state == CREDENTIAL_READY) {
        end_exchange(s);
        sasl_handshake_request_encode(slice_of(wire_mechanism(s)), &s->body);
    }
    return state;
}

struct sasl_request sasl_session_request(const struct sasl_session *s)
{
    if (s->tokens_sent == 0) {
        return (struct sasl_request){API_SASL_HANDSHAKE, HANDSHAKE_VERSION, buffer_slice(&s->body)};
    }
    return (struct sasl_request){API_SASL_AUTHENTICATE, s->authenticate_version,
                                 buffer_slice(&s->body)};
}

/* The tokens. */

static bool append_aws_token(const struct sasl_session *s, const struct credential *credential,
                             struct buffer *token, struct failure *failure)
{
    struct slice region = aws_region_of_broker(s->host);
    if (config_of(s)->aws_region != NULL || region.data == NULL) {
        region = slice_of(credential->aws_region);
    }
    if (region.data == NULL) {
        return failure_set(failure,
                           "the broker's name does not tell its region; set sasl.aws.region "
                           "under %s, or AWS_REGION",
                           provider_setting(s->provider));
    }
    aws_sign_msk_token(&credential->aws, region, clock_unix_ms() / 1000, token);
    return true;
}

/* RFC 7628. */
static bool write_bearer(const struct sasl_session *s, const struct credential *credential,
                         struct buffer *token, struct failure *failure)
{
    buffer_format(token, "n,,\1auth=Bearer %.*s", SLICE_ARGS(credential->token));
    bool ok = has_bearer_token(s) || append_aws_token(s, credential, token, failure);
    struct slice rest = slice_of(config_of(s)->extensions);
    struct buffer pair = {0};
    while (login_config_next_extension(&rest, &pair)) {
        buffer_format(token, "\1%s", buffer_string(&pair));
    }
    buffer_fini(&pair);
    buffer_format(token, "\1\1");
    return ok;
}

/* The credential is taken only now, since the handshake may have waited behind a long request. */
static bool write_first(struct sasl_session *s, struct buffer *token, struct failure *failure)
{
    const struct login_config *config = config_of(s);
    const struct credential *credential = NULL;
    if (provider_get(s->provider, s->host, &credential, failure) != CREDENTIAL_READY) {
        return false;
    }
    bool ok = true;
    if (config->kind == LOGIN_KIND_KERBEROS) {
        s->gssapi = gssapi_exchange_new(credential->token, failure);
        ok = s->gssapi != NULL &&
             gssapi_exchange_step(s->gssapi, SLICE_NULL, token, &s->has_sent_last, failure);
    } else if (config->kind != LOGIN_KIND_PASSWORD) {
        ok = s->has_sent_last = write_bearer(s, credential, token, failure);
    } else if (scram_knows(config->mechanism)) {
        random_hex(s->nonce, sizeof s->nonce);
        scram_init(&s->scram, config->mechanism, config->username, s->nonce, token);
        s->scram.cache = provider_scram_cache(s->provider);
    } else {
        buffer_format(token, "%c%s%c%s", '\0', config->username, '\0', config->password);
        s->has_sent_last = true;
    }
    credential_release(credential);
    return ok;
}

static bool write_next(struct sasl_session *s, struct slice received, struct buffer *token,
                       struct failure *failure)
{
    if (s->gssapi == NULL) {
        s->has_sent_last = true;
        return scram_prove(&s->scram, received, config_of(s)->password, token, failure);
    }
    return s->tokens_sent < TOKENS_MAX
               ? gssapi_exchange_step(s->gssapi, received, token, &s->has_sent_last, failure)
               : failure_set(failure, "the broker does not end the exchange");
}

static bool check_last(const struct sasl_session *s, struct slice received, struct failure *failure)
{
    if (scram_knows(config_of(s)->mechanism)) {
        return scram_verify(&s->scram, received, failure);
    }
    /* OAUTHBEARER's server says nothing to a good token, and explains a bad one. */
    return received.size == 0 || strcmp(wire_mechanism(s), "OAUTHBEARER") != 0 ||
           failure_set(failure, "%.*s", SLICE_ARGS(received));
}

/* The responses. */

/* Puts whose login it was, and what to check, before the reason that is in the failure. */
static bool refuse(const struct sasl_session *s, struct failure *failure)
{
    static const char *const advice[] = {
        [LOGIN_KIND_PASSWORD] = "sasl.username and sasl.password",
        [LOGIN_KIND_OIDC] = "that the brokers expect the token's issuer, audience and extensions",
        [LOGIN_KIND_TOKEN_FILE] = "that the brokers expect the token and the extensions",
        [LOGIN_KIND_AWS] = "the clock, the region, and kafka-cluster:Connect for the identity",
        [LOGIN_KIND_KERBEROS] = "the clock, the broker's keytab, and sasl.kerberos.service.name",
    };
    char *name = provider_principal(s->provider);
    failure_wrap(failure, "the login %s %s failed; check %s under %s", name != NULL ? "of" : "by",
                 name != NULL ? name : config_of(s)->mechanism, advice[config_of(s)->kind],
                 provider_setting(s->provider));
    free(name);
    return false;
}

void sasl_list_mechanisms(struct reader response, struct buffer *out)
{
    for (size_t i = 0, count = reader_array(&response); i < count && i < MECHANISMS_SHOWN_MAX;
         i++) {
        struct slice name = reader_string(&response);
        buffer_format(out, "%s%.*s", i > 0 ? ", " : "", SLICE_ARGS(name));
    }
}

static bool take_handshake(const struct sasl_session *s, struct reader *r, struct failure *failure)
{
    const char *setting = provider_setting(s->provider);
    struct sasl_response response;
    if (!sasl_handshake_response_decode(r, &response)) {
        return failure_set(failure, "the response is not Kafka's: %s", r->error);
    }
    if (response.error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        struct buffer offered = {0};
        sasl_list_mechanisms(*r, &offered);
        failure_set(failure, "sasl.mechanism under %s is %s, but the broker has %s", setting,
                    config_of(s)->mechanism, buffer_string(&offered));
        buffer_fini(&offered);
        return false;
    }
    return response.error_code == ERROR_NONE ||
           failure_set(failure,
                       "the broker takes no SASL on this port (%s); remove the sasl.* properties "
                       "from %s",
                       error_name(response.error_code), setting);
}

static void schedule_renewal(struct sasl_session *s, int64_t lifetime_ms)
{
    s->renew_at_ms = s->ends_at_ms = UINT64_MAX;
    if (lifetime_ms > 0 && lifetime_ms < INT64_MAX / 100) {
        /* Spread, so that connections which share a token do not all log in together. */
        uint64_t percent = RENEW_PERCENT_MIN + random_u64() % RENEW_PERCENT_SPREAD;
        uint64_t earliest_ms = clock_monotonic_ms() + RENEW_AFTER_MIN_MS;
        s->ends_at_ms = s->sent_ms + (uint64_t)lifetime_ms;
        s->renew_at_ms = s->sent_ms + (uint64_t)lifetime_ms * percent / 100;
        s->renew_at_ms = s->renew_at_ms > earliest_ms ? s->renew_at_ms : earliest_ms;
    }
}

/* Writes the next token, unless this response ends the login. */
static bool take_token(struct sasl_session *s, struct reader *r, struct buffer *token,
                       struct failure *failure)
{
    struct sasl_response response;
    (void)!sasl_authenticate_response_decode(r, &response);
    int64_t lifetime_ms = s->authenticate_version >= LIFETIME_VERSION ? reader_int64(r) : 0;
    if (!reader_ok(r)) {
        return failure_set(failure, "the response is not Kafka's: %s", r->error);
    }
    if (response.error_code != ERROR_NONE) {
        struct slice reason = response.error_message.size > 0
                                  ? response.error_message
                                  : slice_of(error_name(response.error_code));
        failure_set(failure, "%.*s", SLICE_ARGS(reason));
        return refuse(s, failure);
    }
    if (!s->has_sent_last) {
        return write_next(s, response.token, token, failure) || refuse(s, failure);
    }
    schedule_renewal(s, lifetime_ms);
    return check_last(s, response.token, failure) || refuse(s, failure);
}

enum sasl_progress sasl_session_take(struct sasl_session *s, struct reader *response,
                                     struct failure *failure)
{
    bool is_last = s->has_sent_last;
    struct buffer token = {0};
    bool ok = s->tokens_sent == 0
                  ? take_handshake(s, response, failure) && write_first(s, &token, failure)
                  : take_token(s, response, &token, failure);
    if (ok && !is_last) {
        s->body.size = 0;
        sasl_authenticate_request_encode(buffer_slice(&token), s->authenticate_version, &s->body);
        s->tokens_sent++;
        s->sent_ms = clock_monotonic_ms();
    } else {
        end_exchange(s);
        provider_note_login(s->provider, s->host, ok ? NULL : failure->cause);
    }
    buffer_fini(&token);
    return !ok ? SASL_FAILED : is_last ? SASL_LOGGED_IN : SASL_SEND_NEXT;
}
