#include "policy/setting_table.h"
#include "tests/support/unit.h"

static void values_mean_what_they_mean_to_the_broker(void **state)
{
    (void)state;
    static const struct {
        enum setting setting;
        const char *text;
        int64_t value;
    } cases[] = {
        {SETTING_RETENTION_MS, "+1000", 1000},
        {SETTING_RETENTION_MS, "\x01 000000000000000000000001000\t", 1000},
        {SETTING_RETENTION_MS, "-0", 0},
        {SETTING_RETENTION_MS, "-1", CONFIG_UNLIMITED},
        {SETTING_RETENTION_BYTES, "-9223372036854775808", CONFIG_UNLIMITED},
        {SETTING_LOCAL_RETENTION_MS, "-1", CONFIG_UNLIMITED},
        {SETTING_LOCAL_RETENTION_MS, "-2", LOCAL_AS_RETENTION},
        {SETTING_UNCLEAN_ELECTION, " TRUE", 1},
        {SETTING_MIN_DIRTY_RATIO, "1.0E-4", RATIO_ONE / 10000},
        {SETTING_CLEANUP_POLICY, " delete , compact,delete", CLEANUP_DELETE | CLEANUP_COMPACT},
        {SETTING_CLEANUP_POLICY, " ", 0},
        {SETTING_TIMESTAMP_TYPE, "LogAppendTime", TIMESTAMP_LOG_APPEND_TIME},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value = 7;
        assert_true(setting_parse(cases[i].setting, slice_of(cases[i].text), &value));
        assert_int_equal(value, cases[i].value);
    }
}

static void anything_else_is_not_read(void **state)
{
    (void)state;
    static const struct {
        enum setting setting;
        const char *text;
    } cases[] = {
        {SETTING_RETENTION_MS, NULL},
        {SETTING_RETENTION_MS, ""},
        {SETTING_RETENTION_MS, "+"},
        {SETTING_RETENTION_MS, "+-1"},
        {SETTING_RETENTION_MS, "1e3"},
        {SETTING_RETENTION_MS, "١٠٠٠"},
        {SETTING_RETENTION_MS, "\u00a01"},
        {SETTING_RETENTION_MS, "9223372036854775808"},
        {SETTING_RETENTION_MS, "${env:X}"},
        {SETTING_UNCLEAN_ELECTION, "falſe"},
        {SETTING_MIN_DIRTY_RATIO, "0x1p-9"},
        {SETTING_MIN_DIRTY_RATIO, "0.5d"},
        {SETTING_MIN_DIRTY_RATIO, "NaN"},
        {SETTING_MIN_DIRTY_RATIO, "1e999"},
        {SETTING_CLEANUP_POLICY, "Delete"},
        {SETTING_CLEANUP_POLICY, "compact,"},
        {SETTING_TIMESTAMP_TYPE, "createtime"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value = 0;
        assert_false(setting_parse(cases[i].setting, slice_of(cases[i].text), &value));
    }
}

static void every_setting_has_a_key_and_a_default_that_reads_back(void **state)
{
    (void)state;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        enum setting found = SETTING_COUNT;
        char text[SETTING_TEXT_SIZE];
        int64_t built_in = config_get(&(struct config){0}, s);
        int64_t value = 0;
        assert_true(setting_find(slice_of(setting_key(s)), &found) && found == s);
        assert_true(setting_parse(s, slice_of(setting_format(s, built_in, text)), &value));
        assert_int_equal(value, built_in);
    }
}

static void a_broker_s_first_synonym_wins_and_the_others_have_units(void **state)
{
    (void)state;
    struct config c = {0};
    assert_true(config_read_broker_entry(&c, slice_of("log.retention.ms"), SLICE_NULL));
    assert_true(config_read_broker_entry(&c, slice_of("log.retention.minutes"), slice_of("2")));
    assert_true(config_read_broker_entry(&c, slice_of("log.retention.hours"), slice_of("168")));
    assert_int_equal(config_get(&c, SETTING_RETENTION_MS), 120000);

    c = (struct config){0};
    assert_true(config_read_broker_entry(&c, slice_of("log.retention.hours"), slice_of("-1")));
    assert_int_equal(config_get(&c, SETTING_RETENTION_MS), CONFIG_UNLIMITED);
    assert_false(
        config_read_broker_entry(&c, slice_of("log.roll.hours"), slice_of("9000000000000000000")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_mean_what_they_mean_to_the_broker),
        cmocka_unit_test(anything_else_is_not_read),
        cmocka_unit_test(every_setting_has_a_key_and_a_default_that_reads_back),
        cmocka_unit_test(a_broker_s_first_synonym_wins_and_the_others_have_units),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
