#include "base/settings.h"

#include <pthread.h>

#include "tests/support/unit.h"

enum {
    RELOADS = 2000
};

static struct settings *numbered(uint64_t number)
{
    struct settings *s = settings_new();
    s->threads = number;
    s->state_dir = arena_string(&s->arena, slice_of("state"));
    return s;
}

static void a_snapshot_outlives_a_reload_and_its_source(void **state)
{
    (void)state;
    struct settings_source *source = settings_source_new(numbered(1));
    const struct settings *old = settings_acquire(source);
    settings_publish(source, numbered(2));
    const struct settings *newest = settings_acquire(source);
    settings_source_free(source);
    assert_int_equal(old->threads, 1);
    assert_string_equal(old->state_dir, "state");
    assert_int_equal(newest->threads, 2);
    settings_release(old);
    settings_release(newest);
    settings_release(NULL);
}

static void *reload_often(void *source)
{
    for (uint64_t number = 1; number <= RELOADS; number++) {
        settings_publish(source, numbered(number));
    }
    return NULL;
}

static void a_reader_never_sees_a_freed_or_older_snapshot(void **state)
{
    (void)state;
    struct settings_source *source = settings_source_new(numbered(0));
    pthread_t reloader;
    assert_int_equal(pthread_create(&reloader, NULL, reload_often, source), 0);
    for (uint64_t seen = 0; seen < RELOADS;) {
        const struct settings *s = settings_acquire(source);
        assert_true(s->threads >= seen);
        assert_string_equal(s->state_dir, "state");
        seen = s->threads;
        settings_release(s);
    }
    pthread_join(reloader, NULL);
    settings_source_free(source);
}

static void credentials_are_found_by_their_whole_name(void **state)
{
    (void)state;
    struct property credentials[] = {{"sasl.username", "holdfast"}, {"sasl.password", "secret"}};
    struct settings s = {.upstream = {.credentials = credentials, .credential_count = 2}};
    assert_string_equal(settings_credential(&s, "sasl.password"), "secret");
    assert_null(settings_credential(&s, "sasl"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_outlives_a_reload_and_its_source),
        cmocka_unit_test(a_reader_never_sees_a_freed_or_older_snapshot),
        cmocka_unit_test(credentials_are_found_by_their_whole_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
