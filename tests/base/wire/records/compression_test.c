#include "base/wire/records/compression.h"

#include <zstd.h>

#include "base/mem.h"
#include "base/random.h"
#include "tests/support/unit.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})

enum {
    LIMIT_BYTES = 4 << 20
};

static void expect_plain(unsigned codec, struct slice packed, const char *expected)
{
    struct decompressor d = {0};
    struct buffer out = {0};
    static const char *const errors[] = {[DECOMPRESS_DAMAGED] = "damaged",
                                         [DECOMPRESS_TOO_LARGE] = "too large",
                                         [DECOMPRESS_UNKNOWN_CODEC] = "unknown"};
    const char *error = errors[decompress(&d, codec, packed, LIMIT_BYTES, &out)];
    assert_string_equal(error != NULL ? error : buffer_string(&out), expected);
    buffer_fini(&out);
    decompressor_fini(&d);
}

static void snappy_has_literals_and_three_kinds_of_copy(void **state)
{
    (void)state;
    static const char damaged[] = "damaged";
    expect_plain(CODEC_SNAPPY, BYTES("\x0c\x04xy\x05\x02\x06\x01\0\x0b\x09\0\0\0"), "xyxyxyxxxxyx");
    expect_plain(CODEC_SNAPPY, BYTES("\x02\xf0\x01xy"), "xy");
    expect_plain(CODEC_SNAPPY, BYTES("\x06\x04xy\x01\x03"), damaged); /* from before the start */
    expect_plain(CODEC_SNAPPY, BYTES("\x05\x04xy\x01\x02"), damaged); /* past the end */
    expect_plain(CODEC_SNAPPY, BYTES("\x03\x04xy"), damaged);
    expect_plain(CODEC_SNAPPY, BYTES("\x82SNAPPY\0\0\0\0\1\0\0\0\1\0\0\0\3\1\0x\0\0\0\3\1\0y"),
                 "xy");
}

static void a_frame_must_be_whole_and_may_grow_only_so_far(void **state)
{
    (void)state;
    enum {
        PLAIN_BYTES = 1 << 20
    };
    uint8_t *zeros = mem_alloc(PLAIN_BYTES);
    uint8_t frame[4096] = {0};
    size_t size = ZSTD_compress(frame, sizeof frame, zeros, PLAIN_BYTES, 1);
    struct buffer frames = {0};
    for (size_t i = 0; i <= LIMIT_BYTES / PLAIN_BYTES; i++) {
        buffer_append(&frames, (struct slice){frame, size});
    }
    expect_plain(CODEC_ZSTD, (struct slice){frame, size}, "");
    expect_plain(CODEC_ZSTD, (struct slice){frame, size + 9}, "");
    expect_plain(CODEC_ZSTD, (struct slice){frame, size - 1}, "damaged");
    expect_plain(CODEC_ZSTD, buffer_slice(&frames), "too large");
    expect_plain(7, (struct slice){frame, size}, "unknown");
    buffer_fini(&frames);
    free(zeros);
}

/* Noise, with repeats of every length and distance. */
static void fill(struct buffer *out, size_t size, struct prng *prng)
{
    uint64_t repeats_in_8 = prng_below(prng, 9);
    while (out->size < size) {
        size_t run = 1 + prng_below(prng, (uint64_t)1 << prng_below(prng, 11));
        bool repeats = out->size > 0 && prng_below(prng, 8) < repeats_in_8;
        size_t back = repeats ? 1 + prng_below(prng, out->size) : 0;
        for (; run > 0 && out->size < size; run--) {
            buffer_append_byte(out,
                               repeats ? out->data[out->size - back] : (uint8_t)prng_next(prng));
        }
    }
}

static void what_is_compressed_comes_back(void **state)
{
    (void)state;
    struct compressor c = {0};
    struct decompressor d = {0};
    size_t plain_bytes = 0;
    size_t packed_bytes[CODEC_ZSTD + 1] = {0};
    for (uint64_t seed = 0; seed < 120; seed++) {
        struct prng prng = {seed};
        struct buffer plain = {0};
        fill(&plain, 1 + prng_below(&prng, (uint64_t)1 << (seed % 19)), &prng);
        plain_bytes += plain.size;
        for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec++) {
            struct buffer packed = {0};
            struct buffer again = {0};
            compress_records(&c, codec, buffer_slice(&plain), &packed);
            assert_int_equal(decompress(&d, codec, buffer_slice(&packed), plain.size, &again),
                             DECOMPRESS_DONE);
            assert_slices_equal(buffer_slice(&again), buffer_slice(&plain));
            packed_bytes[codec] += packed.size;
            buffer_fini(&packed);
            buffer_fini(&again);
        }
        buffer_fini(&plain);
    }
    for (enum codec codec = CODEC_GZIP; codec <= CODEC_ZSTD; codec++) {
        assert_in_range(packed_bytes[codec], 1, plain_bytes * 9 / 10);
    }
    compressor_fini(&c);
    decompressor_fini(&d);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(snappy_has_literals_and_three_kinds_of_copy),
        cmocka_unit_test(a_frame_must_be_whole_and_may_grow_only_so_far),
        cmocka_unit_test(what_is_compressed_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
