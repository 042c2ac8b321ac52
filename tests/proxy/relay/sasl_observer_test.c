#include "proxy/relay/sasl_observer.h"

#include <stdlib.h>

#include "tests/support/unit.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})

/* The payloads are {"sub":"ann"} and {"sub":"b>?~"}; the second needs base64url's own digits. */
#define BEARER_ANN "auth=Bearer e30.eyJzdWIiOiJhbm4ifQ.c2ln"
#define BEARER_ODD "auth=Bearer e30.eyJzdWIiOiJiPj9-In0."

static struct sasl_observer begun(const char *mechanism, int16_t version)
{
    struct sasl_observer sasl = {0};
    sasl_observer_propose(&sasl, slice_of(mechanism), version);
    assert_true(sasl_observer_begin(&sasl, true));
    return sasl;
}

static void assert_logs_in(const char *mechanism, struct slice token, const char *expected)
{
    struct sasl_observer sasl = begun(mechanism, 1);
    char *principal = NULL;
    sasl_observer_see_client_token(&sasl, token);
    while (!sasl_observer_see_broker_token(&sasl, slice_of(""), &principal)) {
        sasl_observer_see_client_token(&sasl, slice_of("n,,n=mallory,r=x"));
    }
    assert_string_equal(principal != NULL ? principal : "(none)", expected);
    free(principal);
}

static void names_are_read_as_the_broker_reads_them(void **state)
{
    (void)state;
    assert_logs_in("PLAIN", BYTES("\0ann\0secret"), "ann");
    assert_logs_in("SCRAM-SHA-512", BYTES("n,,n=a=2Cb=3Dc,r=nonce"), "a,b=c");
    assert_logs_in("OAUTHBEARER", BYTES("n,,\1" BEARER_ANN "\1\1"), "ann");
    assert_logs_in("OAUTHBEARER", BYTES("n,a=x,\1" BEARER_ODD "\1k=v\1\1"), "b>?~");
}

static void a_name_in_doubt_is_no_name(void **state)
{
    (void)state;
    assert_logs_in("PLAIN", BYTES("\0secret"), "(none)");
    assert_logs_in("SCRAM-SHA-256", BYTES("n,,n=admin,r=nonce,tokenauth=TRUE"), "(none)");
    assert_logs_in("OAUTHBEARER", BYTES("n,,\1auth=Bearer opaque\1\1"), "(none)");
    assert_logs_in("OAUTHBEARER", BYTES("n,,\1" BEARER_ANN "\1" BEARER_ODD "\1\1"), "(none)");
    assert_logs_in("GSSAPI", BYTES("\0ann\0secret"), "(none)");
}

static void bare_tokens_last_until_the_broker_accepts(void **state)
{
    (void)state;
    char *principal = NULL;
    struct sasl_observer sasl = begun("SCRAM-SHA-256", 0);
    assert_false(sasl_observer_see_broker_token(&sasl, slice_of("r=x"), &principal));
    assert_true(sasl_observer_expects_bare_token(&sasl));
    assert_true(sasl_observer_see_broker_token(&sasl, slice_of("v=x"), &principal));
    assert_false(sasl_observer_expects_bare_token(&sasl));

    sasl = begun("OAUTHBEARER", 0);
    sasl_observer_see_client_token(&sasl, BYTES("n,,\1" BEARER_ANN "\1\1"));
    assert_false(
        sasl_observer_see_broker_token(&sasl, slice_of("{\"status\":\"bad\"}"), &principal));
    assert_true(sasl_observer_expects_bare_token(&sasl));
    assert_null(principal);
    sasl_observer_fini(&sasl);
}

static void a_handshake_that_fails_begins_nothing(void **state)
{
    (void)state;
    struct sasl_observer sasl = begun("PLAIN", 0);
    assert_true(sasl_observer_begin(&sasl, false));
    char *principal = NULL;
    sasl_observer_see_client_token(&sasl, BYTES("\0ann\0secret"));
    assert_false(sasl_observer_expects_bare_token(&sasl));
    assert_false(sasl_observer_see_broker_token(&sasl, slice_of(""), &principal));

    sasl_observer_propose(&sasl, slice_of("GSSAPI"), 0);
    assert_true(sasl_observer_begin(&sasl, false));
    assert_false(sasl_observer_begin(&sasl, true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_the_broker_reads_them),
        cmocka_unit_test(a_name_in_doubt_is_no_name),
        cmocka_unit_test(bare_tokens_last_until_the_broker_accepts),
        cmocka_unit_test(a_handshake_that_fails_begins_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
