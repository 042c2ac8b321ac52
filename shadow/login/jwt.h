/*
 * jwt: reads a JSON Web Token's claims, and base64url. The signature is the broker's to check.
 *
 * Limits  The claims have at most 64 KiB, as encoded.
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* NULL for any other kind of token. Release with json_decref. */
MUST_USE json_t *jwt_claims(struct slice token);

/* Without padding. */
void base64url_encode(struct slice bytes, struct buffer *out);
