/*
 * security_config: how holdfast's own connections are secured, read from `upstream.credentials` as
 * librdkafka reads it, so that the client and librdkafka are one principal.
 *
 * They never use the relay certificate. Where the credentials do not say, TLS and the CA follow
 * `upstream.tls`, and SASL is on when a mechanism is named.
 */
#pragma once

#include <openssl/ssl.h>

#include "shadow/login/login_config.h"

struct security_config {
    bool uses_tls;
    bool verifies_host;
    struct login_config login; /* its mechanism is NULL without SASL */
};

/* Its strings are the settings'. */
struct security_config security_config_of(const struct settings *settings);

/* The login of `upstream.relay_credentials`, whose kind is LOGIN_KIND_NONE without them. */
struct login_config security_config_relay_login(const struct settings *settings);

/* Whether the credentials are complete, and of a kind that the client has. Opens no file. */
MUST_USE bool security_config_check(const struct settings *settings, struct failure *failure);

/* The name that ACLs know holdfast by as far as the settings tell, unless the brokers map it: its
 * user or Kerberos name, else its certificate's subject, else ANONYMOUS. The caller frees it. */
MUST_USE char *security_config_principal(const struct settings *settings);

/* A context with holdfast's own certificate, if it has one. Release with SSL_CTX_free. */
MUST_USE SSL_CTX *security_config_tls_context(const struct settings *settings,
                                              struct failure *failure);
