#include "base/random.h"

#include "tests/support/unit.h"

static void a_seed_gives_splitmix64s_sequence(void **state)
{
    (void)state;
    struct prng prng = {0};
    assert_int_equal(prng_next(&prng), 0xe220a8397b1dcdaf);
    assert_int_equal(prng_next(&prng), 0x6e789e6aa1b965f4);
    assert_int_equal(prng_next(&prng), 0x06c45d188009454f);
}

static void bounded_numbers_are_spread_evenly(void **state)
{
    (void)state;
    struct prng prng = {1};
    int counts[7] = {0};
    for (int i = 0; i < 7000; i++) {
        counts[prng_below(&prng, COUNT_OF(counts))]++;
    }
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_in_range(counts[i], 880, 1120);
    }
}

static void the_kernel_fills_to_the_end(void **state)
{
    (void)state;
    uint8_t bytes[100000] = {0};
    random_fill(bytes, sizeof bytes);
    assert_memory_not_equal(bytes + sizeof bytes - 16, (uint8_t[16]){0}, 16);
    assert_int_not_equal(random_u64(), random_u64());
}

static void tokens_are_hexadecimal_and_differ(void **state)
{
    (void)state;
    char tokens[2][33];
    random_hex(tokens[0], sizeof tokens[0]);
    random_hex(tokens[1], sizeof tokens[1]);
    assert_int_equal(strspn(tokens[0], "0123456789abcdef"), 32);
    assert_int_equal(strlen(tokens[0]), 32);
    assert_string_not_equal(tokens[0], tokens[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_gives_splitmix64s_sequence),
        cmocka_unit_test(bounded_numbers_are_spread_evenly),
        cmocka_unit_test(the_kernel_fills_to_the_end),
        cmocka_unit_test(tokens_are_hexadecimal_and_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
