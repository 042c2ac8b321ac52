/*
 * compression: the compression of a record batch, in both directions.
 *
 * Ownership  A zeroed compressor or decompressor is ready. It keeps each library's state from batch
 *            to batch.
 */
#pragma once

#include "base/buffer.h"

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
    /* Optional. Is told of all output as it comes, at most 64 KiB late, and may wait for memory. */
    void (*charge)(void *context, size_t bytes);
    void *context;
};

/* Frees the libraries' state, and leaves it ready for more use. */
void decompressor_fini(struct decompressor *d);

enum decompress_result {
    DECOMPRESS_DONE,
    DECOMPRESS_DAMAGED,
    DECOMPRESS_TOO_LARGE,
    DECOMPRESS_UNKNOWN_CODEC,
};

/* Fills `out`, which must be empty. */
MUST_USE enum decompress_result decompress(struct decompressor *d, unsigned codec,
                                           struct slice packed, size_t size_max,
                                           struct buffer *out);

struct compressor {
    bool prefers_speed; /* for what is sent once, and not stored */
    struct isal_zstream *gzip;
    struct ZSTD_CCtx_s *zstd;
};

void compressor_fini(struct compressor *c);

/* Appends to `out`. */
void compress_records(struct compressor *c, enum codec codec, struct slice plain,
                      struct buffer *out);
