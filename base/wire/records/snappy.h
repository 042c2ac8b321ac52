/*
 * snappy: both directions of the Snappy format. Its own library would load the C++ runtime into
 * every holdfast, for these few lines.
 */
#pragma once

#include "base/wire/records/compression.h"

/* Appends to `out`, which may grow to `size_max`. */
MUST_USE enum decompress_result snappy_decompress(const struct decompressor *d, struct slice packed,
                                                  size_t size_max, struct buffer *out);

/* Appends one bare block, which every client reads. */
void snappy_compress(struct slice plain, struct buffer *out);
