#include "tests/shadow/client/log_bytes.h"

#include <isa-l/crc.h>

#include "base/wire/records/record_batch_writer.h"
#include "base/wire/writer.h"

enum {
    LENGTH_AT = 8,
    LENGTH_END = 12,
    MAGIC_AT = 16,
    CRC_AT = 17,
    ATTRIBUTES_AT = 21,
    PRODUCER_AT = 43,
};

void log_bytes_seal(uint8_t *bytes, size_t size)
{
    if (size < ATTRIBUTES_AT) {
        return;
    }
    struct reader r = reader_of((struct slice){&bytes[LENGTH_AT], 4}, false);
    size_t end = LENGTH_END + (size_t)(uint32_t)reader_int32(&r);
    if (end < ATTRIBUTES_AT || end > size) {
        return;
    }
    if (bytes[MAGIC_AT] < 2) {
        writer_patch_int32(bytes, LENGTH_END,
                           (int32_t)crc32_gzip_refl(0, &bytes[MAGIC_AT], end - MAGIC_AT));
    } else {
        uint32_t crc = ~crc32_iscsi(&bytes[ATTRIBUTES_AT], (int)(end - ATTRIBUTES_AT), UINT32_MAX);
        writer_patch_int32(bytes, CRC_AT, (int32_t)crc);
    }
}

void log_bytes_add(struct buffer *log, struct log_entry entry)
{
    size_t start = log->size;
    struct batch_writer batch = batch_writer_start(log);
    for (int64_t offset = entry.offset; offset < entry.offset + entry.count; offset++) {
        struct record record = {.timestamp_ms = offset, .key = entry.key, .value = entry.value};
        batch_writer_add(&batch, offset, &record, NULL, 0);
    }
    batch_writer_finish(&batch);
    uint8_t *bytes = &log->data[start];
    writer_patch_int16(bytes, ATTRIBUTES_AT, entry.attributes);
    writer_patch_int32(bytes, PRODUCER_AT, 0);
    writer_patch_int32(bytes, PRODUCER_AT + 4, (int32_t)entry.producer_id);
    log_bytes_seal(bytes, log->size - start);
}
