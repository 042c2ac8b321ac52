#include "proxy/relay/client_subject.h"

#include "base/clock.h"
#include "base/net/issuer.h"
#include "base/net/tls.h"
#include "shadow/client/security_config.h"

enum {
    EXPIRY_NOTICE_MS = 7 * 24 * 3600 * 1000
};

static const struct metric_family issued_family = {
    "holdfast_certificates_issued_total",
    METRIC_COUNTER,
    "Certificates that upstream.tls.issuer has signed for clients.",
    {NULL}};

struct issuer *client_subject_load_issuer(const struct settings *settings, struct metrics *metrics,
                                          struct failure *failure)
{
    static const char owner[] = "holdfast's own";
    SSL_CTX *own = security_config_tls_context(settings, failure);
    struct metric *issued = metrics_series(metrics, &issued_family, NULL);
    struct issuer *issuer =
        own != NULL ? issuer_new(&settings->upstream.tls.issuer, issued, failure) : NULL;
    if (issuer != NULL) {
        char *principal = security_config_principal(settings);
        issuer_reserve_name(issuer, principal, owner);
        free(principal);
        if (SSL_CTX_get0_certificate(own) != NULL) {
            issuer_reserve_certificate(issuer, SSL_CTX_get0_certificate(own), owner);
        }
    }
    SSL_CTX_free(own);
    return issuer;
}

void client_subject_add_warnings(const struct shared *shared, const struct issuer *issuer,
                                 json_t *warnings)
{
    if (issuer == NULL) {
        return;
    }
    char text[CLOCK_TEXT_SIZE];
    int64_t expires_ms = issuer_expires_ms(issuer);
    if (expires_ms < clock_unix_ms() + EXPIRY_NOTICE_MS) {
        json_array_append_new(
            warnings, json_sprintf("upstream.tls.issuer.certificate is valid only until %s. "
                                   "Replace it, and reload.",
                                   clock_format(expires_ms, text)));
    }
    if (shared->broker_ignores_subjects) {
        json_array_append_new(
            warnings, json_string("A broker asks for no certificate, so upstream.tls.issuer has no "
                                  "effect there. Set ssl.client.auth on its listener."));
    }
}

static bool is_trusted(const struct connection *c, struct failure *failure)
{
    SSL_CTX *listener = c->thread->setup.listener_tls;
    return listener != NULL ? tls_verify_client_again(c->client.transport.tls, listener, failure)
                            : failure_set(failure, "TLS is off");
}

/* A client may wait between its handshake and its first request, for a reload or past its expiry.
 */
bool client_subject_take(struct connection *c)
{
    const SSL *client = c->client.transport.tls;
    const X509 *certificate = client != NULL ? SSL_get0_peer_certificate(client) : NULL;
    if (c->thread->setup.issuer == NULL || certificate == NULL) {
        return true;
    }
    struct failure failure;
    if (!is_trusted(c, &failure)) {
        connection_refuse(c, CLOSE_TLS, "the client's certificate is no longer accepted: %s",
                          failure.cause);
        return false;
    }
    issuer_encode_subject(X509_get_subject_name(certificate), &c->subject);
    return true;
}

bool client_subject_has_lapsed(const struct connection *c)
{
    struct failure unused;
    return c->subject.size > 0 && c->client.transport.tls != NULL && !is_trusted(c, &unused);
}

static int on_certificate_request(SSL *session, void *context)
{
    struct subject_offer *offer = context;
    offer->is_refused =
        !issuer_present(offer->issuer, session, offer->subject, clock_unix_ms(), &offer->refusal);
    return !offer->is_refused;
}

void client_subject_offer(struct connection *c, struct issuer *issuer, struct subject_offer *offer)
{
    *offer = (struct subject_offer){issuer, buffer_slice(&c->subject), .is_refused = false};
    if (c->subject.size > 0) {
        CHECK(issuer != NULL);
        SSL_set_cert_cb(c->broker.transport.tls, on_certificate_request, offer);
    }
}

void client_subject_see_handshake(struct connection *c)
{
    SSL *session = c->broker.transport.tls;
    if (c->subject.size == 0) {
        return;
    }
    SSL_set_cert_cb(session, NULL, NULL); /* the offer is about to go */
    bool is_ignored = SSL_get_certificate(session) == NULL;
    if (atomic_exchange(&c->thread->shared->broker_ignores_subjects, is_ignored) != is_ignored &&
        is_ignored) {
        log_warn(connection_log(c), "a broker asks for no certificate",
                 log_text("cause", "its listener lacks ssl.client.auth, so upstream.tls.issuer has "
                                   "no effect there"),
                 log_text("principal", c->peer.principal));
    }
}
