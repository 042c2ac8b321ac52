#include "base/wire/records/record_batch_writer.h"

#include "base/wire/records/batch_header.h"
#include "base/wire/varint.h"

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
    int64_t offset_delta;
    int64_t timestamp_delta_ms;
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

static void put_record(struct buffer *out, const struct addition *a)
{
    const struct record *record = a->record;
    size_t size = 1 + varint_size(a->timestamp_delta_ms) + varint_size(a->offset_delta) +
                  bytes_size(record->key) + bytes_size(record->value);
    int64_t header_count = 0;
    for (size_t i = 0; i < record->header_count + a->added_count; i++) {
        const struct record_header *header = header_at(a, i);
        header_count += header != NULL;
        size += header != NULL ? bytes_size(header->name) + bytes_size(header->value) : 0;
    }
    size += varint_size(header_count);

    size_t whole = varint_size((int64_t)size) + size;
    uint8_t *at = put_varint(buffer_reserve(out, whole), (int64_t)size);
    *at++ = 0; /* attributes */
    at = put_varint(at, a->timestamp_delta_ms);
    at = put_varint(at, a->offset_delta);
    at = put_bytes(at, record->key);
    at = put_bytes(at, record->value);
    at = put_varint(at, header_count);
    for (size_t i = 0; i < record->header_count + a->added_count; i++) {
        const struct record_header *header = header_at(a, i);
        at = header != NULL ? put_bytes(put_bytes(at, header->name), header->value) : at;
    }
    out->size += whole;
    CHECK(at == &out->data[out->size]);
}

struct batch_writer batch_writer_start(struct buffer *out)
{
    return (struct batch_writer){.out = out};
}

bool batch_writer_reaches(const struct batch_writer *batch, int64_t offset)
{
    return batch->count == 0 || offset - batch->first_offset <= INT32_MAX;
}

void batch_writer_add(struct batch_writer *batch, int64_t offset, const struct record *record,
                      const struct record_header *added, size_t added_count)
{
    CHECK(batch_writer_reaches(batch, offset) &&
          (batch->count == 0 || offset > batch->last_offset));
    if (batch->count++ == 0) {
        batch->start = batch->out->size;
        (void)buffer_reserve(batch->out, BATCH_HEADER_BYTES);
        batch->out->size += BATCH_HEADER_BYTES;
        batch->first_offset = offset;
        batch->first_timestamp_ms = record->timestamp_ms;
        batch->max_timestamp_ms = record->timestamp_ms;
    }
    batch->last_offset = offset;
    batch->codec = record->codec != CODEC_NONE ? record->codec : batch->codec;
    if (record->timestamp_ms > batch->max_timestamp_ms) {
        batch->max_timestamp_ms = record->timestamp_ms;
    }
    struct addition addition = {
        .record = record,
        .added = added,
        .added_count = added_count,
        .offset_delta = offset - batch->first_offset,
        /* Producers choose timestamps, so the difference may wrap. Readers wrap it back. */
        .timestamp_delta_ms =
            (int64_t)((uint64_t)record->timestamp_ms - (uint64_t)batch->first_timestamp_ms),
    };
    put_record(batch->out, &addition);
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
