#include "base/wire/sasl.h"

bool sasl_handshake_request_decode(struct reader *r, struct slice *mechanism)
{
    *mechanism = reader_string(r);
    return reader_ok(r);
}

void sasl_handshake_request_encode(struct slice mechanism, struct buffer *out)
{
    writer_string(&(struct writer){out, false}, mechanism);
}

bool sasl_handshake_response_decode(struct reader *r, struct sasl_response *response)
{
    *response = (struct sasl_response){.error_code = reader_int16(r)};
    return reader_ok(r);
}

bool sasl_authenticate_request_decode(struct reader *r, struct slice *token)
{
    *token = reader_bytes(r);
    return reader_ok(r);
}

void sasl_authenticate_request_encode(struct slice token, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_SASL_AUTHENTICATE, version, out);
    writer_bytes(&w, token);
    writer_tags(&w);
}

bool sasl_authenticate_response_decode(struct reader *r, struct sasl_response *response)
{
    response->error_code = reader_int16(r);
    response->error_message = reader_nullable_string(r);
    response->token = reader_bytes(r);
    return reader_ok(r);
}
