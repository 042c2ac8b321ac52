#include "base/net/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

bool tls_failure(const SSL *session, struct failure *failure)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    long verdict = session != NULL ? SSL_get_verify_result(session) : X509_V_OK;
    if (verdict != X509_V_OK) {
        return failure_set(failure, "certificate not accepted: %s",
                           X509_verify_cert_error_string(verdict));
    }
    if (ERR_SYSTEM_ERROR(code)) {
        return failure_set(failure, "%s", strerror(ERR_GET_REASON(code)));
    }
    int reason = ERR_GET_REASON(code);
    if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_UNKNOWN_PROTOCOL ||
        reason == SSL_R_PACKET_LENGTH_TOO_LONG || reason == SSL_R_HTTP_REQUEST) {
        return failure_set(failure, "the peer speaks plaintext, not TLS");
    }
    const char *text = ERR_reason_error_string(code);
    return failure_set(failure, "%s", text != NULL ? text : "the peer closed the connection");
}

static bool loaded(int result, const char *what, const char *path, struct failure *failure)
{
    if (result == 1) {
        return true;
    }
    tls_failure(NULL, failure);
    return failure_wrap(failure, "cannot load the %s %s", what, path);
}

static SSL_CTX *new_context(const SSL_METHOD *method, enum tls_version min_version,
                            const char *certificate, const char *key, struct failure *failure)
{
    SSL_CTX *context = SSL_CTX_new(method);
    CHECK(context != NULL);
    SSL_CTX_set_min_proto_version(context,
                                  min_version == TLS_VERSION_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
    /* Kafka's frames carry their own lengths, so a close without notice hides no truncation. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    /* As in Java, every certificate of a trust store ends a chain, whether it is a root or not. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    /* Without a password, OpenSSL would ask the terminal for that of an encrypted key. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");

    key = key != NULL ? key : certificate;
    if (certificate != NULL && !(loaded(SSL_CTX_use_certificate_chain_file(context, certificate),
                                        "certificate", certificate, failure) &&
                                 loaded(SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM),
                                        "key", key, failure) &&
                                 loaded(SSL_CTX_check_private_key(context), "key", key, failure))) {
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}

SSL_CTX *tls_identity_context(const char *certificate, const char *key, struct failure *failure)
{
    return new_context(TLS_client_method(), TLS_VERSION_1_2, certificate, key, failure);
}

SSL_CTX *tls_listener_context(const struct listener_tls_settings *settings, struct failure *failure)
{
    SSL_CTX *context = new_context(TLS_server_method(), settings->min_version,
                                   settings->certificate, settings->key, failure);
    if (context == NULL) {
        return NULL;
    }
    /* Kafka connections are long-lived, and a resumed session would skip a reloaded CA. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    if (settings->client_ca == NULL) {
        return context;
    }
    if (!loaded(SSL_CTX_load_verify_file(context, settings->client_ca), "client CA",
                settings->client_ca, failure)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(settings->client_ca));
    bool required = settings->client_auth == CLIENT_AUTH_REQUIRED;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | (required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                       NULL);
    return context;
}

bool tls_trust_location(SSL_CTX *context, const char *path)
{
    struct stat status;
    if (strcmp(path, "probe") == 0) {
        return SSL_CTX_set_default_verify_paths(context) == 1;
    }
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode)
               ? SSL_CTX_load_verify_dir(context, path) == 1
               : SSL_CTX_load_verify_file(context, path) == 1;
}

/* Hands each certificate of a PEM text to `use`, and fails if there is none. */
static bool each_certificate(SSL_CTX *context, const char *pem, bool (*use)(SSL_CTX *, X509 *))
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    X509 *certificate = PEM_read_bio_X509(text, NULL, NULL, "");
    bool ok = certificate != NULL;
    while (certificate != NULL) {
        ok = ok && use(context, certificate);
        X509_free(certificate);
        certificate = PEM_read_bio_X509(text, NULL, NULL, "");
    }
    BIO_free(text);
    return ok;
}

static bool trust(SSL_CTX *context, X509 *certificate)
{
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate) == 1;
}

