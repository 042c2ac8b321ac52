#include "base/wire/records/compression.h"

#define ZLIB_CONST
#include <isa-l/igzip_lib.h>
#include <limits.h>
#include <lz4frame.h>
#include <zlib.h>
#include <zstd.h>

#include "base/mem.h"
#include "base/wire/records/snappy.h"

enum {
    STEP_BYTES = 64 * 1024,
    LZ4_QUICK_LEVEL = -4,
    GZIP_WINDOW = MAX_WBITS + 16, /* zlib's way to ask for the gzip wrapper */
};

enum decompress_step {
    PROGRESS_FAILED,
    PROGRESS_WITHIN_FRAME,
    PROGRESS_FRAME_ENDED,
};

/* Takes some of `packed`, and writes at most STEP_BYTES. */
typedef enum decompress_step step_fn(struct decompressor *d, struct slice *packed,
                                     struct buffer *out);

void decompressor_fini(struct decompressor *d)
{
    if (d->gzip != NULL) {
        inflateEnd(d->gzip);
        free(d->gzip);
    }
    LZ4F_freeDecompressionContext(d->lz4);
    ZSTD_freeDCtx(d->zstd);
    *d = (struct decompressor){.charge = d->charge, .context = d->context};
}

static enum decompress_step step_gzip(struct decompressor *d, struct slice *packed,
                                      struct buffer *out)
{
    if (d->gzip == NULL) {
        d->gzip = mem_alloc(sizeof *d->gzip);
        CHECK(inflateInit2(d->gzip, GZIP_WINDOW) == Z_OK);
    }
    CHECK(packed->size <= UINT_MAX);
    d->gzip->next_in = packed->data;
    d->gzip->avail_in = (uInt)packed->size;
    d->gzip->next_out = buffer_reserve(out, STEP_BYTES);
    d->gzip->avail_out = STEP_BYTES;
    int result = inflate(d->gzip, Z_NO_FLUSH);
    *packed = slice_skip(*packed, packed->size - d->gzip->avail_in);
    out->size += STEP_BYTES - d->gzip->avail_out;
    if (result == Z_STREAM_END) {
        CHECK(inflateReset(d->gzip) == Z_OK);
        return PROGRESS_FRAME_ENDED;
    }
    return result == Z_OK ? PROGRESS_WITHIN_FRAME : PROGRESS_FAILED;
}

static enum decompress_step step_lz4(struct decompressor *d, struct slice *packed,
                                     struct buffer *out)
{
    CHECK(d->lz4 != NULL || LZ4F_createDecompressionContext(&d->lz4, LZ4F_VERSION) == 0);
    size_t taken = packed->size;
    size_t written = STEP_BYTES;
    /* The batch has passed its CRC, and LZ4's own checksum takes longer than the decompression. */
    size_t result = LZ4F_decompress(d->lz4, buffer_reserve(out, STEP_BYTES), &written, packed->data,
                                    &taken, &(LZ4F_decompressOptions_t){.skipChecksums = 1});
    if (LZ4F_isError(result)) {
        return PROGRESS_FAILED;
    }
    *packed = slice_skip(*packed, taken);
    out->size += written;
    return result == 0 ? PROGRESS_FRAME_ENDED : PROGRESS_WITHIN_FRAME;
}

static enum decompress_step step_zstd(struct decompressor *d, struct slice *packed,
                                      struct buffer *out)
{
    d->zstd = d->zstd != NULL ? d->zstd : ZSTD_createDCtx();
    CHECK(d->zstd != NULL);
    ZSTD_inBuffer from = {packed->data, packed->size, 0};
    ZSTD_outBuffer to = {buffer_reserve(out, STEP_BYTES), STEP_BYTES, 0};
    size_t result = ZSTD_decompressStream(d->zstd, &to, &from);
    if (ZSTD_isError(result)) {
        return PROGRESS_FAILED;
    }
    *packed = slice_skip(*packed, from.pos);
    out->size += to.pos;
    return result == 0 ? PROGRESS_FRAME_ENDED : PROGRESS_WITHIN_FRAME;
}

