#include "base/wire/records/batch_header.h"

#include <isa-l/crc.h>

#include "base/wire/writer.h"

enum {
    LENGTH_END = 12, /* the length counts from here */
    CRC_OFFSET = 17,
    CRC_END = 21, /* and the checksum from here */
};

bool batch_header_decode(struct slice batch, struct batch_header *header)
{
    struct reader r = reader_of(batch, false);
    header->base_offset = reader_int64(&r);
    size_t length = (uint32_t)reader_int32(&r);
    (void)reader_int32(&r); /* PartitionLeaderEpoch */
    int8_t magic = reader_int8(&r);
    (void)reader_int32(&r); /* Crc */
    header->attributes = (uint16_t)reader_int16(&r);
    header->last_offset_delta = reader_int32(&r);
    header->base_timestamp_ms = reader_int64(&r);
    header->max_timestamp_ms = reader_int64(&r);
    header->producer_id = reader_int64(&r);
    (void)reader_int16(&r); /* ProducerEpoch */
    (void)reader_int32(&r); /* BaseSequence */
    header->record_count = reader_int32(&r);
    return reader_ok(&r) && magic == BATCH_MAGIC && LENGTH_END + length == batch.size;
}

/* ISA-L only reads the bytes. */
static int32_t crc_of(struct slice batch)
{
    struct slice checked = slice_skip(batch, CRC_END);
    return (int32_t)~crc32_iscsi((uint8_t *)checked.data, (int)checked.size, UINT32_MAX);
}

bool batch_matches_crc(struct slice batch)
{
    struct reader r = reader_of(slice_skip(batch, CRC_OFFSET), false);
    return reader_int32(&r) == crc_of(batch);
}

void batch_header_encode(const struct batch_header *header, struct buffer *out, size_t start)
{
    size_t size = out->size - start;
    CHECK(size >= BATCH_HEADER_BYTES && size <= INT32_MAX);
    out->size = start;
    struct writer w = {.out = out};
    writer_int64(&w, header->base_offset);
    writer_int32(&w, (int32_t)(size - LENGTH_END));
    writer_int32(&w, -1); /* PartitionLeaderEpoch */
    writer_int8(&w, BATCH_MAGIC);
    writer_int32(&w, 0); /* Crc */
    writer_int16(&w, (int16_t)header->attributes);
    writer_int32(&w, header->last_offset_delta);
    writer_int64(&w, header->base_timestamp_ms);
    writer_int64(&w, header->max_timestamp_ms);
    writer_int64(&w, -1); /* ProducerId */
    writer_int16(&w, -1); /* ProducerEpoch */
    writer_int32(&w, -1); /* BaseSequence */
    writer_int32(&w, header->record_count);
    out->size = start + size;
    writer_patch_int32(out->data, start + CRC_OFFSET, crc_of(slice_skip(buffer_slice(out), start)));
}
