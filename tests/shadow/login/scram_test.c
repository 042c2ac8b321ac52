#include "shadow/login/scram.h"

#include "tests/support/unit.h"

/* The exchange in section 3 of RFC 7677. */
#define OUR_NONCE "rOprNGfwEbeRWgbNEkqO"
#define NONCE OUR_NONCE "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
#define SALT "W22ZaJ0SNY7soEsUEjb6gQ=="

static void the_published_exchange_is_reproduced(void **state)
{
    (void)state;
    struct scram scram;
    struct buffer out = {0};
    struct failure failure;
    scram_init(&scram, "SCRAM-SHA-256", "user", OUR_NONCE, &out);
    assert_string_equal(buffer_string(&out), "n,,n=user,r=" OUR_NONCE);
    buffer_fini(&out);

    assert_true(
        scram_prove(&scram, slice_of("r=" NONCE ",s=" SALT ",i=4096"), "pencil", &out, &failure));
    assert_string_equal(buffer_string(&out),
                        "c=biws,r=" NONCE ",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
    assert_true(
        scram_verify(&scram, slice_of("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), &failure));

    const char *const forged[] = {"v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", "v=6rri",
                                  "v=", "v=====", ""};
    for (size_t i = 0; i < COUNT_OF(forged); i++) {
        assert_false(scram_verify(&scram, slice_of(forged[i]), &failure));
        assert_contains(failure.cause, "did not prove");
    }
    assert_false(scram_verify(&scram, slice_of("e=unknown-user"), &failure));
    assert_contains(failure.cause, "unknown-user");
    scram_fini(&scram);
    buffer_fini(&out);
}

static void a_name_cannot_add_attributes(void **state)
{
    (void)state;
    struct scram scram;
    struct buffer out = {0};
    scram_init(&scram, "SCRAM-SHA-512", "a,r=b%s", "n", &out);
    assert_string_equal(buffer_string(&out), "n,,n=a=2Cr=3Db%s,r=n");
    scram_fini(&scram);
    buffer_fini(&out);
}

static void a_bad_challenge_gets_no_proof(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "malformed"},
        {"r=" NONCE, "malformed"},
        {"m=ext,r=" NONCE ",s=" SALT ",i=4096", "malformed"},
        {"r=" NONCE ",s=!!!!,i=4096", "malformed"},
        {"r=" NONCE ",s=" SALT ",i=many", "malformed"},
        {"r=other,s=" SALT ",i=4096", "does not extend"},
        {"r=" OUR_NONCE ",s=" SALT ",i=4096", "does not extend"},
        {"r=" NONCE ",s=" SALT ",i=4095", "iterations"},
        {"r=" NONCE ",s=" SALT ",i=2000000000", "iterations"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct scram scram;
        struct buffer out = {0};
        struct failure failure;
        scram_init(&scram, "SCRAM-SHA-256", "user", OUR_NONCE, &out);
        buffer_fini(&out);
        assert_false(scram_prove(&scram, slice_of(cases[i][0]), "pencil", &out, &failure));
        assert_contains(failure.cause, cases[i][1]);
        assert_int_equal(out.size, 0);
        scram_fini(&scram);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_published_exchange_is_reproduced),
        cmocka_unit_test(a_name_cannot_add_attributes),
        cmocka_unit_test(a_bad_challenge_gets_no_proof),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
