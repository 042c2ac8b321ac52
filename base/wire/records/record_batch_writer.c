#include "base/wire/records/record_batch_writer.h"

#include "base/wire/records/batch_header.h"
#include "base/wire/records/batch_reader.h"

enum {
    COMPRESSED_BYTES_MIN = 512
};

/* A record starts with its size, so it is measured first, and then written with no more checks. */

static size_t varint_size(int64_t value)
{
    return uvarint_size(zigzag_encode(value));
}

static uint8_t *put_varint(uint8_t *at, int64_t value)
{
    return uvarint_encode(at, zigzag_encode(value));
}

static size_t bytes_size(struct slice bytes)
{
    return varint_size((int64_t)bytes.size) + bytes.size; /* null's -1 takes as much as 0 */
}

static uint8_t *put_bytes(uint8_t *at, struct slice bytes)
{
    at = put_varint(at, bytes.data != NULL ? (int64_t)bytes.size : -1);
    return bytes.data != NULL ? mempcpy(at, bytes.data, bytes.size) : at;
}

struct addition {
    const struct record *record;
    const struct record_header *added;
    size_t added_count;
};

/* The record's own headers and then the added ones. NULL for one that is replaced. */
static const struct record_header *header_at(const struct addition *a, size_t index)
{
    if (index >= a->record->header_count) {
        return &a->added[index - a->record->header_count];
    }
    for (size_t i = 0; i < a->added_count; i++) {
        if (slice_equal(a->added[i].name, a->record->headers[index].name)) {
            return NULL;
        }
    }
    return &a->record->headers[index];
}

/* Writes a record up to its key, and returns the room for the `size` bytes from there on. */
static inline uint8_t *begin_record(struct batch_writer *batch, int64_t offset,
                                    int64_t timestamp_ms, uint8_t codec, size_t size)
{
    CHECK(batch_writer_reaches(batch, offset) &&
          (batch->count == 0 || offset > batch->last_offset));
    if (batch->count++ == 0) {
        batch->start = batch->out->size;
        (void)buffer_reserve(batch->out, BATCH_HEADER_BYTES);
        batch->out->size += BATCH_HEADER_BYTES;
        batch->first_offset = offset;
        batch->first_timestamp_ms = timestamp_ms;
        batch->max_timestamp_ms = timestamp_ms;
    }
    batch->last_offset = offset;
    batch->codec = codec != CODEC_NONE ? codec : batch->codec;
    if (timestamp_ms > batch->max_timestamp_ms) {
        batch->max_timestamp_ms = timestamp_ms;
    }
    int64_t offset_delta = offset - batch->first_offset;
    /* Producers choose timestamps, so the difference may wrap. Readers wrap it back. */
    int64_t timestamp_delta_ms =
        (int64_t)((uint64_t)timestamp_ms - (uint64_t)batch->first_timestamp_ms);
    size += 1 + varint_size(timestamp_delta_ms) + varint_size(offset_delta);
    size_t whole = varint_size((int64_t)size) + size;
    uint8_t *at = put_varint(buffer_reserve(batch->out, whole), (int64_t)size);
    batch->out->size += whole;
    *at++ = 0; /* attributes */
    return put_varint(put_varint(at, timestamp_delta_ms), offset_delta);
}

void batch_writer_add(struct batch_writer *batch, int64_t offset, const struct record *record,
                      const struct record_header *added, size_t added_count)
{
    const struct addition *a = &(struct addition){record, added, added_count};
    size_t size = bytes_size(record->key) + bytes_size(record->value);
    int64_t header_count = 0;
    for (size_t i = 0; i < record->header_count + a->added_count; i++) {
        const struct record_header *header = header_at(a, i);
        header_count += header != NULL;
        size += header != NULL ? bytes_size(header->name) + bytes_size(header->value) : 0;
    }
    size += varint_size(header_count);

    uint8_t *at = begin_record(batch, offset, record->timestamp_ms, record->codec, size);
    at = put_bytes(at, record->key);
    at = put_bytes(at, record->value);
    at = put_varint(at, header_count);
    for (size_t i = 0; i < record->header_count + a->added_count; i++) {
        const struct record_header *header = header_at(a, i);
        at = header != NULL ? put_bytes(put_bytes(at, header->name), header->value) : at;
    }
    CHECK(at == &batch->out->data[batch->out->size]);
}

