/*
 * varint: Kafka's variable-length integers, for both messages and record batches.
 *
 * Each byte holds seven bits, lowest first. A signed value is zigzag-encoded before that. These
 * functions are inline because they run several times for each record.
 */
#pragma once

#include "base/slice.h"

enum {
    VARINT_BYTES_MAX = 5,   /* for 32 bits */
    VARLONG_BYTES_MAX = 10, /* for 64 */
};

static inline uint64_t zigzag_encode(int64_t value)
{
    return value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}

/* Returns the size of the varint that `bytes` start with, or 0 if it does not end within them or
 * within `size_max` bytes. */
static inline size_t uvarint_decode(struct slice bytes, size_t size_max, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < bytes.size && i < size_max; i++) {
        *value |= (uint64_t)(bytes.data[i] & 0x7f) << (7 * i);
        if (bytes.data[i] < 0x80) {
            return i + 1;
        }
    }
    return 0;
}

static inline size_t uvarint_size(uint64_t value)
{
    return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

/* Needs uvarint_size(value) bytes of room at `at`, and returns their end. */
static inline uint8_t *uvarint_encode(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7) {
        *at++ = (uint8_t)(value | 0x80);
    }
    *at = (uint8_t)value;
    return at + 1;
}
