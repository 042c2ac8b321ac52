#include "shadow/client/sasl_client.h"

#include "base/wire/errors.h"
#include "base/wire/sasl.h"
#include "shadow/client/security_config.h"
#include "shadow/login/sasl_session.h"

struct broker_conn *sasl_client_open(const struct settings *settings, struct logins *logins,
                                     const struct address *address, struct call_ctx *ctx)
{
    struct broker_conn *conn = broker_conn_open(settings, address, ctx);
    struct provider *provider = logins_acquire(logins, LOGIN_ROLE_OWN);
    if (conn != NULL && provider != NULL && !broker_conn_log_in(conn, provider, address, ctx)) {
        broker_conn_close(conn);
        conn = NULL;
    }
    provider_release(provider);
    return conn;
}

void sasl_client_explain_close(const struct settings *settings, const struct address *address,
                               struct call_ctx *ctx)
{
    if (ctx->error_kind != ERROR_KIND_CLOSED ||
        security_config_of(settings).login.mechanism != NULL) {
        return;
    }
    struct call_ctx second = *ctx;
    struct broker_conn *conn = broker_conn_open(settings, address, &second);
    struct arena arena = {0};
    struct buffer body = {0};
    struct buffer offered = {0};
    sasl_handshake_request_encode(slice_of("NONE"), &body);
    struct kafka_request request = {API_SASL_HANDSHAKE, .max_version = KAFKA_NEWEST_VERSION,
                                    .arena = &arena, .body = buffer_slice(&body)};
    struct sasl_response response;
    if (conn != NULL && broker_conn_request(conn, &request, &second) &&
        sasl_handshake_response_decode(&request.response, &response) &&
        response.error_code == ERROR_UNSUPPORTED_SASL_MECHANISM) {
        sasl_list_mechanisms(request.response, &offered);
        call_ctx_fail(ctx, ERROR_KIND_LOCKED_OUT,
                      "the broker wants SASL (%s); set sasl.mechanism, sasl.username and "
                      "sasl.password, or another login, under upstream.credentials",
                      buffer_string(&offered));
    }
    buffer_fini(&offered);
    buffer_fini(&body);
    arena_fini(&arena);
    broker_conn_close(conn);
}

char *sasl_client_await_principal(struct provider *provider, struct call_ctx *ctx)
{
    const struct credential *credential = NULL;
    while (provider_config(provider)->token_url != NULL &&
           provider_get(provider, "", &credential, &ctx->failure) == CREDENTIAL_PENDING &&
           call_ctx_pause(ctx, CREDENTIAL_POLL_MS)) {
        /* only a token tells its subject */
    }
    credential_release(credential);
    return provider_principal(provider);
}