static enum decompress_result run(struct decompressor *d, step_fn *step, struct slice packed,
                                  size_t size_max, struct buffer *out)
{
    size_t framed = 0; /* of `out`, by whole frames */
    for (;;) {
        size_t left = packed.size;
        size_t written = out->size;
        enum decompress_step progress = step(d, &packed, out);
        if (d->charge != NULL) {
            d->charge(d->context, out->size - written);
        }
        if (out->size > size_max) {
            return DECOMPRESS_TOO_LARGE;
        }
        if (progress == PROGRESS_FRAME_ENDED && packed.size == 0) {
            return DECOMPRESS_DONE;
        }
        framed = progress == PROGRESS_FRAME_ENDED ? out->size : framed;
        if (progress == PROGRESS_FAILED || (packed.size == left && out->size == written)) {
            /* A broker lets other bytes follow the last frame, so they may be in the log. */
            decompressor_fini(d);
            return framed > 0 && framed == out->size ? DECOMPRESS_DONE : DECOMPRESS_DAMAGED;
        }
    }
}

enum decompress_result decompress(struct decompressor *d, unsigned codec, struct slice packed,
                                  size_t size_max, struct buffer *out)
{
    static step_fn *const steps[] = {
        [CODEC_GZIP] = step_gzip, [CODEC_LZ4] = step_lz4, [CODEC_ZSTD] = step_zstd};
    if (codec == CODEC_SNAPPY) {
        return snappy_decompress(d, packed, size_max, out);
    }
    if (codec >= COUNT_OF(steps) || steps[codec] == NULL) {
        return DECOMPRESS_UNKNOWN_CODEC;
    }
    enum decompress_result result = run(d, steps[codec], packed, size_max, out);
    if (result != DECOMPRESS_DONE) {
        decompressor_fini(d); /* it has stopped within a frame */
    }
    return result;
}

void compressor_fini(struct compressor *c)
{
    free(c->gzip);
    ZSTD_freeCCtx(c->zstd);
    *c = (struct compressor){0};
}

/* ISA-L's is several times as fast as zlib's, and only reads its input. */
static void compress_gzip(struct compressor *c, struct slice plain, struct buffer *out)
{
    size_t room = plain.size + plain.size / 8 + ISAL_DEF_MAX_HDR_SIZE;
    CHECK(room <= UINT32_MAX);
    c->gzip = c->gzip != NULL ? c->gzip : mem_alloc(sizeof *c->gzip);
    isal_deflate_stateless_init(c->gzip);
    c->gzip->level = 1;
    c->gzip->gzip_flag = IGZIP_GZIP;
    c->gzip->next_in = (uint8_t *)plain.data;
    c->gzip->avail_in = (uint32_t)plain.size;
    c->gzip->next_out = buffer_reserve(out, room);
    c->gzip->avail_out = (uint32_t)room;
    CHECK(isal_deflate_stateless(c->gzip) == COMP_OK);
    out->size += c->gzip->total_out;
}

static void compress_lz4(const struct compressor *c, struct slice plain, struct buffer *out)
{
    /* Kafka's own reader takes no block that depends on another. */
    const LZ4F_preferences_t preferences = {.frameInfo.blockMode = LZ4F_blockIndependent,
                                            .compressionLevel =
                                                c->prefers_speed ? LZ4_QUICK_LEVEL : 0};
    size_t room = LZ4F_compressFrameBound(plain.size, &preferences);
    size_t size =
        LZ4F_compressFrame(buffer_reserve(out, room), room, plain.data, plain.size, &preferences);
    CHECK(!LZ4F_isError(size));
    out->size += size;
}

static void compress_zstd(struct compressor *c, struct slice plain, struct buffer *out)
{
    c->zstd = c->zstd != NULL ? c->zstd : ZSTD_createCCtx();
    CHECK(c->zstd != NULL);
    size_t room = ZSTD_compressBound(plain.size);
    size_t size = ZSTD_compressCCtx(c->zstd, buffer_reserve(out, room), room, plain.data,
                                    plain.size, c->prefers_speed ? -1 : ZSTD_CLEVEL_DEFAULT);
    CHECK(!ZSTD_isError(size));
    out->size += size;
}

void compress_records(struct compressor *c, enum codec codec, struct slice plain,
                      struct buffer *out)
{
    switch (codec) {
    case CODEC_NONE:
        buffer_append(out, plain);
        break;
    case CODEC_GZIP:
        compress_gzip(c, plain, out);
        break;
    case CODEC_SNAPPY:
        snappy_compress(plain, out);
        break;
    case CODEC_LZ4:
        compress_lz4(c, plain, out);
        break;
    case CODEC_ZSTD:
        compress_zstd(c, plain, out);
        break;
    }
}
