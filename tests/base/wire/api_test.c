#include "base/wire/api.h"

#include "base/wire/addresses.h"
#include "base/wire/errors.h"
#include "tests/support/unit.h"

static void every_key_has_a_row_of_its_own(void **state)
{
    (void)state;
    for (int key = 0; key < API_KEY_COUNT; key++) {
        const struct api *api = api_find(key);
        assert_non_null(api->name);
        assert_int_equal(api->max_version < 0, (api->handling & API_REFUSED) != 0);
        for (int other = 0; other < key; other++) {
            assert_string_not_equal(api->name, api_find(other)->name);
        }
    }
    assert_null(api_find(-1));
    assert_null(api_find(API_KEY_COUNT));
}

static void every_offered_response_with_an_address_is_rewritten(void **state)
{
    (void)state;
    static const int16_t first_with_address[][2] = {
        {API_PRODUCE, 10},
        {API_FETCH, 16},
        {API_METADATA, 0},
        {API_FIND_COORDINATOR, 0},
        {API_VOTE, 1},
        {API_BEGIN_QUORUM_EPOCH, 1},
        {API_END_QUORUM_EPOCH, 1},
        {API_DESCRIBE_QUORUM, 2},
        {API_FETCH_SNAPSHOT, 1},
        {API_DESCRIBE_CLUSTER, 0},
        {API_SHARE_FETCH, 0},
        {API_SHARE_ACKNOWLEDGE, 0},
        {API_UPDATE_RAFT_VOTER, 0},
    };
    for (size_t i = 0; i < COUNT_OF(first_with_address); i++) {
        int16_t key = first_with_address[i][0];
        for (int16_t version = 0; version <= api_find(key)->max_version; version++) {
            assert_int_equal(addresses_possible((enum api_key)key, version),
                             version >= first_with_address[i][1]);
        }
    }
}

static void a_request_cannot_be_wrapped_in_another(void **state)
{
    (void)state;
    assert_true(api_find(API_ENVELOPE)->handling & API_REFUSED);
}

static void readers_and_writers_follow_the_version(void **state)
{
    (void)state;
    assert_false(api_reader(API_PRODUCE, 8, SLICE_NULL).flexible);
    assert_true(api_reader(API_PRODUCE, 9, SLICE_NULL).flexible);
    assert_false(api_writer(API_SASL_HANDSHAKE, 1, NULL).flexible);
    assert_true(api_writer(API_DESCRIBE_CLUSTER, 0, NULL).flexible);
}

static void errors_have_kafkas_names(void **state)
{
    (void)state;
    assert_string_equal(error_name(-1), "UNKNOWN_SERVER_ERROR");
    assert_string_equal(error_name(0), "NONE");
    assert_string_equal(error_name(44), "POLICY_VIOLATION");
    assert_string_equal(error_name(129), "REBOOTSTRAP_REQUIRED");
    assert_string_equal(error_name(INT16_MAX), "OTHER");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_has_a_row_of_its_own),
        cmocka_unit_test(every_offered_response_with_an_address_is_rewritten),
        cmocka_unit_test(a_request_cannot_be_wrapped_in_another),
        cmocka_unit_test(readers_and_writers_follow_the_version),
        cmocka_unit_test(errors_have_kafkas_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
