#include "base/wire/header.h"

#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

static void assert_heads(enum api_key key, int16_t version, struct slice request,
                         struct slice response)
{
    struct request_header header = {key, version, 7, slice_of("id")};
    struct buffer out = {0};
    buffer_append_byte(&out, '>');
    request_head_encode(&header, 256, &out);
    assert_slices_equal(slice_skip(buffer_slice(&out), 1), request);
    out.size = 1;
    response_head_encode(&header, 256, &out);
    assert_slices_equal(slice_skip(buffer_slice(&out), 1), response);
    buffer_fini(&out);

    struct request_header read;
    struct reader r = reader_of(slice_skip(request, FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, &read);
    request_header_decode_rest(&r, &read);
    assert_true(read.api_key == key && read.version == version && read.correlation_id == 7);
    assert_slice_is(read.client_id, "id");
    assert_true(reader_ok(&r) && r.rest.size == 0 && r.flexible == api_is_flexible(key, version));

    r = reader_of(slice_skip(response, FRAME_PREFIX_BYTES), false);
    assert_int_equal(response_header_decode(&r, key, version), 7);
    assert_true(reader_ok(&r) && r.rest.size == 0 && r.flexible == api_is_flexible(key, version));
}

static void an_old_version_has_no_tags(void **state)
{
    (void)state;
    assert_heads(API_METADATA, 8, LITERAL_BYTES("\0\0\x01\x0c\0\x03\0\x08\0\0\0\x07\0\x02id"),
                 LITERAL_BYTES("\0\0\x01\x04\0\0\0\x07"));
}

static void a_flexible_version_has_tags_and_the_old_client_id(void **state)
{
    (void)state;
    assert_heads(API_METADATA, 9, LITERAL_BYTES("\0\0\x01\x0d\0\x03\0\x09\0\0\0\x07\0\x02id\0"),
                 LITERAL_BYTES("\0\0\x01\x05\0\0\0\x07\0"));
}

static void the_response_to_api_versions_never_has_tags(void **state)
{
    (void)state;
    assert_heads(API_API_VERSIONS, 3, LITERAL_BYTES("\0\0\x01\x0d\0\x12\0\x03\0\0\0\x07\0\x02id\0"),
                 LITERAL_BYTES("\0\0\x01\x04\0\0\0\x07"));
}

static void a_header_is_refused_until_all_of_it_is_there(void **state)
{
    (void)state;
    struct slice whole = LITERAL_BYTES("\0\x03\0\x09\0\0\0\x07\xff\xff\x01\x05\x02xy");
    for (size_t size = 8; size <= whole.size; size++) {
        struct request_header header;
        struct reader r = reader_of(slice_head(whole, size), false);
        request_header_decode_start(&r, &header);
        request_header_decode_rest(&r, &header);
        assert_int_equal(reader_ok(&r), size == whole.size);
        assert_null(header.client_id.data);
    }
}

static void a_negative_key_is_unknown(void **state)
{
    (void)state;
    struct request_header header;
    struct reader r = reader_of(LITERAL_BYTES("\xff\xff\0\0\0\0\0\0"), false);
    request_header_decode_start(&r, &header);
    assert_null(api_find((int)header.api_key));
}

static void the_version_is_patched_in_place(void **state)
{
    (void)state;
    uint8_t frame[] = "sizekkvvcorr";
    request_patch_version(frame, 0x0102);
    assert_memory_equal(frame, "sizekk\001\002corr", sizeof frame);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_old_version_has_no_tags),
        cmocka_unit_test(a_flexible_version_has_tags_and_the_old_client_id),
        cmocka_unit_test(the_response_to_api_versions_never_has_tags),
        cmocka_unit_test(a_header_is_refused_until_all_of_it_is_there),
        cmocka_unit_test(a_negative_key_is_unknown),
        cmocka_unit_test(the_version_is_patched_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
