/*
 * peer_tls: how the two ends of a peer connection know each other. It is always TLS 1.3, so nothing
 * on it can be read, forged or replayed.
 *
 * With certificates, each end checks the other's against fleet.tls.ca. Otherwise the key is a
 * pre-shared one, made from fleet.secret and the listener's pass. A pass is random and is published
 * only in the store. So even with no secret, a process that cannot read the store is no peer.
 *
 * Ownership  Counted references. A session keeps what it needs.
 * Threads    Any.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/failure.h"
#include "base/settings.h"
#include "base/uuid.h"

enum trust_role {
    TRUST_DIALLER,
    TRUST_LISTENER,
};

/* The keys of one session, which its handshake reads. */
struct trust_keys {
    uint8_t keys[2][32];
    size_t count;
};

/* Reads the certificates, if there are any. */
MUST_USE struct trust *trust_new(const struct fleet_settings *settings, struct failure *failure);
struct trust *trust_retain(struct trust *trust);
void trust_release(struct trust *trust); /* takes NULL */

SSL_CTX *trust_context(const struct trust *trust, enum trust_role role);

/* Readies a session of that context. `keys` must last until its handshake has ended. */
void trust_prepare(const struct trust *trust, SSL *session, struct uuid pass,
                   struct trust_keys *keys);
