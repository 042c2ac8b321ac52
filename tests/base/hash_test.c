#include "base/hash.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "base/random.h"
#include "tests/support/unit.h"

static uint64_t openssl_siphash(const uint8_t key[16], const uint8_t *data, size_t size)
{
    uint64_t digest = 0;
    size_t digest_size = sizeof digest;
    OSSL_PARAM parameters[] = {OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &digest_size),
                               OSSL_PARAM_END};
    assert_non_null(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, parameters, key, 16, data, size,
                              (uint8_t *)&digest, sizeof digest, NULL));
    return le64toh(digest);
}

static void it_agrees_with_openssl_at_every_length(void **state)
{
    (void)state;
    struct prng prng = {1};
    uint8_t bytes[16 + 300];
    for (size_t size = 0; size <= 300; size++) {
        for (size_t i = 0; i < sizeof bytes; i++) {
            bytes[i] = (uint8_t)prng_next(&prng);
        }
        assert_int_equal(hash_keyed(bytes, bytes + 16, size),
                         openssl_siphash(bytes, bytes + 16, size));
    }
}

static void tables_use_the_processs_own_key(void **state)
{
    (void)state;
    unsigned used = 0;
    HASH_VALUE("orders", 6, used);
    assert_int_equal(used, (unsigned)hash_bytes("orders", 6));
    assert_int_not_equal(hash_bytes("orders", 6), hash_keyed((uint8_t[16]){0}, "orders", 6));
    assert_int_equal(hash_bytes(NULL, 0), hash_bytes("", 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_openssl_at_every_length),
        cmocka_unit_test(tables_use_the_processs_own_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
