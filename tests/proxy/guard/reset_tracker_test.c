#include "proxy/guard/reset_tracker.h"

#include "tests/support/unit.h"

static struct client_partition at(uint64_t client, int32_t partition)
{
    return (struct client_partition){client, slice_of("orders"), partition};
}

static void only_the_next_fetch_of_the_same_client_follows_from_a_lookup(void **state)
{
    (void)state;
    struct reset_tracker *t = reset_tracker_new();
    assert_false(reset_tracker_has_lookups(t, 1, 0));
    reset_tracker_see_lookup(t, at(1, 0), 6, true, 0);
    reset_tracker_see_lookup(t, at(1, 0), 10, false, 0);
    assert_true(reset_tracker_has_lookups(t, 1, 0));
    assert_int_equal(reset_tracker_see_fetch(t, at(2, 0), 6, 0), FETCH_GOES_ON);
    assert_int_equal(reset_tracker_see_fetch(t, at(1, 1), 6, 0), FETCH_GOES_ON);
    assert_int_equal(reset_tracker_see_fetch(t, at(1, 0), 6, 0), FETCH_FROM_START);
    assert_int_equal(reset_tracker_see_fetch(t, at(1, 0), 10, 0), FETCH_GOES_ON);

    reset_tracker_see_lookup(t, at(1, 0), 10, false, 0);
    reset_tracker_see_lookup(t, at(1, 1), 10, false, 0);
    const uint64_t end_ms = RESET_TRACKER_LOOKUP_MS;
    assert_int_equal(reset_tracker_see_fetch(t, at(1, 0), 10, end_ms - 1), FETCH_FROM_LOOKUP);
    assert_int_equal(reset_tracker_see_fetch(t, at(1, 1), 10, end_ms), FETCH_GOES_ON);
    assert_false(reset_tracker_has_lookups(t, 1, end_ms));
    reset_tracker_free(t);
}

static void each_group_counts_a_jump_once_unless_its_commit_failed(void **state)
{
    (void)state;
    struct reset_tracker *t = reset_tracker_new();
    struct offset_jump jump = {0};
    reset_tracker_add_jump(t, at(1, 0), (struct offset_jump){10, 6});
    assert_false(reset_tracker_see_commit(t, at(1, 0), slice_of("a"), 9, &jump));
    assert_true(reset_tracker_see_commit(t, at(1, 0), slice_of("a"), 10, &jump));
    assert_int_equal(jump.log_start, 6);
    assert_false(reset_tracker_see_commit(t, at(1, 0), slice_of("a"), 11, &jump));
    assert_true(reset_tracker_see_commit(t, at(1, 0), slice_of("b"), 11, &jump));
    reset_tracker_forget_commit(t, at(1, 0), slice_of("a"));
    assert_true(reset_tracker_see_commit(t, at(1, 0), slice_of("a"), 12, &jump));
    reset_tracker_free(t);
}

static void the_oldest_jump_makes_room(void **state)
{
    (void)state;
    struct reset_tracker *t = reset_tracker_new();
    reset_tracker_add_jump(t, at(1, 0), (struct offset_jump){10, 6});
    for (int32_t i = 0; i < RESET_TRACKER_ENTRIES_MAX; i++) {
        assert_true(reset_tracker_has_jumps(t, 1));
        reset_tracker_add_jump(t, at(2, i), (struct offset_jump){10, 6});
    }
    assert_false(reset_tracker_has_jumps(t, 1));
    reset_tracker_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_next_fetch_of_the_same_client_follows_from_a_lookup),
        cmocka_unit_test(each_group_counts_a_jump_once_unless_its_commit_failed),
        cmocka_unit_test(the_oldest_jump_makes_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
