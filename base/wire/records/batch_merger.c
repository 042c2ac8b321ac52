#include "base/wire/records/batch_merger.h"

#include "base/wire/records/batch_reader.h"

enum {
    COMPRESSED_BYTES_MAX = 64 * 1024
};

void batch_merger_fini(struct batch_merger *m)
{
    buffer_fini(&m->plain);
    buffer_fini(&m->scratch);
    decompressor_fini(&m->decompressor);
    compressor_fini(&m->compressor);
}

static void leave_header_room(struct buffer *out)
{
    out->size = 0;
    (void)buffer_reserve(out, BATCH_HEADER_BYTES);
    out->size = BATCH_HEADER_BYTES;
}

void batch_merger_start(struct batch_merger *m)
{
    m->header = (struct batch_header){.max_timestamp_ms = -1};
    m->largest_bytes = 0;
    leave_header_room(&m->plain);
}

/* Kafka reads a length in five bytes at most, so a padded one could mean something else to it. */
static int64_t take_int32(struct batch_reader *b)
{
    size_t left = b->rest.size;
    int64_t value = batch_reader_varint(b);
    b->is_bad |= left - b->rest.size > VARINT_BYTES_MAX || value != (int32_t)value;
    return value;
}

/* Whether these are exactly a record's key, value and headers. */
static bool is_record_content(struct batch_reader b)
{
    (void)batch_reader_nullable(&b, take_int32(&b));
    (void)batch_reader_nullable(&b, take_int32(&b));
    int64_t headers = take_int32(&b);
    for (int64_t i = 0; i < headers && !b.is_bad; i++) {
        (void)batch_reader_take(&b, (uint64_t)take_int32(&b));
        (void)batch_reader_nullable(&b, take_int32(&b));
    }
    return !b.is_bad && headers >= 0 && b.rest.size == 0;
}

/* Copies the batch's record of that index, with its offset and timestamp counted from `merged`. */
static bool move_record(struct batch_reader *records, const struct batch_header *from,
                        int32_t index, struct batch_header *merged, struct buffer *out)
{
    struct batch_reader b = {.rest = batch_reader_take(records, (uint64_t)take_int32(records))};
    uint8_t attributes = (uint8_t)batch_reader_number(&b, 1);
    /* Producers choose timestamps, so sums may wrap. They do so in every reader too. */
    uint64_t timestamp_ms = (uint64_t)from->base_timestamp_ms + (uint64_t)batch_reader_varint(&b);
    if (take_int32(&b) != index || !is_record_content(b)) {
        return false;
    }
    uint64_t timestamp_delta =
        zigzag_encode((int64_t)(timestamp_ms - (uint64_t)merged->base_timestamp_ms));
    uint64_t offset_delta = zigzag_encode(merged->record_count++);
    size_t size = 1 + uvarint_size(timestamp_delta) + uvarint_size(offset_delta) + b.rest.size;
    uint8_t *start = buffer_reserve(out, VARINT_BYTES_MAX + size);
    uint8_t *at = uvarint_encode(start, zigzag_encode((int64_t)size));
    *at++ = attributes;
    at = uvarint_encode(uvarint_encode(at, timestamp_delta), offset_delta);
    out->size += (size_t)((uint8_t *)mempcpy(at, b.rest.data, b.rest.size) - start);
    if ((int64_t)timestamp_ms > merged->max_timestamp_ms) {
        merged->max_timestamp_ms = (int64_t)timestamp_ms;
    }
    return true;
}

static bool can_join(const struct batch_header *header, size_t size,
                     const struct batch_header *merged)
{
    bool is_compressed = header->attributes != CODEC_NONE;
    return header->attributes <= CODEC_ZSTD && header->producer_id == -1 &&
           header->base_offset == 0 && header->record_count > 0 &&
           header->last_offset_delta == header->record_count - 1 &&
           size <= (is_compressed ? COMPRESSED_BYTES_MAX : MERGED_BYTES_MAX) &&
           (!is_compressed || merged->attributes == CODEC_NONE ||
            merged->attributes == header->attributes);
}

bool batch_merger_add(struct batch_merger *m, struct slice batch)
{
    struct batch_header header;
    if (!batch_header_decode(batch, &header) || !can_join(&header, batch.size, &m->header) ||
        !batch_matches_crc(batch)) {
        return false;
    }
    size_t size_before = m->plain.size;
    struct batch_header merged = m->header;
    struct batch_reader records = {.rest = slice_skip(batch, BATCH_HEADER_BYTES)};
    if (header.attributes != CODEC_NONE) {
        m->scratch.size = 0;
        if (decompress(&m->decompressor, header.attributes, records.rest,
                       MERGED_BYTES_MAX - size_before, &m->scratch) != DECOMPRESS_DONE) {
            return false;
        }
        records.rest = buffer_slice(&m->scratch);
        merged.attributes = header.attributes;
    }
    if (merged.record_count == 0) {
        merged.base_timestamp_ms = header.base_timestamp_ms;
    }
    bool is_sound = true;
    for (int32_t i = 0; i < header.record_count && is_sound; i++) {
        is_sound = move_record(&records, &header, i, &merged, &m->plain);
    }
    if (!is_sound || records.rest.size > 0 || m->plain.size > MERGED_BYTES_MAX) {
        m->plain.size = size_before;
        return false;
    }
    m->header = merged;
    m->largest_bytes = batch.size > m->largest_bytes ? batch.size : m->largest_bytes;
    return true;
}

struct slice batch_merger_finish(struct batch_merger *m)
{
    CHECK(m->header.record_count > 0);
    struct buffer *batch = &m->plain;
    if (m->header.attributes != CODEC_NONE) {
        batch = &m->scratch;
        leave_header_room(batch);
        compress_records(&m->compressor, m->header.attributes,
                         slice_skip(buffer_slice(&m->plain), BATCH_HEADER_BYTES), batch);
    }
    m->header.last_offset_delta = m->header.record_count - 1;
    batch_header_encode(&m->header, batch, 0);
    return batch->size >= m->largest_bytes ? buffer_slice(batch) : SLICE_NULL;
}
