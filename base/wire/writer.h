/*
 * writer: appends Kafka's field types to a buffer. It mirrors the reader, and cannot fail.
 */
#pragma once

#include "base/buffer_refs.h"
#include "base/uuid.h"
#include "base/wire/reader.h"

struct writer {
    struct buffer *out;
    bool flexible;
};

/* Bytes that are made in their place, which spares a copy. A zeroed source has none. */
struct byte_source {
    void (*append)(const void *context, struct buffer *out);
    const void *context;
    size_t likely_size;       /* a poor guess costs that copy after all */
    struct buffer_refs *refs; /* of `out`, if `append` adds to them */
};

void writer_raw(struct writer *w, struct slice bytes);
void writer_bool(struct writer *w, bool value);
void writer_int8(struct writer *w, int8_t value);
void writer_int16(struct writer *w, int16_t value);
void writer_int32(struct writer *w, int32_t value);
void writer_int64(struct writer *w, int64_t value);
void writer_uvarint(struct writer *w, uint32_t value);
void writer_uuid(struct writer *w, struct uuid id);

/* The plain forms write null as empty. A string is cut at Kafka's limit of 32,767 bytes. */
void writer_string(struct writer *w, struct slice text);
void writer_nullable_string(struct writer *w, struct slice text);
void writer_bytes(struct writer *w, struct slice bytes);
void writer_nullable_bytes(struct writer *w, struct slice bytes);
void writer_bytes_from(struct writer *w, struct byte_source source);

void writer_array(struct writer *w, size_t count);
void writer_null_array(struct writer *w);
void writer_null_arrays(struct writer *w, int count);
void writer_strings(struct writer *w, const struct slice *strings, size_t count);
void writer_int32_list(struct writer *w, struct int32_list list);

/* Ends a structure that has no tagged fields. */
void writer_tags(struct writer *w);

struct int32_list int32_list_of(struct arena *arena, const int32_t *values, size_t count);

/* Overwrite a field in bytes that are already there. */
void writer_patch_int16(uint8_t *bytes, size_t offset, int16_t value);
void writer_patch_int32(uint8_t *bytes, size_t offset, int32_t value);
