/*
 * cache_format: a record as the payload cache's file has it.
 *
 * A frame is a CRC-32C, the frame's size, and the record. The checksum also covers a `stamp` that
 * is not in the file. No two writes have the same stamp, so what an earlier write left in that
 * place, or a write that went astray, never passes for the record that is asked for.
 */
#pragma once

#include "base/buffer.h"
#include "base/wire/records/record.h"

enum {
    CACHE_FRAME_HEAD_BYTES = 8,
    CACHE_FRAME_UNIT_BYTES = 16, /* a frame's size is a multiple of this */
};

size_t cache_frame_size(const struct record *record);
void cache_frame_append(struct buffer *out, const struct record *record, uint64_t stamp);

/* The size that the frame at the start of `bytes` claims, or 0 if they are too few to tell. */
size_t cache_frame_claimed_size(struct slice bytes);
/* A new record from the frame at the start of `bytes`, or NULL if that is not the one stamped. */
struct record *cache_frame_decode(struct slice bytes, uint64_t stamp);
