/*
 * peer_tls: how the two ends of a peer connection know each other. It is always TLS 1.3, so nothing
 * on it can be read, forged or replayed.
 *
 * With certificates, each end checks the other's against fleet.tls.ca. Otherwise the key is a
 * pre-shared one, made from fleet.secret and the listener's token. A token is random and is
 * published only in the store. So even with no secret, a process that cannot read the store is no
 * peer.
 *
 * Ownership  A session keeps what it needs.
 * Threads    Any, one at a time.
 */
#pragma once

#include "base/net/transport.h"
#include "base/settings.h"
#include "base/uuid.h"

enum peer_tls_role {
    PEER_TLS_CONNECTOR,
    PEER_TLS_LISTENER,
};

/* The keys of one session, which its handshake reads unless it uses certificates. */
struct peer_tls_keys {
    uint8_t keys[2][32];
    size_t count;
};

struct peer_tls {
    SSL_CTX *contexts[2];            /* by role */
    const struct settings *settings; /* for the secrets */
};

/* Reads the certificates, if there are any. On false, `tls` is zeroed. */
MUST_USE bool peer_tls_init(struct peer_tls *tls, const struct settings *settings,
                            struct failure *failure);
void peer_tls_fini(struct peer_tls *tls); /* takes a zeroed one */

/* Gives the transport its session. `keys` must last until the handshake has ended. */
void peer_tls_secure(const struct peer_tls *tls, struct transport *transport,
                     enum peer_tls_role role, struct uuid peer_token, struct peer_tls_keys *keys);
