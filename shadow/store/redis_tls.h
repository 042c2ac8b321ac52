/* redis_tls: the OpenSSL session for Redis, of TLS 1.2 or later, from the store's settings. */
#pragma once

#include <openssl/ssl.h>

#include "base/settings.h"

/* Whether the files that the settings name can be used. */
MUST_USE bool redis_tls_check(const struct store_settings *settings, struct failure *failure);

/* Will accept only a certificate for `host`. The files are read each time, so a renewed certificate
 * needs no reload. */
MUST_USE SSL *redis_tls_new(const struct store_settings *settings, const char *host,
                            struct failure *failure);
