#include "base/wire/reader.h"

#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

#define READER(text, flexible) reader_of(LITERAL_BYTES(text), flexible)

static void numbers_are_big_endian_and_signed(void **state)
{
    (void)state;
    struct reader r = READER("\x02\x80\xff\xfe\x01\x02\x03\x04\x80\0\0\0\0\0\0\x01", false);
    struct slice start = r.rest;
    assert_true(reader_bool(&r));
    assert_int_equal(reader_int8(&r), -128);
    assert_int_equal(reader_int16(&r), -2);
    assert_slice_is(reader_since(&r, start), "\x02\x80\xff\xfe");
    assert_int_equal(reader_int32(&r), 0x01020304);
    assert_int_equal(reader_int64(&r), INT64_MIN + 1);
    assert_true(reader_ok(&r));
    assert_int_equal(r.rest.size, 0);
}

static void the_first_error_sticks_and_later_reads_give_zeros(void **state)
{
    (void)state;
    struct reader r = READER("\x01\x01\x01", true);
    assert_int_equal(reader_int32(&r), 0);
    assert_int_equal(reader_int8(&r), 0);
    assert_int_equal(reader_uvarint(&r), 0);
    assert_int_equal(reader_array(&r), 0);
    assert_int_equal(reader_tag_count(&r), 0);
    assert_null(reader_string(&r).data);
    assert_true(uuid_is_zero(reader_uuid(&r)));
    assert_string_equal(r.error, "a field runs past the end of its frame");
}

static void a_varint_may_be_padded_but_not_exceed_32_bits(void **state)
{
    (void)state;
    struct reader r = READER("\xac\x02\x81\x80\x80\x80\x00\xff\xff\xff\xff\x0f", true);
    assert_int_equal(reader_uvarint(&r), 300);
    assert_int_equal(reader_uvarint(&r), 1);
    assert_int_equal(reader_uvarint(&r), UINT32_MAX);
    assert_true(reader_ok(&r));

    struct reader refused[] = {READER("\x81\x80\x80\x80\x10", true),
                               READER("\x81\x80\x80\x80\x80\x00", true), READER("\xff", true)};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_int_equal(reader_uvarint(&refused[i]), 0);
        assert_false(reader_ok(&refused[i]));
    }
}

static void null_differs_from_empty_in_both_forms(void **state)
{
    (void)state;
    struct reader forms[] = {
        READER("\0\x02hi\0\0\xff\xff\0\0\0\x01x\xff\xff\xff\xfe\xff\xff", false),
        READER("\x03hi\x01\0\x02x\0\0", true)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct reader *r = &forms[i];
        assert_slice_is(reader_string(r), "hi");
        assert_non_null(reader_nullable_string(r).data);
        assert_null(reader_nullable_string(r).data);
        assert_slice_is(reader_bytes(r), "x");
        assert_null(reader_nullable_bytes(r).data);
        assert_true(reader_ok(r));
        (void)reader_string(r);
        assert_contains(r->error, "cannot be null");
    }
}

static void a_count_cannot_exceed_the_bytes_left(void **state)
{
    (void)state;
    struct reader refused[] = {READER("\x7f\xff\xff\xff", false), READER("\xff\xff\xff\xff", false),
                               READER("\0\0\0\x02x", false), READER("\xff\xff\xff\xff\x0f", true)};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_int_equal(reader_array(&refused[i]), 0);
        assert_false(reader_ok(&refused[i]));
    }
}

static void a_compact_string_has_the_old_limit(void **state)
{
    (void)state;
    uint8_t message[3 + 32768] = {0x80, 0x80, 0x02};
    struct reader r = reader_of((struct slice){message, sizeof message}, true);
    assert_int_equal(reader_string(&r).size, 32767);
    message[0]++;
    r = reader_of((struct slice){message, sizeof message}, true);
    assert_null(reader_string(&r).data);
    assert_contains(r.error, "32767");
}

static void a_messages_arrays_share_one_allowance(void **state)
{
    (void)state;
    struct arena arena = {0};
    size_t count = 9;
    struct reader r = READER("\0\x01\x02\x03xx", true);
    assert_null(reader_nullable_items(&r, &arena, 8, &count));
    assert_int_equal(count, 0);
    assert_non_null(reader_nullable_items(&r, &arena, 8, &count));
    (void)reader_items(&r, &arena, 8, &count);
    assert_int_equal(count, 1);
    (void)reader_items(&r, &arena, 32 << 20, &count);
    assert_int_equal(count, 0);
    assert_contains(r.error, "64 MiB");
    arena_fini(&arena);
}

static void an_int32_list_is_read_in_place(void **state)
{
    (void)state;
    struct reader r = READER("\x03\0\0\0\x07\xff\xff\xff\xff\x02xyz", true);
    struct int32_list list = reader_int32_list(&r);
    assert_int_equal(int32_list_count(list), 2);
    assert_int_equal(int32_list_at(list, 0), 7);
    assert_int_equal(int32_list_at(list, 1), -1);
    assert_int_equal(int32_list_count(reader_int32_list(&r)), 0);
    assert_false(reader_ok(&r));
}

static void tagged_fields_exist_only_in_flexible_versions(void **state)
{
    (void)state;
    struct reader r = READER("\x02\0\x01x\x80\x01\x02yz!", true);
    struct reader skipping = r;
    uint32_t tag = 9;
    assert_int_equal(reader_tag_count(&r), 2);
    assert_slice_is(reader_tag(&r, &tag), "x");
    assert_int_equal(tag, 0);
    assert_slice_is(reader_tag(&r, &tag), "yz");
    assert_int_equal(tag, 128);
    reader_tags(&skipping);
    skipping.flexible = false;
    reader_tags(&skipping);
    assert_slice_is(skipping.rest, "!");
}

static void tagged_fields_cannot_outrun_their_frame(void **state)
{
    (void)state;
    struct reader r = READER("\x01\0\x05xy", true);
    reader_tags(&r);
    assert_contains(r.error, "longer than its frame");
    r = READER("\xff\xff\xff\xff\x0f", true);
    reader_tags(&r);
    assert_contains(r.error, "more tagged fields than bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_big_endian_and_signed),
        cmocka_unit_test(the_first_error_sticks_and_later_reads_give_zeros),
        cmocka_unit_test(a_varint_may_be_padded_but_not_exceed_32_bits),
        cmocka_unit_test(null_differs_from_empty_in_both_forms),
        cmocka_unit_test(a_count_cannot_exceed_the_bytes_left),
        cmocka_unit_test(a_compact_string_has_the_old_limit),
        cmocka_unit_test(a_messages_arrays_share_one_allowance),
        cmocka_unit_test(an_int32_list_is_read_in_place),
        cmocka_unit_test(tagged_fields_exist_only_in_flexible_versions),
        cmocka_unit_test(tagged_fields_cannot_outrun_their_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
