#include "base/wire/api_versions.h"

#include "base/wire/errors.h"
#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

struct row {
    int16_t key;
    int16_t oldest;
    int16_t newest;
};

static struct buffer response(int16_t version, int16_t error_code, const struct row *rows,
                              size_t count)
{
    struct buffer out = {0};
    struct wire_sample s = wire_sample_of(API_API_VERSIONS, version, 1, &out);
    writer_int16(&s.w, error_code);
    writer_array(&s.w, count);
    for (size_t i = 0; i < count; i++) {
        writer_int16(&s.w, rows[i].key);
        writer_int16(&s.w, rows[i].oldest);
        writer_int16(&s.w, rows[i].newest);
        writer_tags(&s.w);
    }
    wire_sample_write(&s, "4@1 t");
    return out;
}

static void assert_cut(int16_t version, struct buffer given, struct buffer expected,
                       struct versions *common)
{
    struct buffer out = {0};
    struct reader r = api_reader(API_API_VERSIONS, version, buffer_slice(&given));
    assert_true(api_versions_cut(&r, common, &out));
    assert_slices_equal(buffer_slice(&out), buffer_slice(&expected));
    buffer_fini(&out);
    buffer_fini(&given);
    buffer_fini(&expected);
}

static void only_what_both_know_is_offered(void **state)
{
    (void)state;
    static const struct row offered[] = {
        {API_PRODUCE, 0, 9},  {API_METADATA, 0, 99}, {API_FETCH, 90, 99},
        {API_ENVELOPE, 0, 0}, {API_KEY_COUNT, 0, 1}, {-1, 0, 1},
        {API_END_TXN, -2, 1}, {API_HEARTBEAT, 0, 0},
    };
    const struct row kept[] = {
        {API_PRODUCE, 0, 9},
        {API_METADATA, 0, api_find(API_METADATA)->max_version},
        {API_HEARTBEAT, 0, 0},
    };
    for (int16_t version = 0; version <= api_find(API_API_VERSIONS)->max_version; version++) {
        struct versions common = {.above_newest[API_JOIN_GROUP] = 5};
        assert_cut(version, response(version, ERROR_NONE, offered, COUNT_OF(offered)),
                   response(version, ERROR_NONE, kept, COUNT_OF(kept)), &common);
        for (size_t i = 0; i < COUNT_OF(kept); i++) {
            assert_int_equal(versions_newest(&common, (enum api_key)kept[i].key), kept[i].newest);
        }
        assert_int_equal(versions_newest(&common, API_FETCH), -1);
        assert_int_equal(versions_newest(&common, API_JOIN_GROUP), -1);
    }
}

static void unsupported_version_comes_in_the_oldest_layout_and_teaches_nothing(void **state)
{
    (void)state;
    struct row offered = {API_API_VERSIONS, 0, 99};
    struct row kept = {API_API_VERSIONS, 0, api_find(API_API_VERSIONS)->max_version};
    struct versions common = {.above_newest[API_FETCH] = 5};
    assert_cut(4, response(0, ERROR_UNSUPPORTED_VERSION, &offered, 1),
               response(0, ERROR_UNSUPPORTED_VERSION, &kept, 1), &common);
    assert_int_equal(versions_newest(&common, API_FETCH), 4);
}

static void a_truncated_response_is_refused_and_teaches_nothing(void **state)
{
    (void)state;
    struct buffer whole = response(0, ERROR_NONE, (struct row[]){{0, 0, 9}, {1, 0, 9}}, 2);
    for (size_t size = 0; size < whole.size; size++) {
        struct versions common = {0};
        struct buffer out = {0};
        struct reader r = api_reader(API_API_VERSIONS, 0, slice_head(buffer_slice(&whole), size));
        assert_false(api_versions_cut(&r, &common, &out));
        assert_int_equal(versions_newest(&common, API_PRODUCE), -1);
        buffer_fini(&out);
    }
    buffer_fini(&whole);
}

static enum share_support support_of(int16_t version, size_t row_count, const char *feature,
                                     int16_t level)
{
    struct buffer given = {0};
    struct buffer features = {0};
    struct writer w = {&features, true};
    writer_array(&w, 1);
    writer_string(&w, slice_of(feature));
    writer_int16(&w, level);
    writer_int16(&w, level);
    writer_tags(&w);

    w = api_writer(API_API_VERSIONS, version, &given);
    writer_int16(&w, ERROR_NONE);
    writer_array(&w, row_count);
    for (size_t i = 0; i < row_count; i++) {
        writer_int16(&w, API_SHARE_GROUP_HEARTBEAT);
        writer_int16(&w, 1);
        writer_int16(&w, 1);
        writer_tags(&w);
    }
    writer_int32(&w, 0);
    writer_uvarint(&w, 1);
    writer_uvarint(&w, 2); /* FinalizedFeatures */
    writer_uvarint(&w, (uint32_t)features.size);
    writer_raw(&w, buffer_slice(&features));

    struct versions common = {0};
    struct reader r = api_reader(API_API_VERSIONS, version, buffer_slice(&given));
    assert_true(api_versions_cut(&r, &common, &features));
    buffer_fini(&given);
    buffer_fini(&features);
    return common.share_groups;
}

static void share_groups_are_certain_only_with_the_keys_and_the_feature(void **state)
{
    (void)state;
    assert_int_equal(support_of(3, 1, "share.version", 1), SHARE_SUPPORT_ON);
    assert_int_equal(support_of(3, 1, "share.version", 0), SHARE_SUPPORT_UNKNOWN);
    assert_int_equal(support_of(3, 1, "group.version", 1), SHARE_SUPPORT_UNKNOWN);
    assert_int_equal(support_of(3, 0, "share.version", 1), SHARE_SUPPORT_OFF);
    assert_int_equal(support_of(2, 1, "share.version", 1), SHARE_SUPPORT_UNKNOWN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_both_know_is_offered),
        cmocka_unit_test(unsupported_version_comes_in_the_oldest_layout_and_teaches_nothing),
        cmocka_unit_test(share_groups_are_certain_only_with_the_keys_and_the_feature),
        cmocka_unit_test(a_truncated_response_is_refused_and_teaches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