static bool present(SSL_CTX *context, X509 *certificate)
{
    return SSL_CTX_get0_certificate(context) == NULL
               ? SSL_CTX_use_certificate(context, certificate) == 1
               : SSL_CTX_add1_chain_cert(context, certificate) == 1;
}

bool tls_trust_pem(SSL_CTX *context, const char *pem)
{
    return each_certificate(context, pem, trust);
}

bool tls_present_pem(SSL_CTX *context, const char *pem)
{
    return each_certificate(context, pem, present);
}

SSL_CTX *tls_admin_context(const struct admin_tls_settings *settings, struct failure *failure)
{
    SSL_CTX *context = tls_listener_context(
        &(struct listener_tls_settings){.certificate = settings->certificate, .key = settings->key},
        failure);
    if (context != NULL) {
        /* libevent would wait on the socket for a record that OpenSSL has already read. */
        SSL_CTX_set_read_ahead(context, 0);
    }
    return context;
}

SSL_CTX *tls_upstream_context(const struct upstream_tls_settings *settings, struct failure *failure)
{
    SSL_CTX *context = new_context(TLS_client_method(), settings->min_version,
                                   settings->certificate, settings->key, failure);
    if (context == NULL) {
        return NULL;
    }
    const char *ca = settings->ca;
    const char *pem = settings->ca_pem;
    bool ok = pem != NULL ? loaded(tls_trust_pem(context, pem), "CA", "of the trust store", failure)
              : ca != NULL ? loaded(tls_trust_location(context, ca), "CA", ca, failure)
                           : loaded(SSL_CTX_set_default_verify_paths(context), "CA",
                                    "of the system", failure);
    if (!ok) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return context;
}

bool tls_expect_host(SSL *session, const char *host, bool verify)
{
    ASN1_OCTET_STRING *ip = a2i_IPADDRESS(host);
    bool is_ip = ip != NULL;
    ASN1_OCTET_STRING_free(ip);
    if (is_ip) { /* SNI carries only names */
        return !verify || X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) == 1;
    }
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(session, host) == 1 &&
           (!verify || SSL_set1_host(session, host) == 1);
}

char *tls_peer_subject(const SSL *session)
{
    X509 *certificate = SSL_get0_peer_certificate(session);
    if (certificate == NULL || SSL_get_verify_result(session) != X509_V_OK) {
        return NULL;
    }
    return tls_subject(certificate);
}

bool tls_verify_client_again(const SSL *session, SSL_CTX *listener, struct failure *failure)
{
    X509 *certificate = SSL_get0_peer_certificate(session);
    if (SSL_get_SSL_CTX(session) == listener && SSL_get_verify_result(session) == X509_V_OK &&
        X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0) {
        return true;
    }
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    CHECK(check != NULL &&
          X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(listener), certificate,
                              SSL_get_peer_cert_chain(session)) == 1 &&
          X509_STORE_CTX_set_default(check, "ssl_client") == 1 &&
          X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(check), SSL_CTX_get0_param(listener)) ==
              1);
    bool ok =
        X509_verify_cert(check) == 1 ||
        failure_set(failure, "%s", X509_verify_cert_error_string(X509_STORE_CTX_get_error(check)));
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return ok;
}

char *tls_subject(const X509 *certificate)
{
    return tls_name_text(X509_get_subject_name(certificate));
}

char *tls_name_text(const X509_NAME *name)
{
    BIO *text = BIO_new(BIO_s_mem());
    CHECK(text != NULL);
    X509_NAME_print_ex(text, name, 0, XN_FLAG_RFC2253 & ~(unsigned long)ASN1_STRFLGS_ESC_MSB);
    char *data = NULL;
    long size = BIO_get_mem_data(text, &data);
    char *subject =
        size > 0 ? slice_to_string((struct slice){(uint8_t *)data, (size_t)size}) : NULL;
    BIO_free(text);
    return subject;
}
