#include "base/uuid.h"

#include <openssl/evp.h>

#include "base/random.h"
#include "tests/support/unit.h"

static void the_text_is_url_safe_base64_and_is_read_back(void **state)
{
    (void)state;
    struct prng prng = {1};
    for (int round = 0; round < 500; round++) {
        struct uuid id;
        for (size_t i = 0; i < sizeof id.bytes; i++) {
            id.bytes[i] = (uint8_t)prng_next(&prng);
        }
        char expected[25];
        EVP_EncodeBlock((uint8_t *)expected, id.bytes, sizeof id.bytes);
        *strchr(expected, '=') = '\0';
        for (char *c = strpbrk(expected, "+/"); c != NULL; c = strpbrk(c, "+/")) {
            *c = *c == '+' ? '-' : '_';
        }
        char text[UUID_TEXT_SIZE];
        struct uuid read;
        assert_string_equal(uuid_format(id, text), expected);
        assert_true(uuid_parse(slice_of(text), &read));
        assert_true(uuid_equal(read, id));
    }
}

static void only_all_zeros_is_no_id(void **state)
{
    (void)state;
    assert_true(uuid_is_zero((struct uuid){0}));
    assert_false(uuid_is_zero((struct uuid){.bytes[15] = 1}));
}

static void other_text_is_refused(void **state)
{
    (void)state;
    struct uuid id;
    assert_false(uuid_parse(SLICE_NULL, &id));
    assert_false(uuid_parse(slice_of("AAAAAAAAAAAAAAAAAAAAA"), &id));
    assert_false(uuid_parse(slice_of("AAAAAAAAAAAAAAAAAAAAAQ=="), &id));
    assert_false(uuid_parse(slice_of("AAAAAAAAAAAAAAAAAAAAA+"), &id));
    assert_false(uuid_parse((struct slice){(const uint8_t *)"AAAAAAAAAAAAAAAAAAAAA", 22}, &id));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_text_is_url_safe_base64_and_is_read_back),
        cmocka_unit_test(only_all_zeros_is_no_id),
        cmocka_unit_test(other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
