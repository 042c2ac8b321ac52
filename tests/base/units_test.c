#include "base/units.h"

#include "base/random.h"
#include "tests/support/unit.h"

typedef bool parse_fn(const char *text, uint64_t *value, struct failure *failure);

static uint64_t parsed(parse_fn *parse, const char *text)
{
    uint64_t value = 0;
    struct failure failure;
    if (!parse(text, &value, &failure)) {
        fail_msg("%s", failure.cause);
    }
    return value;
}

static void assert_refused(parse_fn *parse, const char *text, const char *cause)
{
    uint64_t value = 0;
    struct failure failure;
    assert_false(parse(text, &value, &failure));
    assert_contains(failure.cause, cause);
}

static void durations_are_read(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_duration, "0"), 0);
    assert_int_equal(parsed(units_parse_duration, "500ms"), 500);
    assert_int_equal(parsed(units_parse_duration, "30 s"), 30000);
    assert_int_equal(parsed(units_parse_duration, "1.5h"), 5400000);
    assert_int_equal(parsed(units_parse_duration, "1w1d1h1m1s1ms"), 694861001);
    assert_int_equal(parsed(units_parse_duration, "9223372036854775807ms"), INT64_MAX);
}

static void sizes_are_read(void **state)
{
    (void)state;
    assert_int_equal(parsed(units_parse_size, "4096"), 4096);
    assert_int_equal(parsed(units_parse_size, "10MB"), 10000000);
    assert_int_equal(parsed(units_parse_size, "10 MiB"), 10485760);
    assert_int_equal(parsed(units_parse_size, "10Mi"), 10485760);
    assert_int_equal(parsed(units_parse_size, "1.5gb"), 1500000000);
    assert_int_equal(parsed(units_parse_size, "2TiB"), 2199023255552);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const not_durations[] = {"",     "s",    "-1s",  "1M",
                                                "1h30", "1m1h", "1s1s", ".5s"};
    static const char *const not_sizes[] = {"", "MB", "-1", "10M", "1MB1kB", "1e3", "1megabytes"};
    for (size_t i = 0; i < COUNT_OF(not_durations); i++) {
        assert_refused(units_parse_duration, not_durations[i], "is not a duration");
    }
    for (size_t i = 0; i < COUNT_OF(not_sizes); i++) {
        assert_refused(units_parse_size, not_sizes[i], "is not a size");
    }
    assert_refused(units_parse_duration, "30", "has no unit");
    assert_refused(units_parse_duration, "0.5ms", "whole number");
    assert_refused(units_parse_duration, "9223372036854775808ms", "too large");
    assert_refused(units_parse_duration, "18446744073709551617ms", "too large");
    assert_refused(units_parse_size, "0.1KiB", "whole number");
    assert_refused(units_parse_size, "16777216TiB", "too large");
}

static void values_are_written_in_the_largest_unit_that_fits(void **state)
{
    (void)state;
    char text[UNITS_TEXT_SIZE];
    assert_string_equal(units_format_duration(0, text), "0s");
    assert_string_equal(units_format_duration(1209600000, text), "14d");
    assert_string_equal(units_format_duration(5400000, text), "90m");
    assert_string_equal(units_format_size(0, text), "0B");
    assert_string_equal(units_format_size(104857600, text), "100MiB");
    assert_string_equal(units_format_size(1000000000, text), "1GB");
    assert_string_equal(units_format_age(0, text), "0s");
    assert_string_equal(units_format_age(999, text), "999ms");
    assert_string_equal(units_format_age(12999, text), "12s");
    assert_string_equal(units_format_age(273659000, text), "3d4h");
    assert_string_equal(units_format_age(259260000, text), "3d");
}

static void what_is_written_is_read_back(void **state)
{
    (void)state;
    static const uint64_t factors[] = {1, 1000, 1024, 60000, 1 << 20, 86400000};
    struct prng prng = {1};
    char text[UNITS_TEXT_SIZE];
    for (size_t round = 0; round < 5000; round++) {
        uint64_t value = prng_next(&prng) >> (28 + prng_below(&prng, 36));
        value *= factors[round % COUNT_OF(factors)];
        assert_int_equal(parsed(units_parse_duration, units_format_duration(value, text)), value);
        assert_int_equal(parsed(units_parse_size, units_format_size(value, text)), value);
        assert_in_range(parsed(units_parse_duration, units_format_age(value, text)), value / 2,
                        value);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read),
        cmocka_unit_test(sizes_are_read),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(values_are_written_in_the_largest_unit_that_fits),
        cmocka_unit_test(what_is_written_is_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
