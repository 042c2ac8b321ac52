#include "shadow/client/security_config.h"

#include <openssl/err.h>
#include <openssl/pkcs12.h>
#include <strings.h>

#include "base/net/tls.h"
#include "shadow/login/kerberos.h"

/* The value that holdfast's own connections use for a librdkafka property, or NULL. */
static const char *property_of(const struct settings *settings, const char *name)
{
    const char *given = settings_credential(settings, name);
    const struct upstream_tls_settings *tls = &settings->upstream.tls;
    if (given != NULL) {
        return given;
    }
    if (strcmp(name, "security.protocol") == 0) {
        if (settings_credential(settings, "sasl.mechanism") != NULL ||
            settings_credential(settings, "sasl.mechanisms") != NULL) {
            return tls->enabled ? "sasl_ssl" : "sasl_plaintext";
        }
        return tls->enabled ? "ssl" : "plaintext";
    }
    if (strcmp(name, "ssl.ca.location") == 0) {
        return tls->ca;
    }
    if (strcmp(name, "ssl.endpoint.identification.algorithm") == 0) {
        return !tls->enabled || tls->verify_hostname ? "https" : "none";
    }
    return NULL;
}

static bool property_is(const struct settings *settings, const char *name, const char *value)
{
    const char *actual = property_of(settings, name);
    return actual != NULL && strcasecmp(actual, value) == 0;
}

static bool verifies_certificate(const struct settings *settings)
{
    const char *name = "enable.ssl.certificate.verification";
    return !property_is(settings, name, "false") && !property_is(settings, name, "f") &&
           !property_is(settings, name, "0");
}

struct security_config security_config_of(const struct settings *settings)
{
    bool sasl_ssl = property_is(settings, "security.protocol", "sasl_ssl");
    struct security_config config = {
        .uses_tls = sasl_ssl || property_is(settings, "security.protocol", "ssl"),
        .verifies_host = verifies_certificate(settings) &&
                         !property_is(settings, "ssl.endpoint.identification.algorithm", "none"),
    };
    if (sasl_ssl || property_is(settings, "security.protocol", "sasl_plaintext")) {
        config.login =
            login_config_of(settings->upstream.credentials, settings->upstream.credential_count);
        config.login.mechanism = config.login.mechanism != NULL ? config.login.mechanism : "";
    }
    return config;
}

struct login_config security_config_relay_login(const struct settings *settings)
{
    return login_config_of(settings->upstream.relay_credentials,
                           settings->upstream.relay_credential_count);
}

bool security_config_check(const struct settings *settings, struct failure *failure)
{
    static const char *const identities[] = {"sasl.username", "sasl.oauthbearer.token.endpoint.url",
                                             "sasl.aws.role.arn", "sasl.kerberos.keytab"};
    struct security_config config = security_config_of(settings);
    if (config.login.mechanism != NULL && !login_config_check(&config.login, failure)) {
        return false;
    }
    for (size_t i = 0; config.login.mechanism == NULL && i < COUNT_OF(identities); i++) {
        if (property_of(settings, identities[i]) != NULL) {
            return failure_set(failure,
                               "%s would not be used; set sasl.mechanism, and leave out "
                               "security.protocol or make it a SASL one",
                               identities[i]);
        }
    }
    if (config.uses_tls != settings->upstream.tls.enabled) {
        return failure_set(failure,
                           "security.protocol is %s, but upstream.tls.enabled is %s; "
                           "holdfast and its clients reach the same ports, so they must agree",
                           property_of(settings, "security.protocol"),
                           config.uses_tls ? "false" : "true");
    }
    return true;
}

static bool use_crl_location(SSL_CTX *context, const char *path)
{
    return SSL_CTX_load_verify_file(context, path) == 1 &&
           X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_CRL_CHECK) == 1;
}

static bool use_certificate_location(SSL_CTX *context, const char *path)
{
    return SSL_CTX_use_certificate_chain_file(context, path) == 1;
}

static bool use_key_location(SSL_CTX *context, const char *path)
{
    return SSL_CTX_use_PrivateKey_file(context, path, SSL_FILETYPE_PEM) == 1;
}

static bool use_key_pem(SSL_CTX *context, const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    EVP_PKEY *key =
        PEM_read_bio_PrivateKey(text, NULL, NULL, SSL_CTX_get_default_passwd_cb_userdata(context));
    bool ok = key != NULL && SSL_CTX_use_PrivateKey(context, key) == 1;
    EVP_PKEY_free(key);
    BIO_free(text);
    return ok;
}

