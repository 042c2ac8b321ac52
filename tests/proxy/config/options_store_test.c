#include "tests/proxy/cli/loading.h"
#include "tests/support/unit.h"

static bool read_store(struct loading *l, const char *members)
{
    char *text = mem_format("upstream.bootstrap: k:1\nstate_dir: /s\nstore: {%s}", members);
    bool ok = loading_read(l, slice_of(text));
    free(text);
    return ok;
}

static void a_url_gives_addresses_a_login_and_a_database(void **state)
{
    (void)state;
    struct loading l = {0};
    assert_true(read_store(&l, "url: 'rediss://a%20b:p@ss:%2f/@[::1]/7'"));
    const struct store_settings *s = &l.settings->store;
    assert_string_equal(s->username, "a b");
    assert_string_equal(s->password, "p@ss://");
    assert_string_equal(s->redis.addresses[0].host, "::1");
    assert_int_equal(s->redis.addresses[0].port, 6379);
    assert_int_equal(s->redis.database, 7);
    assert_true(s->redis.uses_tls);

    assert_true(read_store(&l, "url: 'redis://a,b:1/', sentinel.master: m"));
    s = &l.settings->store;
    assert_int_equal(s->redis.address_count, 2);
    assert_int_equal(s->redis.addresses[0].port, 26379);
    assert_int_equal(s->redis.addresses[1].port, 1);
    assert_false(s->redis.uses_tls);
    loading_fini(&l);
}

static void each_error_is_named_without_the_password(void **state)
{
    static const char *const cases[][2] = {
        {"url: 'http://:secret@h'", "must start with redis://"},
        {"url: 'redis://user:secret'", "address 1 is not"},
        {"url: 'redis://'", "address 1 is not"},
        {"url: 'redis://h/secret'", "database"},
        {"url: 'redis://h?password=secret'", "no ?options"},
        {"url: 'redis://:secret%@h'", "stray %"},
        {"url: 'redis://:secret%00@h'", "stray %"},
        {"url: 'redis://:secret@h', password: secret", "keep one"},
        {"url: 'redis://secret@h'", "a user needs store.password"},
        {"url: 'redis://a,b'", "store.sentinel.master"},
        {"url: 'redis://a,a,a,a,a,a,a,a,a,a', sentinel.master: m", "more than 9"},
        {"url: 'redis://h', tls.ca: /ca", "rediss://"},
        {"url: 'redis://h', prefix: 'a:b'", "a prefix has"},
        {"password: secret", "store.url"},
    };
    (void)state;
    struct loading l = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(read_store(&l, cases[i][0]));
        assert_contains(buffer_string(&l.errors), cases[i][1]);
        assert_null(strstr(buffer_string(&l.errors), "secret"));
    }
    loading_fini(&l);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_gives_addresses_a_login_and_a_database),
        cmocka_unit_test(each_error_is_named_without_the_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
