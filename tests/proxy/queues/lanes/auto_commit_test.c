#include "proxy/queues/lanes/auto_commit.h"

#include "tests/support/unit.h"

/* The times end with 0. */
static struct auto_commit after(enum auto_commit_kind kind, const uint64_t *times_ms)
{
    struct auto_commit timer;
    auto_commit_init(&timer, 0);
    for (; *times_ms != 0; times_ms++) {
        auto_commit_note(&timer, kind, *times_ms);
    }
    return timer;
}

static bool is_timed(enum auto_commit_kind kind, const uint64_t *times_ms)
{
    struct auto_commit timer = after(kind, times_ms);
    return auto_commit_is_current(&timer, timer.last_ms + 500);
}

static void commits_every_five_seconds_are_a_timers(void **state)
{
    (void)state;
    assert_true(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){4600, 0}));
    assert_true(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){14600, 19590, 79620, 0}));
    assert_true(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){2000, 7000, 12000, 0}));
}

static void other_commits_are_not(void **state)
{
    (void)state;
    assert_false(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){0}));
    assert_false(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){50, 0}));
    assert_false(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){4600, 4610, 0}));
    assert_false(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){2000, 7000, 0}));
    assert_false(is_timed(AUTO_COMMIT_ADVANCED, (uint64_t[]){4600, 9600, 14200, 0}));
    assert_false(is_timed(AUTO_COMMIT_BY_HAND, (uint64_t[]){5000, 10000, 15000, 0}));
}

static void the_position_is_current_only_just_after_the_timer_has_fired(void **state)
{
    (void)state;
    struct auto_commit timer = after(AUTO_COMMIT_ADVANCED, (uint64_t[]){5000, 0});
    assert_false(auto_commit_is_current(&timer, 15010)); /* a commit may be on its way */
    assert_true(auto_commit_is_current(&timer, 15900));
    assert_false(auto_commit_is_current(&timer, 17000));
}

static void only_repeats_make_it_certain(void **state)
{
    (void)state;
    struct auto_commit timer = after(AUTO_COMMIT_ADVANCED, (uint64_t[]){5000, 10000, 15000, 0});
    auto_commit_note(&timer, AUTO_COMMIT_REPEATED, 20000);
    assert_false(auto_commit_is_certain(&timer));
    auto_commit_note(&timer, AUTO_COMMIT_REPEATED, 25000);
    assert_true(auto_commit_is_certain(&timer));
    auto_commit_note(&timer, AUTO_COMMIT_ADVANCED, 30000);
    assert_false(auto_commit_is_certain(&timer));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commits_every_five_seconds_are_a_timers),
        cmocka_unit_test(other_commits_are_not),
        cmocka_unit_test(the_position_is_current_only_just_after_the_timer_has_fired),
        cmocka_unit_test(only_repeats_make_it_certain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
