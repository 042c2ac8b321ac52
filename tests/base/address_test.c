#include "base/address.h"

#include "tests/support/unit.h"

static struct address parsed(const char *text)
{
    struct address a;
    struct failure failure;
    if (!address_parse(&a, text, true, &failure)) {
        fail_msg("%s", failure.cause);
    }
    return a;
}

static void names_and_literals_come_back_as_written(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        const char *host;
        uint16_t port;
    } cases[] = {
        {"kafka-1.example:9092", "kafka-1.example", 9092},
        {"compose_kafka_1:1", "compose_kafka_1", 1},
        {"10.0.0.1:65535", "10.0.0.1", 65535},
        {"[::1]:9092", "::1", 9092},
        {"[fe80::1%eth0]:80", "fe80::1%eth0", 80},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address a = parsed(cases[i].text);
        char text[ADDRESS_TEXT_SIZE];
        assert_string_equal(a.host, cases[i].host);
        assert_int_equal(a.port, cases[i].port);
        assert_string_equal(address_format(&a, text), cases[i].text);
    }
    assert_int_equal(parsed("kafka").port, 0);
    assert_string_equal(parsed("[::1]").host, "::1");
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"PLAINTEXT://kafka:9092", "leave out the scheme"},
        {"::1:9092", "needs brackets"},
        {"kafka", "has no port"},
        {"[::1]", "has no port"},
        {"", "host name"},
        {":9092", "host name"},
        {"[]:9092", "host name"},
        {"[::1:9092", "host name"},
        {"[::1]x:9092", "host name"},
        {"a b:9092", "host name"},
        {"kafka:", "1 to 65535"},
        {"kafka:0", "1 to 65535"},
        {"kafka:-1", "1 to 65535"},
        {"kafka:65536", "1 to 65535"},
        {"kafka:9092 ", "1 to 65535"},
        {"kafka:18446744073709560708", "1 to 65535"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address a;
        struct failure failure;
        assert_false(address_parse(&a, cases[i][0], false, &failure));
        assert_contains(failure.cause, cases[i][1]);
    }
}

static void the_longest_host_fits_and_a_longer_one_is_refused(void **state)
{
    (void)state;
    uint8_t host[ADDRESS_HOST_SIZE];
    memset(host, ':', sizeof host);
    struct address a;
    char text[ADDRESS_TEXT_SIZE];
    assert_false(address_init(&a, (struct slice){host, sizeof host}, 65535));
    assert_true(address_init(&a, (struct slice){host, sizeof host - 1}, 65535));
    assert_contains(address_format(&a, text), "]:65535");
}

static void a_brokers_address_is_checked_too(void **state)
{
    (void)state;
    struct address a;
    assert_false(address_init(&a, SLICE_NULL, 9092));
    assert_false(address_init(&a, (struct slice){(const uint8_t *)"a\0b", 3}, 9092));
    assert_false(address_init(&a, slice_of("kafka"), 0));
    assert_false(address_init(&a, slice_of("kafka"), 65536));
    assert_true(address_init(&a, slice_of("[::1]"), 9092));
    assert_string_equal(a.host, "::1");
}

static void equality_ignores_case(void **state)
{
    (void)state;
    struct address a[] = {parsed("Kafka:1"), parsed("kafka:1"), parsed("kafka:2"), parsed("k:1")};
    assert_true(address_equal(&a[0], &a[1]));
    assert_false(address_equal(&a[1], &a[2]));
    assert_false(address_equal(&a[1], &a[3]));
}

static void wildcards_and_loopback_are_known_in_every_spelling(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool wildcard;
        bool loopback;
    } cases[] = {
        {"0.0.0.0", true, false},
        {"0", true, false},
        {"[::]", true, false},
        {"[0:0:0:0:0:0:0:0]", true, false},
        {"[::ffff:0.0.0.0]", true, false},
        {"127.0.0.1", false, true},
        {"127.9.9.9", false, true},
        {"LocalHost", false, true},
        {"[::1]", false, true},
        {"[::ffff:127.0.0.1]", false, true},
        {"128.0.0.1", false, false},
        {"127.0.0.1.example", false, false},
        {"[::2]", false, false},
        {"[::ffff:10.0.0.1]", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address a = parsed(cases[i].text);
        if (address_is_wildcard(&a) != cases[i].wildcard ||
            address_is_loopback(&a) != cases[i].loopback) {
            fail_msg("%s is misjudged", cases[i].text);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_literals_come_back_as_written),
        cmocka_unit_test(each_mistake_is_named),
        cmocka_unit_test(the_longest_host_fits_and_a_longer_one_is_refused),
        cmocka_unit_test(a_brokers_address_is_checked_too),
        cmocka_unit_test(equality_ignores_case),
        cmocka_unit_test(wildcards_and_loopback_are_known_in_every_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
