#include "proxy/fleet/peer_tls.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/net/tls.h"
#include "base/sha256.h"

enum {
    KEY_BYTES = SHA256_DIGEST_LENGTH,
    KEY_NAME_SIZE = 17,
};

/* A key's name travels in the clear, and lets the listener tell which of its keys is meant. */
static void name_key(const uint8_t key[KEY_BYTES], char name[KEY_NAME_SIZE])
{
    sha256_hex((struct slice){key, KEY_BYTES}, name, KEY_NAME_SIZE);
}

static unsigned offer_key(SSL *session, const char *hint, char *name, unsigned name_size,
                          unsigned char *key, unsigned key_size)
{
    (void)hint;
    const struct peer_tls_keys *keys = SSL_get_app_data(session);
    CHECK(name_size >= KEY_NAME_SIZE && key_size >= KEY_BYTES);
    name_key(keys->keys[0], name);
    memcpy(key, keys->keys[0], KEY_BYTES);
    return KEY_BYTES;
}

static unsigned find_key(SSL *session, const char *wanted, unsigned char *key, unsigned key_size)
{
    const struct peer_tls_keys *keys = SSL_get_app_data(session);
    CHECK(key_size >= KEY_BYTES);
    for (size_t i = 0; i < keys->count; i++) {
        char name[KEY_NAME_SIZE];
        name_key(keys->keys[i], name);
        if (strcmp(name, wanted) == 0) {
            memcpy(key, keys->keys[i], KEY_BYTES);
            return KEY_BYTES;
        }
    }
    return 0;
}

/* The listener has no certificate and the connector trusts none, so only the key can succeed. */
static void use_keys(struct peer_tls *tls)
{
    SSL_CTX *connector = tls->contexts[PEER_TLS_CONNECTOR] = SSL_CTX_new(TLS_client_method());
    CHECK(connector != NULL);
    SSL_CTX_set_min_proto_version(connector, TLS1_3_VERSION);
    SSL_CTX_set_options(connector, SSL_CTX_get_options(tls->contexts[PEER_TLS_LISTENER]));
    SSL_CTX_set_mode(connector, SSL_CTX_get_mode(tls->contexts[PEER_TLS_LISTENER]));
    SSL_CTX_set_read_ahead(connector, 1);
    SSL_CTX_set_verify(connector, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_psk_client_callback(connector, offer_key);
    SSL_CTX_set_psk_server_callback(tls->contexts[PEER_TLS_LISTENER], find_key);
    for (size_t i = 0; i < COUNT_OF(tls->contexts); i++) {
        /* OpenSSL ties a key from these callbacks to SHA-256. */
        CHECK(SSL_CTX_set_ciphersuites(tls->contexts[i], "TLS_AES_128_GCM_SHA256") == 1);
    }
}

bool peer_tls_init(struct peer_tls *tls, const struct settings *settings, struct failure *failure)
{
    const struct fleet_settings *fleet = &settings->fleet;
    const struct listener_tls_settings listener = {
        .certificate = fleet->tls_certificate,
        .key = fleet->tls_key,
        .client_ca = fleet->tls_ca,
        .client_auth = CLIENT_AUTH_REQUIRED,
        .min_version = TLS_VERSION_1_3,
    };
    const struct upstream_tls_settings connector = {
        .certificate = fleet->tls_certificate,
        .key = fleet->tls_key,
        .ca = fleet->tls_ca,
        .min_version = TLS_VERSION_1_3,
    };
    *tls = (struct peer_tls){.settings = settings_retain(settings)};
    tls->contexts[PEER_TLS_LISTENER] = tls_listener_context(&listener, failure);
    if (tls->contexts[PEER_TLS_LISTENER] != NULL && fleet->tls_certificate != NULL) {
        tls->contexts[PEER_TLS_CONNECTOR] = tls_upstream_context(&connector, failure);
    } else if (tls->contexts[PEER_TLS_LISTENER] != NULL) {
        use_keys(tls);
    }
    if (tls->contexts[PEER_TLS_CONNECTOR] == NULL) {
        peer_tls_fini(tls);
        return false;
    }
    return true;
}

void peer_tls_fini(struct peer_tls *tls)
{
    SSL_CTX_free(tls->contexts[PEER_TLS_CONNECTOR]);
    SSL_CTX_free(tls->contexts[PEER_TLS_LISTENER]);
    settings_release(tls->settings);
    *tls = (struct peer_tls){0};
}

void peer_tls_secure(const struct peer_tls *tls, struct transport *transport,
                     enum peer_tls_role role, struct uuid peer_token, struct peer_tls_keys *keys)
{
    const struct fleet_settings *fleet = &tls->settings->fleet;
    const char *secrets[] = {fleet->secret != NULL ? fleet->secret : "", fleet->other_secret};
    for (size_t i = 0; i < COUNT_OF(secrets) && secrets[i] != NULL; i++) {
        keys->count = i + 1;
        CHECK(HMAC(EVP_sha256(), peer_token.bytes, sizeof peer_token.bytes,
                   (const uint8_t *)secrets[i], strlen(secrets[i]), keys->keys[i], NULL) != NULL);
    }
    transport_secure(transport, tls->contexts[role]);
    SSL_set_app_data(transport->tls, keys);
}
