#include "base/wire/metadata.h"

#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

static const char request_layout[] = "[ u@10 s@0-9 n@10 ] b@4 b@8-10 b@8 t";
static const char response_layout[] =
    "4@3 [ 4 s 4 n@1 ] n@2 4@1 [ 2 s@0-11 n@12 u@10 b@1 [ 2 4 4 4@7 l l l@5 ] 4@8 ] 4@8-10 2@13 t";

typedef bool recode_fn(struct reader *r, int16_t version, struct arena *arena, struct buffer *out);

static bool recode_request(struct reader *r, int16_t version, struct arena *arena,
                           struct buffer *out)
{
    struct metadata_request m;
    bool ok = metadata_request_decode(r, version, arena, &m);
    metadata_request_encode(&m, version, out);
    return ok;
}

static bool recode_response(struct reader *r, int16_t version, struct arena *arena,
                            struct buffer *out)
{
    struct metadata_response m;
    bool ok = metadata_response_decode(r, version, arena, &m);
    metadata_response_encode(&m, version, out);
    return ok;
}

static void check_layout(const char *layout, recode_fn *recode, int16_t version, uint64_t seed)
{
    struct arena arena = {0};
    struct buffer body = {0};
    struct buffer out = {0};
    struct wire_sample s = wire_sample_of(API_METADATA, version, seed, &body);
    s.unknown_tags = seed % 2 == 0;
    wire_sample_write(&s, layout);

    struct reader r = api_reader(API_METADATA, version, buffer_slice(&body));
    assert_true(recode(&r, version, &arena, &out));
    assert_int_equal(r.rest.size, 0);
    if (!s.unknown_tags) {
        assert_slices_equal(buffer_slice(&out), buffer_slice(&body));
    }
    body.size = prng_below(&s.prng, body.size);
    r = api_reader(API_METADATA, version, buffer_slice(&body));
    assert_false(recode(&r, version, &arena, &out));
    buffer_fini(&out);
    buffer_fini(&body);
    arena_fini(&arena);
}

static void every_version_is_read_whole_and_written_back(void **state)
{
    (void)state;
    for (int16_t version = 0; version <= api_find(API_METADATA)->max_version; version++) {
        for (uint64_t seed = 0; seed < 100; seed++) {
            check_layout(request_layout, recode_request, version, seed);
            check_layout(response_layout, recode_response, version, seed);
        }
    }
}

static struct metadata_request request(int16_t version, struct slice body, struct arena *arena)
{
    struct metadata_request m;
    struct reader r = api_reader(API_METADATA, version, body);
    assert_true(metadata_request_decode(&r, version, arena, &m));
    return m;
}

static void all_topics_is_an_empty_list_at_first_and_then_null(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_true(request(0, LITERAL_BYTES("\0\0\0\0"), &arena).all_topics);
    assert_false(request(1, LITERAL_BYTES("\0\0\0\0"), &arena).all_topics);
    assert_true(request(1, LITERAL_BYTES("\xff\xff\xff\xff"), &arena).all_topics);
    struct buffer out = {0};
    metadata_request_encode(&(struct metadata_request){.all_topics = true}, 1, &out);
    assert_slices_equal(buffer_slice(&out), LITERAL_BYTES("\xff\xff\xff\xff"));
    buffer_fini(&out);
    arena_fini(&arena);
}

static void old_versions_always_allow_auto_creation(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_true(request(3, LITERAL_BYTES("\0\0\0\0"), &arena).allow_auto_topic_creation);
    struct metadata_request m = request(8, LITERAL_BYTES("\0\0\0\x01\0\x01t\0\0\x01"), &arena);
    assert_slice_is(m.topics[0].name, "t");
    assert_false(m.allow_auto_topic_creation || m.include_cluster_authorized_operations);
    assert_true(m.include_topic_authorized_operations);
    arena_fini(&arena);
}

static void fields_that_a_version_lacks_have_kafkas_defaults(void **state)
{
    (void)state;
    struct slice body = LITERAL_BYTES("\0\0\0\x01"
                                      "\0\0\0\x05\0\x01h\0\0\0\x50"
                                      "\0\0\0\x01"
                                      "\0\0\0\x01t"
                                      "\0\0\0\x01"
                                      "\0\x09\0\0\0\x02\0\0\0\x05"
                                      "\0\0\0\x01\0\0\0\x05"
                                      "\0\0\0\0");
    struct arena arena = {0};
    struct metadata_response m;
    struct reader r = api_reader(API_METADATA, 0, body);
    assert_true(metadata_response_decode(&r, 0, &arena, &m));
    const struct metadata_partition *p = &m.topics[0].partitions[0];
    assert_true(m.brokers[0].node_id == 5 && m.brokers[0].port == 80);
    assert_true(p->error_code == 9 && p->partition_index == 2 && p->leader_id == 5);
    assert_true(int32_list_count(p->replica_nodes) == 1 && int32_list_count(p->isr_nodes) == 0);
    assert_true(m.controller_id == -1 && p->leader_epoch == -1 && m.cluster_id.data == NULL);
    for (enum acl_operation operation = ACL_READ; operation <= ACL_ALTER_CONFIGS; operation++) {
        assert_false(acl_allows(m.topics[0].topic_authorized_operations, operation));
        assert_false(acl_allows(m.cluster_authorized_operations, operation));
        assert_int_equal(acl_allows(1 << 4, operation), operation == ACL_WRITE);
    }
    arena_fini(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_version_is_read_whole_and_written_back),
        cmocka_unit_test(all_topics_is_an_empty_list_at_first_and_then_null),
        cmocka_unit_test(old_versions_always_allow_auto_creation),
        cmocka_unit_test(fields_that_a_version_lacks_have_kafkas_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
