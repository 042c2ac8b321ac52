#include "base/wire/header.h"

void request_header_decode_start(struct reader *r, struct request_header *header)
{
    header->api_key = (enum api_key)(uint16_t)reader_int16(r);
    header->version = reader_int16(r);
    header->correlation_id = reader_int32(r);
}

void request_header_decode_rest(struct reader *r, struct request_header *header)
{
    r->flexible = false; /* the client id keeps its old form in every version */
    header->client_id = reader_nullable_string(r);
    r->flexible = api_is_flexible(header->api_key, header->version);
    reader_tags(r);
}

/* A client reads the response to ApiVersions before it knows which headers the broker has. */
static bool response_header_has_tags(enum api_key key, int16_t version)
{
    return key != API_API_VERSIONS && api_is_flexible(key, version);
}

int32_t response_header_decode(struct reader *r, enum api_key key, int16_t version)
{
    int32_t correlation_id = reader_int32(r);
    r->flexible = response_header_has_tags(key, version);
    reader_tags(r);
    r->flexible = api_is_flexible(key, version);
    return correlation_id;
}

static void patch_size(struct buffer *out, size_t start, size_t body_size)
{
    size_t size = out->size - start - FRAME_PREFIX_BYTES + body_size;
    CHECK(size <= INT32_MAX);
    writer_patch_int32(out->data, start, (int32_t)size);
}

void request_head_encode(const struct request_header *header, size_t body_size, struct buffer *out)
{
    size_t start = out->size;
    struct writer w = {out, false};
    writer_int32(&w, 0);
    writer_int16(&w, (int16_t)header->api_key);
    writer_int16(&w, header->version);
    writer_int32(&w, header->correlation_id);
    writer_nullable_string(&w, header->client_id);
    w.flexible = api_is_flexible(header->api_key, header->version);
    writer_tags(&w);
    patch_size(out, start, body_size);
}

void response_head_encode(const struct request_header *request, size_t body_size,
                          struct buffer *out)
{
    size_t start = out->size;
    struct writer w = {out, response_header_has_tags(request->api_key, request->version)};
    writer_int32(&w, 0);
    writer_int32(&w, request->correlation_id);
    writer_tags(&w);
    patch_size(out, start, body_size);
}

void request_patch_version(uint8_t *frame, int16_t version)
{
    writer_patch_int16(frame, FRAME_PREFIX_BYTES + sizeof(int16_t), version);
}
