/* Record batches as a leader would send them. */
#pragma once

#include "base/buffer.h"

enum {
    LOG_STAMPED = 0x08,
    LOG_TRANSACTIONAL = 0x10,
    LOG_CONTROL = 0x30,
};

struct log_entry {
    int64_t offset;
    int count; /* of records, each with its offset as its timestamp */
    uint8_t attributes;
    int64_t producer_id;
    struct slice key;
    struct slice value;
};

void log_bytes_add(struct buffer *log, struct log_entry entry);
/* Mends the checksum of the batch that `bytes` start with, if they hold all of it. */
void log_bytes_seal(uint8_t *bytes, size_t size);
