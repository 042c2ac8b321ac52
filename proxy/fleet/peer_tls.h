/*
 * peer_tls: how the two ends of a peer connection know each other. It is always TLS 1.3, so nothing
 * on it can be read, forged or replayed.
 *
 * With certificates, each end checks the other's against fleet.tls.ca. Otherwise the key is a
 * pre-shared one, made from fleet.secret and the listener's token. A token is random and is
 * published only in the store. So even with no secret, a process that cannot read the store is no
 * peer.
 *
 * Ownership  Counted references. A session keeps what it needs.
 * Threads    Any.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/failure.h"
#include "base/settings.h"
#include "base/uuid.h"

enum peer_tls_role {
    PEER_TLS_CONNECTOR,
    PEER_TLS_LISTENER,
};

/* The keys of one session, which its handshake reads. */
struct peer_tls_keys {
    uint8_t keys[2][32];
    size_t count;
};

/* Reads the certificates, if there are any. */
MUST_USE struct peer_tls *peer_tls_new(const struct fleet_settings *settings,
                                       struct failure *failure);
struct peer_tls *peer_tls_retain(struct peer_tls *tls);
void peer_tls_release(struct peer_tls *tls); /* takes NULL */

SSL_CTX *peer_tls_context(const struct peer_tls *tls, enum peer_tls_role role);

/* Readies a session of that context. `keys` must last until its handshake has ended. */
void peer_tls_prepare(const struct peer_tls *tls, SSL *session, struct uuid peer_token,
                      struct peer_tls_keys *keys);
