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

/* It travels in the clear, and lets the listener tell which of its keys is meant. */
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

/* The listener has no certificate and the dialler trusts none, so only the key can succeed. */
static void use_keys(struct peer_tls *trust, const struct fleet_settings *settings)
{
    trust->secrets[trust->secret_count++] =
        mem_string(settings->secret != NULL ? settings->secret : "");
    if (settings->other_secret != NULL) {
        trust->secrets[trust->secret_count++] = mem_string(settings->other_secret);
    }
    SSL_CTX *dialler = trust->contexts[PEER_TLS_DIALLER] = SSL_CTX_new(TLS_client_method());
    CHECK(dialler != NULL);
    SSL_CTX_set_min_proto_version(dialler, TLS1_3_VERSION);
    SSL_CTX_set_options(dialler, SSL_CTX_get_options(trust->contexts[PEER_TLS_LISTENER]));
    SSL_CTX_set_mode(dialler, SSL_CTX_get_mode(trust->contexts[PEER_TLS_LISTENER]));
    SSL_CTX_set_read_ahead(dialler, 1);
    SSL_CTX_set_verify(dialler, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_psk_client_callback(dialler, offer_key);
    SSL_CTX_set_psk_server_callback(trust->contexts[PEER_TLS_LISTENER], find_key);
    for (size_t i = 0; i < COUNT_OF(trust->contexts); i++) {
        /* OpenSSL ties a key from these callbacks to SHA-256. */
        CHECK(SSL_CTX_set_ciphersuites(trust->contexts[i], "TLS_AES_128_GCM_SHA256") == 1);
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
    const struct upstream_tls_settings dialler = {
        .certificate = settings->tls_certificate,
        .key = settings->tls_key,
        .ca = settings->tls_ca,
        .min_version = TLS_VERSION_1_3,
    };
    struct peer_tls *trust = mem_alloc(sizeof *trust);
    trust->references = 1;
    trust->contexts[PEER_TLS_LISTENER] = tls_listener_context(&listener, failure);
    if (trust->contexts[PEER_TLS_LISTENER] != NULL && settings->tls_certificate != NULL) {
        trust->contexts[PEER_TLS_DIALLER] = tls_upstream_context(&dialler, failure);
    } else if (trust->contexts[PEER_TLS_LISTENER] != NULL) {
        use_keys(trust, settings);
    }
    if (trust->contexts[PEER_TLS_DIALLER] == NULL) {
        peer_tls_release(trust);
        return NULL;
    }
    return trust;
}

struct peer_tls *peer_tls_retain(struct peer_tls *trust)
{
    atomic_fetch_add(&trust->references, 1);
    return trust;
}

void peer_tls_release(struct peer_tls *trust)
{
    if (trust == NULL || atomic_fetch_sub(&trust->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(trust->contexts); i++) {
        SSL_CTX_free(trust->contexts[i]);
    }
    for (size_t i = 0; i < trust->secret_count; i++) {
        free(trust->secrets[i]);
    }
    free(trust);
}

SSL_CTX *peer_tls_context(const struct peer_tls *trust, enum peer_tls_role role)
{
    return trust->contexts[role];
}

void peer_tls_prepare(const struct peer_tls *trust, SSL *session, struct uuid pass,
                      struct peer_tls_keys *keys)
{
    keys->count = trust->secret_count;
    for (size_t i = 0; i < keys->count; i++) {
        const char *secret = trust->secrets[i];
        CHECK(HMAC(EVP_sha256(), pass.bytes, sizeof pass.bytes, (const uint8_t *)secret,
                   strlen(secret), keys->keys[i], NULL) != NULL);
    }
    SSL_set_app_data(session, keys);
}
