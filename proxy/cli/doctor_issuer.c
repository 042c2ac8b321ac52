#include "proxy/cli/doctor_issuer.h"

#include "base/clock.h"
#include "base/net/issuer.h"
#include "base/net/stream.h"
#include "base/net/tls.h"
#include "base/random.h"
#include "base/wire/header.h"

struct issuer_trial {
    struct issuer *issuer;
    struct buffer subject;
    bool was_asked;
    bool was_shown;
    struct failure failure; /* if it was asked for, and not shown */
};

static void make_up_subject(struct buffer *subject)
{
    char unused[17];
    random_hex(unused, sizeof unused);
    char *text = mem_format("holdfast-doctor-%s", unused);
    X509_NAME *name = X509_NAME_new();
    CHECK(name != NULL && X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8,
                                                     (const uint8_t *)text, -1, -1, 0) == 1);
    issuer_encode_subject(name, subject);
    X509_NAME_free(name);
    free(text);
}

static int on_certificate_request(SSL *session, void *context)
{
    struct issuer_trial *trial = context;
    trial->was_asked = true;
    trial->was_shown = issuer_present(trial->issuer, session, buffer_slice(&trial->subject),
                                      clock_unix_ms(), &trial->failure);
    return trial->was_shown;
}

/* Under TLS 1.3 a broker's refusal comes only after the handshake, so this awaits a response. */
static bool is_served(struct stream *stream, struct call_ctx *ctx)
{
    struct buffer frame = {0};
    request_head_encode(&(struct request_header){API_API_VERSIONS, 0, 0, slice_of("holdfast")}, 0,
                        &frame);
    uint8_t prefix[FRAME_PREFIX_BYTES];
    bool ok = stream_write(stream, buffer_slice(&frame), ctx) &&
              stream_read(stream, prefix, sizeof prefix, ctx);
    buffer_fini(&frame);
    return ok;
}

static bool dial(struct issuer_trial *trial, const struct upstream_tls_settings *tls,
                 const struct address *broker, struct call_ctx *ctx)
{
    SSL_CTX *context = tls_upstream_context(tls, &ctx->failure);
    if (context == NULL) {
        return false;
    }
    SSL *session = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(session != NULL);
    SSL_set_cert_cb(session, on_certificate_request, trial);
    struct stream stream;
    bool ok = stream_connect(&stream, broker, ctx) &&
              (tls_expect_host(session, broker->host, tls->verify_hostname) ||
               tls_failure(NULL, &ctx->failure));
    if (!ok) {
        SSL_free(session);
    }
    ok = ok && stream_start_tls(&stream, session, ctx) && is_served(&stream, ctx);
    stream_close(&stream);
    return ok;
}

bool doctor_try_issuer(const struct upstream_tls_settings *tls, const struct address *broker,
                       struct call_ctx *ctx)
{
    struct metric issued = {0};
    struct issuer_trial trial = {.issuer = issuer_new(&tls->issuer, &issued, &ctx->failure)};
    if (trial.issuer == NULL) {
        return false;
    }
    make_up_subject(&trial.subject);
    bool ok = dial(&trial, tls, broker, ctx);
    if (ok && !trial.was_asked) {
        ok = failure_set(&ctx->failure, "the broker asks for no certificate, so it cannot tell "
                                        "clients apart: set ssl.client.auth on its listener");
    } else if (!ok && trial.was_shown) {
        failure_wrap(&ctx->failure, "the broker refused a certificate from upstream.tls.issuer; is "
                                    "that CA in its trust store?");
    } else if (!ok && trial.was_asked) {
        ctx->failure = trial.failure;
    }
    buffer_fini(&trial.subject);
    issuer_release(trial.issuer);
    return ok;
}
