/*
 * header: frames, and the request and response headers that open them.
 *
 * A frame is an int32 size and that many bytes: a header, then a body.
 *
 * Message files all have one shape. `X_decode(reader, version, arena, message)` fills a struct
 * from a body and returns whether it was well formed; the cause is then in the reader. Slices
 * point into the body, and arrays into the arena. `X_encode(message, version, out)` appends a body.
 * A message that is both read and written, or that has a topic_list, is a table: see schema.h.
 */
#pragma once

#include "base/wire/api.h"

enum {
    FRAME_PREFIX_BYTES = 4
};

struct request_header {
    enum api_key api_key;
    int16_t version;
    int32_t correlation_id;
    struct slice client_id; /* may be null */
};

/* Reads the fields that every version has. The key is whatever was sent: look it up. */
void request_header_decode_start(struct reader *r, struct request_header *header);

/* Reads the rest, for a known key, and leaves `r` ready for the body. */
void request_header_decode_rest(struct reader *r, struct request_header *header);

/* Reads a response's header and leaves `r` ready for the body. Returns the correlation id. */
int32_t response_header_decode(struct reader *r, enum api_key key, int16_t version);

/* These append a frame's size and header. The caller follows them with a body of that size. */
void request_head_encode(const struct request_header *header, size_t body_size, struct buffer *out);
void response_head_encode(const struct request_header *request, size_t body_size,
                          struct buffer *out);

/* Overwrites the version in a request frame that starts at its size. */
void request_patch_version(uint8_t *frame, int16_t version);
