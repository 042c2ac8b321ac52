#include "base/slice.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "tests/support/aborts.h"
#include "tests/support/unit.h"

static int sign(int number)
{
    return (number > 0) - (number < 0);
}

static void make_word(struct prng *prng, char word[5])
{
    memset(word, 0, 5);
    for (size_t left = prng_below(prng, 5); left > 0; left--) {
        word[left - 1] = "a\xff"[prng_below(prng, 2)];
    }
}

static void comparisons_agree_with_the_c_library(void **state)
{
    (void)state;
    struct prng prng = {1};
    for (int round = 0; round < 5000; round++) {
        char x[5];
        char y[5];
        make_word(&prng, x);
        make_word(&prng, y);
        struct slice a = slice_of(x);
        struct slice b = slice_of(y);
        assert_int_equal(sign(slice_compare(a, b)), sign(strcmp(x, y)));
        assert_int_equal(slice_equal(a, b), strcmp(x, y) == 0);
        assert_int_equal(slice_starts_with(a, b), strncmp(x, y, b.size) == 0);
        assert_int_equal(slice_ends_with(a, b),
                         a.size >= b.size && strcmp(x + a.size - b.size, y) == 0);
        assert_int_equal(slice_contains(a, 0xff), strchr(x, '\xff') != NULL);
    }
}

static void null_acts_as_empty(void **state)
{
    (void)state;
    assert_null(slice_of(NULL).data);
    assert_true(slice_is(SLICE_NULL, ""));
    assert_true(slice_ends_with(SLICE_NULL, SLICE_NULL));
    assert_false(slice_contains(SLICE_NULL, 0));
    assert_true(slice_compare(SLICE_NULL, slice_of("a")) < 0);
    char *copy = slice_to_string(SLICE_NULL);
    assert_string_equal(copy, "");
    free(copy);
}

static void splitting_keeps_empty_parts(void **state)
{
    (void)state;
    static const char *const parts[] = {"", "a", "", "bc", ""};
    struct slice rest = slice_of(",a,,bc,");
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        assert_non_null(rest.data);
        assert_slice_is(slice_split(&rest, ','), parts[i]);
    }
    assert_null(rest.data);
}

static void every_int64_is_read_back(void **state)
{
    (void)state;
    struct prng prng = {1};
    for (int round = 0; round < 2000; round++) {
        int64_t edges[] = {INT64_MIN, INT64_MAX, 0};
        int64_t value = round < 3 ? edges[round] : (int64_t)prng_next(&prng) >> round % 64;
        char text[32];
        int64_t read = 1;
        (void)snprintf(text, sizeof text, "%" PRId64, value);
        assert_true(slice_to_int64(slice_of(text), &read));
        assert_int_equal(read, value);
    }
}

static void only_plain_decimal_numbers_are_read(void **state)
{
    (void)state;
    static const char *const refused[] = {"",
                                          "-",
                                          "+1",
                                          " 1",
                                          "1 ",
                                          "--1",
                                          "1.0",
                                          "1e3",
                                          "0x10",
                                          "1:",
                                          "/1",
                                          "\xd9\xa1",
                                          "9223372036854775808",
                                          "-9223372036854775809",
                                          "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        int64_t value = 0;
        assert_false(slice_to_int64(slice_of(refused[i]), &value));
    }
}

static void take_too_much(void)
{
    slice_head(slice_of("ab"), 3);
}

static void skip_too_much(void)
{
    slice_skip(slice_of("ab"), 3);
}

static void a_part_cannot_exceed_the_whole(void **state)
{
    (void)state;
    assert_aborts(take_too_much, "broken invariant");
    assert_aborts(skip_too_much, "broken invariant");
}

static void trimming_takes_only_the_ends(void **state)
{
    (void)state;
    assert_true(slice_is(slice_trim((struct slice){(const uint8_t *)"\t a b\n", 7}), "a b"));
    assert_int_equal(slice_trim(slice_of("  ")).size, 0);
    assert_null(slice_trim(SLICE_NULL).data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(comparisons_agree_with_the_c_library),
        cmocka_unit_test(null_acts_as_empty),
        cmocka_unit_test(splitting_keeps_empty_parts),
        cmocka_unit_test(trimming_takes_only_the_ends),
        cmocka_unit_test(every_int64_is_read_back),
        cmocka_unit_test(only_plain_decimal_numbers_are_read),
        cmocka_unit_test(a_part_cannot_exceed_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
