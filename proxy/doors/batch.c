#include "proxy/doors/batch.h"

#include <isa-l/crc.h>

#include "proxy/wire/writer.h"

enum {
    HEAD_BYTES = 61,
    LENGTH_END = 12, /* the length counts from here */
    CRC_OFFSET = 17,
    CRC_END = 21, /* and the checksum from here */
    MAGIC = 2,
};

static uint64_t zigzag(int64_t value)
{
    return value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
}

/* These return the bytes that a field takes, and write it unless `out` is NULL. */

static size_t put_varint(struct buffer *out, int64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    uint64_t rest = zigzag(value);
    for (; rest >= 0x80; rest >>= 7) {
        bytes[size++] = (uint8_t)(rest | 0x80);
    }
    bytes[size++] = (uint8_t)rest;
    if (out != NULL) {
        buffer_append(out, (struct slice){bytes, size});
    }
    return size;
}

static size_t put_bytes(struct buffer *out, struct slice bytes)
{
    size_t size = put_varint(out, bytes.data != NULL ? (int64_t)bytes.size : -1);
    if (out != NULL) {
        buffer_append(out, bytes);
    }
    return size + bytes.size;
}

static size_t put_header(struct buffer *out, const struct record_header *header)
{
    size_t size = put_bytes(out, header->name);
    return size + put_bytes(out, header->value);
}

struct addition {
    const struct record *record;
    const struct record_header *added;
    size_t added_count;
    int64_t offset_delta;
    int64_t timestamp_delta_ms;
};

static bool is_replaced(const struct addition *a, const struct record_header *header)
{
    for (size_t i = 0; i < a->added_count; i++) {
        if (slice_equal(a->added[i].name, header->name)) {
            return true;
        }
    }
    return false;
}

static size_t put_record(struct buffer *out, const struct addition *a)
{
    const struct record *record = a->record;
    size_t header_count = a->added_count;
    for (size_t i = 0; i < record->header_count; i++) {
        header_count += !is_replaced(a, &record->headers[i]);
    }
    size_t size = put_varint(out, 0); /* attributes: one zero byte */
    size += put_varint(out, a->timestamp_delta_ms);
    size += put_varint(out, a->offset_delta);
    size += put_bytes(out, record->key);
    size += put_bytes(out, record->value);
    size += put_varint(out, (int64_t)header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        size += is_replaced(a, &record->headers[i]) ? 0 : put_header(out, &record->headers[i]);
    }
    for (size_t i = 0; i < a->added_count; i++) {
        size += put_header(out, &a->added[i]);
    }
    return size;
}

struct batch batch_start(struct buffer *out)
{
    return (struct batch){.out = out, .start = out->size};
}

bool batch_reaches(const struct batch *batch, int64_t offset)
{
    return batch->count == 0 || offset - batch->first_offset <= INT32_MAX;
}

void batch_add(struct batch *batch, int64_t offset, const struct record *record,
               const struct record_header *added, size_t added_count)
{
    CHECK(batch_reaches(batch, offset) && (batch->count == 0 || offset > batch->last_offset));
    if (batch->count++ == 0) {
        (void)buffer_reserve(batch->out, HEAD_BYTES);
        batch->out->size += HEAD_BYTES;
        batch->first_offset = offset;
        batch->first_timestamp_ms = record->timestamp_ms;
        batch->max_timestamp_ms = record->timestamp_ms;
    }
    batch->last_offset = offset;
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
    (void)put_varint(batch->out, (int64_t)put_record(NULL, &addition));
    (void)put_record(batch->out, &addition);
}

void batch_finish(struct batch *batch)
{
    if (batch->count == 0) {
        return;
    }
    struct buffer *out = batch->out;
    size_t size = out->size - batch->start;
    CHECK(size <= INT32_MAX);

    out->size = batch->start; /* back to the room that was left for the head */
    struct writer w = {.out = out};
    writer_int64(&w, batch->first_offset);
    writer_int32(&w, (int32_t)(size - LENGTH_END));
    writer_int32(&w, -1); /* no leader epoch, so that clients do not validate positions */
    writer_int8(&w, MAGIC);
    writer_int32(&w, 0); /* the checksum */
    writer_int16(&w, 0); /* attributes */
    writer_int32(&w, (int32_t)(batch->last_offset - batch->first_offset));
    writer_int64(&w, batch->first_timestamp_ms);
    writer_int64(&w, batch->max_timestamp_ms);
    writer_int64(&w, -1); /* producer id */
    writer_int16(&w, -1); /* producer epoch */
    writer_int32(&w, -1); /* first sequence */
    writer_int32(&w, batch->count);
    out->size = batch->start + size;

    uint8_t *bytes = &out->data[batch->start];
    uint32_t crc = ~crc32_iscsi(&bytes[CRC_END], (int)(size - CRC_END), UINT32_MAX);
    writer_patch_int32(bytes, CRC_OFFSET, (int32_t)crc);
}
