#include "base/wire/sasl.h"

#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

static void a_handshake_names_its_mechanism(void **state)
{
    (void)state;
    struct buffer out = {0};
    sasl_handshake_request_encode(slice_of("PLAIN"), &out);
    assert_slices_equal(buffer_slice(&out), LITERAL_BYTES("\0\x05PLAIN"));
    struct slice mechanism;
    struct reader r = api_reader(API_SASL_HANDSHAKE, 1, buffer_slice(&out));
    assert_true(sasl_handshake_request_decode(&r, &mechanism));
    assert_slice_is(mechanism, "PLAIN");
    assert_false(sasl_handshake_request_decode(&r, &mechanism));
    buffer_fini(&out);

    struct sasl_response response;
    r = api_reader(API_SASL_HANDSHAKE, 1, LITERAL_BYTES("\0\x21\0\0\0\0"));
    assert_true(sasl_handshake_response_decode(&r, &response));
    assert_int_equal(response.error_code, 33);
}

static void a_token_may_hold_nul_in_either_form(void **state)
{
    (void)state;
    const struct slice token = LITERAL_BYTES("\0u\0p");
    const struct slice bodies[] = {LITERAL_BYTES("\0\0\0\x04\0u\0p"),
                                   LITERAL_BYTES("\0\0\0\x04\0u\0p"),
                                   LITERAL_BYTES("\x05\0u\0p\0")};
    for (int16_t version = 0; version <= 2; version++) {
        struct buffer out = {0};
        sasl_authenticate_request_encode(token, version, &out);
        assert_slices_equal(buffer_slice(&out), bodies[version]);
        struct slice read;
        struct reader r = api_reader(API_SASL_AUTHENTICATE, version, bodies[version]);
        assert_true(sasl_authenticate_request_decode(&r, &read));
        assert_slices_equal(read, token);
        buffer_fini(&out);
    }
}

static void a_failed_login_has_its_message(void **state)
{
    (void)state;
    struct slice whole = LITERAL_BYTES("\0\x3a\x03no\x02t");
    struct sasl_response response;
    for (size_t size = 0; size <= whole.size; size++) {
        struct reader r = api_reader(API_SASL_AUTHENTICATE, 2, slice_head(whole, size));
        assert_int_equal(sasl_authenticate_response_decode(&r, &response), size == whole.size);
    }
    assert_int_equal(response.error_code, 58);
    assert_slice_is(response.error_message, "no");
    assert_slice_is(response.token, "t");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_handshake_names_its_mechanism),
        cmocka_unit_test(a_token_may_hold_nul_in_either_form),
        cmocka_unit_test(a_failed_login_has_its_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
