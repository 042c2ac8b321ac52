/*
 * oauth: bearer tokens, from an OIDC provider by the client credentials grant (RFC 6749), or from a
 * file. A token may be a JWT or opaque.
 *
 * Limits   A token has at most 64 KiB.
 * Threads  Any but a relay loop.
 */
#pragma once

#include "base/net/call_ctx.h"
#include "base/net/http_client.h"
#include "shadow/login/credential.h"
#include "shadow/login/login_config.h"

/* Both fill in `credential`. A failure quotes neither a secret nor a token. */
MUST_USE bool oauth_request_token(const struct login_config *config, struct credential *credential,
                                  struct call_ctx *ctx);
MUST_USE bool oauth_read_token_file(const struct login_config *config,
                                    struct credential *credential, struct call_ctx *ctx);

/* The token endpoint's response. No I/O. */
MUST_USE bool oauth_take_response(const struct http_result *result, const char *secret,
                                  struct credential *credential, struct failure *failure);
