#include "base/clock.h"

#include <time.h>

#include "tests/support/unit.h"

static void times_are_written_in_utc(void **state)
{
    (void)state;
    char text[CLOCK_TEXT_SIZE];
    assert_string_equal(clock_format(1769847300250, text), "2026-01-31T08:15:00.250Z");
    assert_string_equal(clock_format(1709251199007, text), "2024-02-29T23:59:59.007Z");
    assert_string_equal(clock_format(-1, text), "1970-01-01T00:00:00.000Z");
    assert_string_equal(clock_format(INT64_MAX, text), "292278994-08-17T07:12:55.807Z");
}

static void each_clock_counts_in_its_unit(void **state)
{
    (void)state;
    int64_t before_s = time(NULL);
    uint64_t start_ms = clock_monotonic_ms();
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    uint64_t slept_ms = clock_monotonic_ms() - start_ms;
    int64_t unix_us = clock_unix_us();
    int64_t unix_ms = clock_unix_ms();
    int64_t after_s = time(NULL) + 1;
    assert_in_range(slept_ms, 20, (uint64_t)(after_s - before_s + 1) * 1000);
    assert_in_range(unix_us / 1000000, before_s, after_s);
    assert_in_range(unix_ms / 1000, before_s, after_s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_written_in_utc),
        cmocka_unit_test(each_clock_counts_in_its_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
