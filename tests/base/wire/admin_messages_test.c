/* The layouts are stated here a second time, in another notation. */
#include "base/wire/admin.h"
#include "proxy/guard/api_table.h"
#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

static const struct {
    enum api_key key;
    const char *request;
    const char *response;
} messages[] = {
    {API_PRODUCE, "n@3 2 4 [ s@0-12 u@13 [ 4 r ] ]",
     "[ s@0-12 u@13 [ 4 2 8 8@2 8@5 [@8 4 n ] n@8 ] ] 4@1"},
    {API_CREATE_TOPICS, "[ s 4 2 [ 4 l ] [ s n ] ] 4 b@1",
     "4@2 [ s u@7 2 n@1 4@5 2@5 [@5 s n b 1 b ] ]"},
    {API_DELETE_RECORDS, "[ s [ 4 8 ] ] 4", "4 [ s [ 4 8 2 ] ]"},
    {API_WRITE_TXN_MARKERS, "[ 8 2 b [ s l ] 4 1@2 ]", "[ 8 [ s [ 4 2 ] ] ]"},
    {API_ALTER_CONFIGS, "[ 1 s [ s n ] ] b", "4 [ 2 n 1 s ]"},
    {API_INCREMENTAL_ALTER_CONFIGS, "[ 1 s [ s 1 n ] ] b", "4 [ 2 n 1 s ]"},
    {API_CREATE_PARTITIONS, "[ s 4 [ l ] ] 4 b", "4 [ s 2 n ]"},
    {API_ELECT_LEADERS, "1@1 [ s l ] 4", "4 2@1 [ s [ 4 2 n ] ]"},
    {API_ALTER_PARTITION_REASSIGNMENTS, "4 b@1 [ s [ 4 l ] ]", "4 b@1 2 n [ s [ 4 2 n ] ]"},
    {API_LIST_PARTITION_REASSIGNMENTS, "4 [ s l ]", "4 2 n [ s [ 4 l l l ] ]"},
    {API_OFFSET_DELETE, "s [ s [ 4 ] ]", "2 4 [ s [ 4 2 ] ]"},
    {API_UPDATE_FEATURES, "4 [ s 2 b@0-0 1@1 ] b@1", "4 2 n [@0-1 s 2 n ]"},
    {API_UNREGISTER_BROKER, "4", "4 2 n"},
    {API_UNREGISTER_CONTROLLER, "4", "4 2 n"},
    {API_REMOVE_RAFT_VOTER, "n 4 u", "4 2 n"},
    {API_ALTER_SHARE_GROUP_OFFSETS, "s [ s [ 4 8 ] ]", "4 2 n [ s u [ 4 2 n ] ]"},
    {API_DELETE_SHARE_GROUP_OFFSETS, "s [ s ]", "4 2 n [ s u 2 n ]"},
};

static void check_sample(enum api_key key, int16_t version, const char *layout, bool is_request,
                         uint64_t seed)
{
    struct arena arena = {0};
    struct buffer bytes = {0};
    struct buffer again = {0};
    struct admin_part m;
    struct wire_sample sample = wire_sample_of(key, version, seed, &bytes);
    sample.unknown_tags = true;
    wire_sample_write(&sample, layout);
    wire_sample_write(&sample, "t");

    for (size_t size = 0; size <= bytes.size; size += size + 7 < bytes.size ? 7 : 1) {
        struct reader r = api_reader(key, version, slice_head(buffer_slice(&bytes), size));
        bool read = (is_request ? admin_request_decode : admin_response_decode)(&r, key, version,
                                                                                &arena, &m);
        assert_int_equal(read, size == bytes.size);
    }
    (is_request ? admin_request_encode : admin_response_encode)(&m, key, version, &again);
    assert_slices_equal(buffer_slice(&again), buffer_slice(&bytes));
    buffer_fini(&bytes);
    buffer_fini(&again);
    arena_fini(&arena);
}

static void a_whole_message_comes_back_the_same_and_a_cut_one_fails(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        enum api_key key = messages[i].key;
        for (int16_t version = 0; version <= api_find((int)key)->max_version; version++) {
            for (uint64_t seed = 0; seed < 5; seed++) {
                check_sample(key, version, messages[i].request, true, seed);
                check_sample(key, version, messages[i].response, false, seed);
            }
        }
    }
}

static void a_null_list_is_not_an_empty_one(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct admin_part m;
    enum api_key key = API_ALTER_PARTITION_REASSIGNMENTS;
    struct reader r = api_reader(key, 0,
                                 LITERAL_BYTES("\0\0\0\0\2\2t\3"
                                               "\0\0\0\0\0\0"
                                               "\0\0\0\1\1\0"
                                               "\0\0"));
    assert_true(admin_request_decode(&r, key, 0, &arena, &m));
    assert_null(m.items.parts[0].items.parts[0].replicas.packed.data);
    assert_non_null(m.items.parts[0].items.parts[1].replicas.packed.data);

    r = api_reader(API_DELETE_GROUPS, 0, LITERAL_BYTES("\xff\xff\xff\xff"));
    assert_false(admin_request_decode(&r, API_DELETE_GROUPS, 0, &arena, &m));
    arena_fini(&arena);
}

static void the_api_table_guards_exactly_what_the_guard_reads(void **state)
{
    (void)state;
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        bool guarded = (api_find((int)key)->handling & API_GUARDED) != 0;
        bool has_offsets =
            key == API_OFFSET_COMMIT || key == API_TXN_OFFSET_COMMIT || key == API_OFFSET_FETCH;
        bool is_watched = key == API_METADATA || key == API_DELETE_ACLS || has_offsets;
        assert_int_equal(guarded, guarded_api_find(key) != NULL || is_watched);
        assert_true(guarded_api_find(key) == NULL || admin_layout(key)->request != NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_message_comes_back_the_same_and_a_cut_one_fails),
        cmocka_unit_test(a_null_list_is_not_an_empty_one),
        cmocka_unit_test(the_api_table_guards_exactly_what_the_guard_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
