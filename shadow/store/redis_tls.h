/* redis_tls: TLS 1.2 or later to Redis, over a socket that does not block. */
#pragma once

#include <openssl/ssl.h>

#include "base/settings.h"

/* Whether the files that the settings name can be used. */
MUST_USE bool redis_tls_check(const struct store_settings *settings, struct failure *failure);

/* Will accept only a certificate for `host`. The files are read each time, so a renewed certificate
 * needs no reload. */
MUST_USE SSL *redis_tls_new(const struct store_settings *settings, int fd, const char *host,
                            struct failure *failure);

/* On false, call it again once the socket is ready, if errno is EAGAIN. */
MUST_USE bool redis_tls_shake_hands(SSL *tls, struct failure *failure);

/* Like send() and recv(). Fills in `failure` only when errno is EPROTO. */
ssize_t redis_tls_transfer(SSL *tls, bool sends, char *bytes, size_t size, struct failure *failure);
