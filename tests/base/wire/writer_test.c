#include "base/wire/writer.h"

#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

static void assert_sized_fields(bool flexible, struct slice expected)
{
    struct buffer out = {0};
    struct arena arena = {0};
    struct writer w = {&out, flexible};
    writer_string(&w, slice_of("hi"));
    writer_string(&w, SLICE_NULL);
    writer_nullable_string(&w, SLICE_NULL);
    writer_nullable_bytes(&w, slice_of("x"));
    writer_nullable_bytes(&w, SLICE_NULL);
    writer_int32_list(&w, int32_list_of(&arena, (int32_t[]){7}, 1));
    writer_tags(&w);
    assert_slices_equal(buffer_slice(&out), expected);
    arena_fini(&arena);
    buffer_fini(&out);
}

static void sized_fields_have_two_forms(void **state)
{
    (void)state;
    assert_sized_fields(false, LITERAL_BYTES("\0\x02hi\0\0\xff\xff\0\0\0\x01x\xff\xff\xff\xff"
                                             "\0\0\0\x01\0\0\0\x07"));
    assert_sized_fields(true, LITERAL_BYTES("\x03hi\x01\0\x02x\0\x02\0\0\0\x07\0"));
}

static void append_slice(const void *context, struct buffer *out)
{
    buffer_append(out, *(const struct slice *)context);
}

static void bytes_from_a_source_are_the_same_whatever_the_guess(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 126, 127, 16382, 16383}; /* a varint grows between pairs */
    static uint8_t noise[16383];
    struct prng prng = {1};
    for (size_t i = 0; i < sizeof noise; i++) {
        noise[i] = (uint8_t)prng_next(&prng);
    }
    for (size_t round = 0; round < 2 * COUNT_OF(sizes); round++) {
        bool flexible = round % 2 == 0;
        struct slice bytes = {noise, sizes[round / 2]};
        struct buffer copied = {0};
        struct buffer made = {0};
        for (size_t guess = 0; guess < COUNT_OF(sizes); guess++) {
            writer_bytes(&(struct writer){&copied, flexible}, bytes);
            writer_bytes_from(&(struct writer){&made, flexible},
                              (struct byte_source){append_slice, &bytes, sizes[guess], NULL});
        }
        assert_slices_equal(buffer_slice(&made), buffer_slice(&copied));
        buffer_fini(&copied);
        buffer_fini(&made);
    }
}

static void every_number_is_read_back(void **state)
{
    (void)state;
    struct prng prng = {1};
    for (int round = 0; round < 2000; round++) {
        int64_t value = (int64_t)prng_next(&prng) >> round % 64;
        if (round < 128) { /* either side of each power of two */
            value = (int64_t)((UINT64_C(1) << round / 2) - (uint64_t)round % 2);
        }
        struct uuid id = {{(uint8_t)value, [15] = 1}};
        struct buffer out = {0};
        struct writer w = {&out, true};
        writer_bool(&w, value < 0);
        writer_int8(&w, (int8_t)value);
        writer_int16(&w, (int16_t)value);
        writer_int32(&w, (int32_t)value);
        writer_int64(&w, value);
        writer_uvarint(&w, (uint32_t)value);
        writer_uuid(&w, id);

        struct reader r = reader_of(buffer_slice(&out), true);
        assert_int_equal(reader_bool(&r), value < 0);
        assert_int_equal(reader_int8(&r), (int8_t)value);
        assert_int_equal(reader_int16(&r), (int16_t)value);
        assert_int_equal(reader_int32(&r), (int32_t)value);
        assert_int_equal(reader_int64(&r), value);
        assert_int_equal(reader_uvarint(&r), (uint32_t)value);
        assert_true(uuid_equal(reader_uuid(&r), id));
        assert_int_equal(r.rest.size, 0);
        buffer_fini(&out);
    }
}

static void a_string_is_cut_at_kafkas_limit(void **state)
{
    (void)state;
    static const uint8_t text[40000];
    for (int flexible = 0; flexible <= 1; flexible++) {
        struct buffer out = {0};
        writer_string(&(struct writer){&out, flexible}, (struct slice){text, sizeof text});
        struct reader r = reader_of(buffer_slice(&out), flexible);
        assert_int_equal(reader_string(&r).size, 32767);
        assert_int_equal(r.rest.size, 0);
        buffer_fini(&out);
    }
}

static void a_patch_touches_only_its_field(void **state)
{
    (void)state;
    uint8_t bytes[] = ".........";
    writer_patch_int16(bytes, 1, -2);
    writer_patch_int32(bytes, 4, 0x01020304);
    assert_string_equal((char *)bytes, ".\xff\xfe.\x01\x02\x03\x04.");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sized_fields_have_two_forms),
        cmocka_unit_test(bytes_from_a_source_are_the_same_whatever_the_guess),
        cmocka_unit_test(every_number_is_read_back),
        cmocka_unit_test(a_string_is_cut_at_kafkas_limit),
        cmocka_unit_test(a_patch_touches_only_its_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
