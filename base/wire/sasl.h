/* sasl: SaslHandshake, versions 0-1, and SaslAuthenticate, versions 0-2. */
#pragma once

#include "base/wire/api.h"

struct sasl_response {
    int16_t error_code;
    struct slice error_message; /* SaslAuthenticate only, like the token */
    struct slice token;
};

MUST_USE bool sasl_handshake_request_decode(struct reader *r, struct slice *mechanism);
void sasl_handshake_request_encode(struct slice mechanism, struct buffer *out);
MUST_USE bool sasl_handshake_response_decode(struct reader *r, struct sasl_response *response);

MUST_USE bool sasl_authenticate_request_decode(struct reader *r, struct slice *token);
void sasl_authenticate_request_encode(struct slice token, int16_t version, struct buffer *out);
MUST_USE bool sasl_authenticate_response_decode(struct reader *r, struct sasl_response *response);
