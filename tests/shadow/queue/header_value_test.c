#include "shadow/queue/header_value.h"

#include <time.h>

#include "base/mem.h"
#include "base/random.h"
#include "tests/support/unit.h"

#define MORNING_MS INT64_C(1800000000000) /* 2027-01-15T08:00:00Z */

static int64_t time_of(const char *text)
{
    int64_t ms = 0;
    return header_value_time(slice_of(text), &ms) ? ms : -1;
}

static void expect_times(const char *const *texts, size_t count, int64_t ms)
{
    for (size_t i = 0; i < count; i++) {
        if (time_of(texts[i]) != ms) {
            fail_msg("%s is read as %lld", texts[i], (long long)time_of(texts[i]));
        }
    }
}

static void every_spelling_of_one_time_agrees(void **state)
{
    (void)state;
    const char *const texts[] = {
        "1800000000",
        "1800000000.000",
        "1800000000000",
        "1800000000000.0",
        "1800000000000000",
        "1800000000000000000",
        "1.8E12",
        "1.8e+09",
        "+1800000000",
        "\"1800000000000\"",
        " '1800000000'\n",
        "2027-01-15T08:00:00Z",
        "\"2027-01-15T08:00:00.000Z\"",
        "2027-01-15T08:00Z",
        "2027-01-15T08:00:00+0000",
        "2027-01-15 08:00:00+00",
        "2027-01-15 09:00:00 +0100",
        "2027-01-15T08:00Z[UTC]",
        "2027-01-15T08:00:00[UTC]",
        "2027-01-15T09:00+01:00[Europe/Paris]",
        "2027-01-15 08:00:00 UTC",
        "2027-01-15 09:00:00 +0100 CET m=+0.000012",
        "2027-01-15 11:00:00 +0300 +03",
        "20270115T080000Z",
        "Fri, 15 Jan 2027 08:00:00 GMT",
        "15 Jan 2027 03:00 -0500",
        "Fri Jan 15 2027 09:00:00 GMT+0100 (Central European Standard Time)",
        "Fri Jan 15 08:00:00 UTC 2027",
    };
    expect_times(texts, COUNT_OF(texts), MORNING_MS);
}

static void a_finer_time_is_rounded_up(void **state)
{
    (void)state;
    const char *const texts[] = {
        "1800000000.0001",     "1800000000000.25",          "1800000000000001",
        "1800000000000000001", "2027-01-15T08:00:00,0005Z", "2027-01-14t23:00:00.000001-09:00",
    };
    expect_times(texts, COUNT_OF(texts), MORNING_MS + 1);
    assert_int_equal(time_of("9999-12-31T23:59:59.9999999Z"), CONTROL_HEADERS_TIME_MAX);
    assert_int_equal(time_of("253402300799"), CONTROL_HEADERS_TIME_MAX - 999);
    assert_int_equal(time_of("9223372036854775807"), INT64_C(9223372036855));
}

static void what_has_no_one_meaning_is_refused(void **state)
{
    (void)state;
    const char *const texts[] = {
        "",
        "\"",
        "0",
        "30",
        "604800000",
        "-1800000000",
        "1e99",
        "1,800,000,000",
        "\"1800000000",
        "1800000000ms",
        "5m",
        "2027-01-15",
        "2027-01-15T08:00:00",
        "2027-01-15T08:00:00 CST",
        "2027-01-15T08:00:00[Europe/Paris]",
        "2027-01-15T08:00:00Z[UTC",
        "2027-01-15T08:00:00 +0000 -0500",
        "2027-01-15T08:00:00Z PM",
        "2027-02-29T08:00:00Z",
        "2027-13-01T08:00:00Z",
        "2027-01-15T24:00:00Z",
        "2027-01-15T08:00:00.Z",
        "1970-01-01T00:00:00+01:00",
        "Fri Jan 15 08:00:00 CST 2027",
        "01/02/2027 08:00 GMT",
    };
    expect_times(texts, COUNT_OF(texts), -1);
    assert_int_equal(time_of(NULL), -1);
}

static void dates_agree_with_the_c_library(void **state)
{
    (void)state;
    const char *const formats[] = {"%FT%TZ", "%a, %d %b %Y %T GMT", "%a %b %e %T UTC %Y"};
    struct prng prng = {1};
    for (size_t i = 0; i < 20000; i++) {
        time_t seconds = (time_t)prng_below(&prng, CONTROL_HEADERS_TIME_MAX / 1000);
        struct tm parts;
        char text[48];
        strftime(text, sizeof text, formats[i % COUNT_OF(formats)], gmtime_r(&seconds, &parts));
        assert_int_equal(time_of(text), seconds * 1000);
    }
}

static int64_t digit_of(const char *text)
{
    uint64_t value = 0;
    return header_value_integer(slice_of(text), 9, &value) ? (int64_t)value : -1;
}

static void an_integer_is_whole_and_in_range(void **state)
{
    (void)state;
    assert_true(digit_of("5") == 5 && digit_of(" \"05\" ") == 5 && digit_of("+5.0") == 5);
    assert_true(digit_of("10") < 0 && digit_of("-1") < 0 && digit_of("5.5") < 0 &&
                digit_of("high") < 0 && digit_of("") < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_one_time_agrees),
        cmocka_unit_test(a_finer_time_is_rounded_up),
        cmocka_unit_test(what_has_no_one_meaning_is_refused),
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(an_integer_is_whole_and_in_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
