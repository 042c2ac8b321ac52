/* batch_header: the 61 bytes that open a record batch, in the format of Kafka 0.11 and later. */
#pragma once

#include "base/buffer.h"

enum {
    BATCH_HEADER_BYTES = 61,
    BATCH_MAGIC = 2,

    BATCH_ATTRIBUTE_CODEC = 0x07,
    BATCH_ATTRIBUTE_LOG_APPEND_TIME = 0x08,
    BATCH_ATTRIBUTE_TRANSACTIONAL = 0x10,
    BATCH_ATTRIBUTE_CONTROL = 0x20,
};

struct batch_header {
    int64_t base_offset;
    uint16_t attributes;
    int32_t last_offset_delta;
    int64_t base_timestamp_ms;
    int64_t max_timestamp_ms;
    int64_t producer_id; /* -1 unless its producer is idempotent */
    int32_t record_count;
};

/* False unless `batch` is exactly one batch of this format. */
MUST_USE bool batch_header_decode(struct slice batch, struct batch_header *header);

/* For a batch whose header has been decoded. */
bool batch_matches_crc(struct slice batch);

/* Writes the header into the room that was left for it at `start`, before the records that end
 * `out`. The batch gets no producer, and no leader epoch, so that clients validate no position. */
void batch_header_encode(const struct batch_header *header, struct buffer *out, size_t start);
