#include "shadow/cache/cache_format.h"

#include <isa-l/crc.h>

#include "base/wire/writer.h"

enum {
    CRC_BYTES = 4,
    LENGTH_BYTES = 4,
    /* The partition, the kind of timestamp, the codec, offset and timestamp, and three lengths. */
    RECORD_FIXED_BYTES = 4 + 2 + 8 + 8 + 3 * LENGTH_BYTES,
};

static int32_t checksum(struct slice frame, uint64_t stamp)
{
    struct slice checked = slice_skip(frame, CRC_BYTES);
    unsigned crc = crc32_iscsi((uint8_t *)&stamp, sizeof stamp, UINT32_MAX);
    return (int32_t)~crc32_iscsi((uint8_t *)checked.data, (int)checked.size, crc);
}

size_t cache_frame_size(const struct record *record)
{
    size_t size =
        CACHE_FRAME_HEAD_BYTES + RECORD_FIXED_BYTES + record->key.size + record->value.size;
    for (size_t i = 0; i < record->header_count; i++) {
        size += LENGTH_BYTES + record->headers[i].name.size;
        size += LENGTH_BYTES + record->headers[i].value.size;
    }
    return (size + CACHE_FRAME_UNIT_BYTES - 1) / CACHE_FRAME_UNIT_BYTES * CACHE_FRAME_UNIT_BYTES;
}

void cache_frame_append(struct buffer *out, const struct record *record, uint64_t stamp)
{
    static const uint8_t padding[CACHE_FRAME_UNIT_BYTES];
    size_t start = out->size;
    size_t size = cache_frame_size(record);
    struct writer w = {out, false};
    writer_int32(&w, 0);
    writer_int32(&w, (int32_t)size);
    writer_int32(&w, record->partition);
    writer_bool(&w, record->is_log_append_time);
    writer_int8(&w, (int8_t)record->codec);
    writer_int64(&w, record->offset);
    writer_int64(&w, record->timestamp_ms);
    writer_nullable_bytes(&w, record->key);
    writer_nullable_bytes(&w, record->value);
    writer_array(&w, record->header_count);
    for (size_t i = 0; i < record->header_count; i++) {
        writer_nullable_bytes(&w, record->headers[i].name);
        writer_nullable_bytes(&w, record->headers[i].value);
    }
    CHECK(start + size - out->size < sizeof padding);
    writer_raw(&w, (struct slice){padding, start + size - out->size});
    writer_patch_int32(out->data, start, checksum(slice_skip(buffer_slice(out), start), stamp));
}

size_t cache_frame_claimed_size(struct slice bytes)
{
    struct reader r = reader_of(bytes, false);
    (void)reader_int32(&r);
    return (uint32_t)reader_int32(&r);
}

struct record *cache_frame_decode(struct slice bytes, uint64_t stamp)
{
    size_t size = cache_frame_claimed_size(bytes);
    if (size < CACHE_FRAME_HEAD_BYTES || size > bytes.size || size > INT32_MAX) {
        return NULL;
    }
    struct slice frame = slice_head(bytes, size);
    struct reader r = reader_of(frame, false);
    if (reader_int32(&r) != checksum(frame, stamp)) {
        return NULL;
    }
    (void)reader_int32(&r);
    struct record parts = {.partition = reader_int32(&r)};
    parts.is_log_append_time = reader_bool(&r);
    parts.codec = (uint8_t)reader_int8(&r);
    parts.offset = reader_int64(&r);
    parts.timestamp_ms = reader_int64(&r);
    parts.key = reader_nullable_bytes(&r);
    parts.value = reader_nullable_bytes(&r);
    struct arena arena = {0};
    struct record_header *headers = reader_items(&r, &arena, sizeof *headers, &parts.header_count);
    for (size_t i = 0; i < parts.header_count && reader_ok(&r); i++) {
        headers[i].name = reader_nullable_bytes(&r);
        headers[i].value = reader_nullable_bytes(&r);
    }
    parts.headers = headers;
    struct record *record = reader_ok(&r) ? record_new(&parts) : NULL;
    arena_fini(&arena);
    return record;
}
