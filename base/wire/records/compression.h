/*
 * compression: undoes the compression of a record batch.
 *
 * Limits     A batch may grow to 256 MiB.
 * Ownership  A zeroed decompressor is ready. It keeps each library's state from batch to batch.
 */
#pragma once

#include "base/buffer.h"

enum {
    DECOMPRESSED_BYTES_MAX = 256 << 20
};

/* Kafka's numbers. */
enum codec {
    CODEC_NONE,
    CODEC_GZIP,
    CODEC_SNAPPY,
    CODEC_LZ4,
    CODEC_ZSTD,
};

struct decompressor {
    struct z_stream_s *gzip;
    struct LZ4F_dctx_s *lz4;
    struct ZSTD_DCtx_s *zstd;
};

void decompressor_fini(struct decompressor *d);

/* Fills `out`, which must be empty. Returns NULL, or what is wrong. */
MUST_USE const char *decompress(struct decompressor *d, unsigned codec, struct slice packed,
                                struct buffer *out);