static bool use_keystore(SSL_CTX *context, const char *path)
{
    BIO *file = BIO_new_file(path, "rb");
    PKCS12 *store = file != NULL ? d2i_PKCS12_bio(file, NULL) : NULL;
    const char *password = SSL_CTX_get_default_passwd_cb_userdata(context);
    EVP_PKEY *key = NULL;
    X509 *certificate = NULL;
    STACK_OF(X509) *chain = NULL;
    bool ok = store != NULL && PKCS12_parse(store, password, &key, &certificate, &chain) == 1 &&
              certificate != NULL &&
              SSL_CTX_use_cert_and_key(context, certificate, key, chain, 1) == 1;
    sk_X509_pop_free(chain, X509_free);
    X509_free(certificate);
    EVP_PKEY_free(key);
    PKCS12_free(store);
    BIO_free(file);
    return ok;
}

static const struct {
    const char *name;
    bool (*use)(SSL_CTX *context, const char *value);
    const char *password_name;
} materials[] = {
    {"ssl.ca.location", tls_trust_location, NULL},
    {"ssl.ca.pem", tls_trust_pem, NULL},
    {"ssl.crl.location", use_crl_location, NULL},
    {"ssl.certificate.location", use_certificate_location, NULL},
    {"ssl.certificate.pem", tls_present_pem, NULL},
    {"ssl.key.location", use_key_location, "ssl.key.password"},
    {"ssl.key.pem", use_key_pem, "ssl.key.password"},
    {"ssl.keystore.location", use_keystore, "ssl.keystore.password"},
};

static bool use_materials(SSL_CTX *context, const struct settings *settings,
                          struct failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(materials); i++) {
        const char *name = materials[i].name;
        const char *value = property_of(settings, name);
        const char *password = materials[i].password_name != NULL
                                   ? property_of(settings, materials[i].password_name)
                                   : NULL;
        SSL_CTX_set_default_passwd_cb_userdata(context, password != NULL ? (char *)password : "");
        ERR_clear_error();
        if (value != NULL && !materials[i].use(context, value)) {
            bool is_path = slice_ends_with(slice_of(name), slice_of(".location"));
            tls_failure(NULL, failure);
            return failure_wrap(failure, "cannot load %s%s%s", name, is_path ? " " : "",
                                is_path ? value : "");
        }
    }
    return (SSL_CTX_get0_certificate(context) == NULL &&
            SSL_CTX_get0_privatekey(context) == NULL) ||
           SSL_CTX_check_private_key(context) == 1 ||
           failure_set(failure, "ssl.certificate.location and ssl.key.location must both be set, "
                                "and belong together");
}

SSL_CTX *security_config_tls_context(const struct settings *settings, struct failure *failure)
{
    /* This is the relay's context without the relay's certificate. */
    struct upstream_tls_settings shared = settings->upstream.tls;
    shared.certificate = shared.key = NULL;
    SSL_CTX *context = tls_upstream_context(&shared, failure);
    if (context == NULL) {
        return NULL;
    }
    if (property_of(settings, "ssl.ca.location") != NULL ||
        property_of(settings, "ssl.ca.pem") != NULL) {
        SSL_CTX_set_cert_store(context, X509_STORE_new());
    }
    if (!verifies_certificate(settings)) {
        SSL_CTX_set_verify(context, SSL_VERIFY_NONE, NULL);
    }
    bool ok = use_materials(context, settings, failure);
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    ERR_clear_error();
    if (!ok) {
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}

char *security_config_principal(const struct settings *settings)
{
    struct security_config config = security_config_of(settings);
    if (config.login.kind == LOGIN_KIND_PASSWORD) {
        return mem_string(config.login.username);
    }
    if (config.login.kind == LOGIN_KIND_KERBEROS) {
        return slice_to_string(kerberos_short_name(&config.login));
    }
    struct failure ignored;
    SSL_CTX *context = config.uses_tls ? security_config_tls_context(settings, &ignored) : NULL;
    X509 *certificate = context != NULL ? SSL_CTX_get0_certificate(context) : NULL;
    char *subject = certificate != NULL ? tls_subject(certificate) : NULL;
    SSL_CTX_free(context);
    return subject != NULL ? subject : mem_string("ANONYMOUS");
}