struct encoded_headers batch_writer_encode_headers(const struct record_header *headers,
                                                   size_t count, struct buffer *out)
{
    size_t start = out->size;
    for (size_t i = 0; i < count; i++) {
        size_t size = bytes_size(headers[i].name) + bytes_size(headers[i].value);
        (void)put_bytes(put_bytes(buffer_reserve(out, size), headers[i].name), headers[i].value);
        out->size += size;
    }
    return (struct encoded_headers){slice_skip(buffer_slice(out), start), count};
}

void batch_writer_copy(struct batch_writer *batch, int64_t offset, const struct record *first,
                       uint32_t index, struct encoded_headers added)
{
    const struct stored_batch *stored = first->batch;
    const uint32_t *position = &stored->positions[first->offset - stored->base_offset + index];
    struct batch_reader b = {{&stored->records.data[position[0]], position[1] - position[0]},
                             false};
    (void)batch_reader_varint(&b);  /* its size */
    (void)batch_reader_take(&b, 1); /* attributes */
    uint64_t timestamp_ms = (uint64_t)stored->timestamp_ms + (uint64_t)batch_reader_varint(&b);
    (void)batch_reader_varint(&b); /* its offset */
    struct slice key_and_value = b.rest;
    (void)batch_reader_nullable(&b, batch_reader_varint(&b));
    (void)batch_reader_nullable(&b, batch_reader_varint(&b));
    key_and_value.size -= b.rest.size;
    int64_t header_count = batch_reader_varint(&b) + (int64_t)added.count;
    uint8_t *at = begin_record(
        batch, offset, first->is_log_append_time ? first->timestamp_ms : (int64_t)timestamp_ms,
        first->codec,
        key_and_value.size + varint_size(header_count) + b.rest.size + added.bytes.size);
    at = put_varint(mempcpy(at, key_and_value.data, key_and_value.size), header_count);
    at = b.rest.size > 0 ? mempcpy(at, b.rest.data, b.rest.size) : at;
    if (added.count > 0) {
        memcpy(at, added.bytes.data, added.bytes.size);
    }
}

struct batch_writer batch_writer_start(struct buffer *out)
{
    return (struct batch_writer){.out = out};
}

bool batch_writer_reaches(const struct batch_writer *batch, int64_t offset)
{
    return batch->count == 0 || offset - batch->first_offset <= INT32_MAX;
}

/* Returns the codec that the batch then has. */
static enum codec compress_batch(struct batch_writer *batch)
{
    struct slice plain = slice_skip(buffer_slice(batch->out), batch->start + BATCH_HEADER_BYTES);
    if (batch->compressor == NULL || batch->codec == CODEC_NONE ||
        plain.size < COMPRESSED_BYTES_MIN) {
        return CODEC_NONE;
    }
    struct buffer packed = {0};
    compress_records(batch->compressor, batch->codec, plain, &packed);
    bool is_smaller = packed.size < plain.size;
    if (is_smaller) {
        batch->out->size -= plain.size;
        buffer_append(batch->out, buffer_slice(&packed));
    }
    buffer_fini(&packed);
    return is_smaller ? batch->codec : CODEC_NONE;
}

void batch_writer_finish(struct batch_writer *batch)
{
    if (batch->count == 0) {
        return;
    }
    enum codec codec = compress_batch(batch);
    const struct batch_header header = {
        .base_offset = batch->first_offset,
        .attributes =
            (uint16_t)(codec | (batch->is_log_append_time ? BATCH_ATTRIBUTE_LOG_APPEND_TIME : 0)),
        .last_offset_delta = (int32_t)(batch->last_offset - batch->first_offset),
        .base_timestamp_ms = batch->first_timestamp_ms,
        .max_timestamp_ms = batch->max_timestamp_ms,
        .record_count = batch->count,
    };
    batch_header_encode(&header, batch->out, batch->start);
    *batch = (struct batch_writer){.out = batch->out, .compressor = batch->compressor};
}
