#include "base/wire/records/compression.h"

#define ZLIB_CONST
#include <lz4frame.h>
#include <zlib.h>
#include <zstd.h>

#include "base/mem.h"
#include "base/wire/records/batch_reader.h"

enum {
    STEP_BYTES = 64 * 1024,
    GZIP_WINDOW = MAX_WBITS + 16, /* zlib's way to ask for the gzip wrapper */
    XERIAL_HEAD_BYTES = 16,
    SNAPPY_GROWTH_MAX = 22, /* three bytes can stand for 64 */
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
    *d = (struct decompressor){0};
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
    size_t result = LZ4F_decompress(d->lz4, buffer_reserve(out, STEP_BYTES), &written, packed->data,
                                    &taken, NULL);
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

/* Snappy's own library would load the C++ runtime into every holdfast, for these few lines. */

static uint64_t little_endian(struct batch_reader *b, size_t size)
{
    return __builtin_bswap64(batch_reader_number(b, size) << (64 - 8 * size));
}

/* Appends one literal, or one copy of what the block has yielded since `start`. */
static bool snappy_element(struct batch_reader *b, struct buffer *out, size_t start, size_t end)
{
    uint64_t tag = batch_reader_number(b, 1);
    uint64_t size = (tag >> 2) + 1;
    if ((tag & 3) == 0) {
        size = size > 60 ? little_endian(b, size - 60) + 1 : size;
        buffer_append(out, batch_reader_take(b, size <= end - out->size ? size : UINT64_MAX));
        return !b->is_bad;
    }
    uint64_t back = little_endian(b, (size_t)1 << ((tag & 3) - 1));
    if ((tag & 3) == 1) {
        size = (tag >> 2 & 7) + 4;
        back |= tag >> 5 << 8;
    }
    if (back == 0 || back > out->size - start || size > end - out->size) {
        return false;
    }
    while (size > 0) { /* a copy may overlap its own result */
        size_t piece = size < back ? size : back;
        memcpy(&out->data[out->size], &out->data[out->size - back], piece);
        out->size += piece;
        size -= piece;
    }
    return true;
}

static const char damaged[] = "the batch cannot be decompressed";
static const char too_large[] = "the batch has more than 256 MiB once it is decompressed";

static const char *snappy_block(struct slice block, struct buffer *out)
{
    struct batch_reader b = {.rest = block};
    uint64_t size = batch_reader_uvarint(&b);
    if (b.is_bad || size > SNAPPY_GROWTH_MAX * block.size) {
        return damaged;
    }
    if (size > DECOMPRESSED_BYTES_MAX - out->size) {
        return too_large;
    }
    size_t start = out->size;
    (void)buffer_reserve(out, size);
    while (b.rest.size > 0) {
        if (!snappy_element(&b, out, start, start + size)) {
            return damaged;
        }
    }
    return out->size == start + size ? NULL : damaged;
}

/* Java writes blocks in a framing of its library's own, and librdkafka writes one bare block. */
static const char *snappy(struct slice packed, struct buffer *out)
{
    const struct slice magic = {(const uint8_t *)"\x82SNAPPY", 8};
    if (!slice_starts_with(packed, magic)) {
        return snappy_block(packed, out);
    }
    struct batch_reader b = {.rest = packed};
    const char *error = NULL;
    while (error == NULL && b.rest.size > 0) {
        if (slice_starts_with(b.rest, magic)) {
            (void)batch_reader_take(&b, XERIAL_HEAD_BYTES);
        } else {
            error = snappy_block(batch_reader_take(&b, batch_reader_number(&b, 4)), out);
        }
    }
    return b.is_bad ? damaged : error;
}

static const char *run(struct decompressor *d, step_fn *step, struct slice packed,
                       struct buffer *out)
{
    size_t framed = 0; /* of `out`, by whole frames */
    for (;;) {
        size_t left = packed.size;
        size_t written = out->size;
        enum decompress_step progress = step(d, &packed, out);
        if (out->size > DECOMPRESSED_BYTES_MAX) {
            return too_large;
        }
        if (progress == PROGRESS_FRAME_ENDED && packed.size == 0) {
            return NULL;
        }
        framed = progress == PROGRESS_FRAME_ENDED ? out->size : framed;
        if (progress == PROGRESS_FAILED || (packed.size == left && out->size == written)) {
            /* A broker lets other bytes follow the last frame, so they may be in the log. */
            decompressor_fini(d);
            return framed > 0 && framed == out->size ? NULL : damaged;
        }
    }
}

const char *decompress(struct decompressor *d, unsigned codec, struct slice packed,
                       struct buffer *out)
{
    static step_fn *const steps[] = {
        [CODEC_GZIP] = step_gzip, [CODEC_LZ4] = step_lz4, [CODEC_ZSTD] = step_zstd};
    if (codec == CODEC_SNAPPY) {
        return snappy(packed, out);
    }
    if (codec >= COUNT_OF(steps) || steps[codec] == NULL) {
        return "the batch has an unknown compression";
    }
    const char *error = run(d, steps[codec], packed, out);
    if (error != NULL) {
        decompressor_fini(d); /* it has stopped within a frame */
    }
    return error;
}
