/*
 * batch_reader: takes the fields of a record batch off the front of its bytes, with every bound
 * checked.
 *
 * The first error sticks, and later fields are zero or empty. It is inline because it runs several
 * times for each record.
 */
#pragma once

#include "base/wire/varint.h"

struct batch_reader {
    struct slice rest;
    bool is_bad;
};

static inline struct slice batch_reader_take(struct batch_reader *b, uint64_t size)
{
    if (b->is_bad || size > b->rest.size) {
        b->is_bad = true;
        b->rest.size = 0;
        return b->rest;
    }
    struct slice taken = {b->rest.data, size};
    b->rest = slice_skip(b->rest, size);
    return taken;
}

/* Big-endian, of up to 8 bytes. */
static inline uint64_t batch_reader_number(struct batch_reader *b, size_t size)
{
    struct slice bytes = batch_reader_take(b, size);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        number = number << 8 | bytes.data[i];
    }
    return number;
}

/* Nearly all have one byte or two. */
__attribute__((always_inline)) static inline uint64_t batch_reader_uvarint(struct batch_reader *b)
{
    const uint8_t *at = b->rest.data;
    if (b->rest.size >= 2 && (at[0] < 0x80 || at[1] < 0x80)) {
        size_t size = at[0] < 0x80 ? 1 : 2;
        b->rest = (struct slice){at + size, b->rest.size - size};
        return size == 1 ? at[0] : (at[0] & 0x7fU) | (uint64_t)at[1] << 7;
    }
    uint64_t number = 0;
    size_t size = uvarint_decode(b->rest, VARLONG_BYTES_MAX, &number);
    if (size > 0) {
        b->rest = slice_skip(b->rest, size);
        return number;
    }
    (void)batch_reader_take(b, UINT64_MAX);
    return 0;
}

__attribute__((always_inline)) static inline int64_t batch_reader_varint(struct batch_reader *b)
{
    return zigzag_decode(batch_reader_uvarint(b));
}

/* A size of -1 means null. */
static inline struct slice batch_reader_nullable(struct batch_reader *b, int64_t size)
{
    return size == -1 ? SLICE_NULL : batch_reader_take(b, (uint64_t)size);
}
