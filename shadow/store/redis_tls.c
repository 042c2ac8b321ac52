#include "shadow/store/redis_tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

static const char *take_reason(void)
{
    unsigned long error = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return reason != NULL ? reason : "the connection was closed";
}

static bool unusable(const char *path, struct failure *failure)
{
    return failure_set(failure, "cannot use %s: %s", path, take_reason());
}

static bool load_files(SSL_CTX *context, const struct store_settings *s, struct failure *failure)
{
    if (s->tls_ca != NULL ? !SSL_CTX_load_verify_file(context, s->tls_ca)
                          : !SSL_CTX_set_default_verify_paths(context)) {
        return unusable(s->tls_ca != NULL ? s->tls_ca : "the system's authorities", failure);
    }
    if (s->tls_certificate == NULL) {
        return true;
    }
    const char *key = s->tls_key != NULL ? s->tls_key : s->tls_certificate;
    if (!SSL_CTX_use_certificate_chain_file(context, s->tls_certificate)) {
        return unusable(s->tls_certificate, failure);
    }
    return (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) &&
            SSL_CTX_check_private_key(context)) ||
           unusable(key, failure);
}

static SSL_CTX *new_context(const struct store_settings *settings, struct failure *failure)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    CHECK(context != NULL && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* An intermediate CA may be all that is trusted. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF); /* answers carry their length */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");        /* or OpenSSL asks the terminal */
    if (!load_files(context, settings, failure)) {
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}

bool redis_tls_check(const struct store_settings *settings, struct failure *failure)
{
    SSL_CTX *context = new_context(settings, failure);
    bool ok = context != NULL;
    SSL_CTX_free(context);
    return ok;
}

SSL *redis_tls_new(const struct store_settings *settings, const char *host, struct failure *failure)
{
    SSL_CTX *context = new_context(settings, failure);
    if (context == NULL) {
        return NULL;
    }
    SSL *tls = SSL_new(context);
    SSL_CTX_free(context);
    CHECK(tls != NULL);
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host)) {
        CHECK(SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host));
    }
    return tls;
}
