/*
 * tls: OpenSSL contexts for each side of the relay, and the checks that go with them.
 *
 * Ownership  Contexts are counted by OpenSSL. A session keeps its own, so one that a reload
 *            replaces lives until its last connection closes. Release with SSL_CTX_free.
 * Threads    Any.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/failure.h"
#include "base/settings.h"

MUST_USE SSL_CTX *tls_listener_context(const struct listener_tls_settings *settings,
                                       struct failure *failure);
MUST_USE SSL_CTX *tls_admin_context(const struct admin_tls_settings *settings,
                                    struct failure *failure);
MUST_USE SSL_CTX *tls_upstream_context(const struct upstream_tls_settings *settings,
                                       struct failure *failure);

/* A context that only holds a certificate, its chain and its key. `key` may be NULL. */
MUST_USE SSL_CTX *tls_identity_context(const char *certificate, const char *key,
                                       struct failure *failure);

/* These add to a context. A location is a PEM file, a folder of them, or "probe" for the system's,
 * as in librdkafka. On false, tls_failure has the cause. */
MUST_USE bool tls_trust_location(SSL_CTX *context, const char *path);
MUST_USE bool tls_trust_pem(SSL_CTX *context, const char *pem);
MUST_USE bool tls_present_pem(SSL_CTX *context, const char *pem);

/* Sets the server name to send and, with `verify`, the name or IP that the certificate must have.
 */
MUST_USE bool tls_expect_host(SSL *session, const char *host, bool verify);

/* The subject of a verified client certificate as Kafka writes it (RFC 2253), or NULL. The
 * caller frees it. */
MUST_USE char *tls_peer_subject(const SSL *session);
MUST_USE char *tls_subject(const X509 *certificate);
MUST_USE char *tls_name_text(const X509_NAME *name);

/* Whether this listener would now accept the certificate that the session's client has shown. */
MUST_USE bool tls_verify_client_again(const SSL *session, SSL_CTX *listener,
                                      struct failure *failure);

/* Empties this thread's OpenSSL error queue into `failure`, and returns false. `session` may be
 * NULL. */
bool tls_failure(const SSL *session, struct failure *failure);
