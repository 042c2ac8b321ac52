#include "proxy/fleet/peer_tls.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "base/net/tls.h"

enum {
    KEY_BYTES = SHA256_DIGEST_LENGTH,
    KEY_NAME_SIZE = 17,
};

struct peer_tls {
    atomic_uint references;
    SSL_CTX *contexts[2]; /* by role */
    char *secrets[2];
    size_t secret_count; /* 0 with certificates */
};

/* A key's name travels in the clear, and lets the listener tell which of its keys is meant. */
static void name_key(const uint8_t key[KEY_BYTES], char name[KEY_NAME_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(key, KEY_BYTES, digest);
    for (size_t i = 0; i < KEY_NAME_SIZE / 2; i++) {
        snprintf(name + 2 * i, 3, "%02x", digest[i]);
    }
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
static void use_keys(struct peer_tls *tls, const struct fleet_settings *settings)
{
    tls->secrets[tls->secret_count++] =
        mem_string(settings->secret != NULL ? settings->secret : "");
    if (settings->other_secret != NULL) {
        tls->secrets[tls->secret_count++] = mem_string(settings->other_secret);
    }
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

struct peer_tls *peer_tls_new(const struct fleet_settings *settings, struct failure *failure)
{
    const struct listener_tls_settings listener = {
        .certificate = settings->tls_certificate,
        .key = settings->tls_key,
        .client_ca = settings->tls_ca,
        .client_auth = CLIENT_AUTH_REQUIRED,
        .min_version = TLS_VERSION_1_3,
    };
    const struct upstream_tls_settings connector = {
        .certificate = settings->tls_certificate,
        .key = settings->tls_key,
        .ca = settings->tls_ca,
        .min_version = TLS_VERSION_1_3,
    };
    struct peer_tls *tls = mem_alloc(sizeof *tls);
    tls->references = 1;
    tls->contexts[PEER_TLS_LISTENER] = tls_listener_context(&listener, failure);
    if (tls->contexts[PEER_TLS_LISTENER] != NULL && settings->tls_certificate != NULL) {
        tls->contexts[PEER_TLS_CONNECTOR] = tls_upstream_context(&connector, failure);
    } else if (tls->contexts[PEER_TLS_LISTENER] != NULL) {
        use_keys(tls, settings);
    }
    if (tls->contexts[PEER_TLS_CONNECTOR] == NULL) {
        peer_tls_release(tls);
        return NULL;
    }
    return tls;
}

struct peer_tls *peer_tls_retain(struct peer_tls *tls)
{
    atomic_fetch_add(&tls->references, 1);
    return tls;
}

void peer_tls_release(struct peer_tls *tls)
{
    if (tls == NULL || atomic_fetch_sub(&tls->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(tls->contexts); i++) {
        SSL_CTX_free(tls->contexts[i]);
    }
    for (size_t i = 0; i < tls->secret_count; i++) {
        free(tls->secrets[i]);
    }
    free(tls);
}

SSL_CTX *peer_tls_context(const struct peer_tls *tls, enum peer_tls_role role)
{
    return tls->contexts[role];
}

void peer_tls_prepare(const struct peer_tls *tls, SSL *session, struct uuid peer_token,
                      struct peer_tls_keys *keys)
{
    keys->count = tls->secret_count;
    for (size_t i = 0; i < keys->count; i++) {
        const char *secret = tls->secrets[i];
        CHECK(HMAC(EVP_sha256(), peer_token.bytes, sizeof peer_token.bytes, (const uint8_t *)secret,
                   strlen(secret), keys->keys[i], NULL) != NULL);
    }
    SSL_set_app_data(session, keys);
}
