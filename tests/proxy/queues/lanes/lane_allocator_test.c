#include "proxy/queues/lanes/lane_allocator.h"

#include "tests/support/unit.h"

static void the_lane_that_has_been_free_longest_goes_first(void **state)
{
    const struct lane_layout anywhere = {0};
    struct lane_allocator allocator;
    lane_allocator_init(&allocator, 3, 7);
    assert_int_equal(lane_allocator_take(&allocator, anywhere, state), 1);
    assert_int_equal(lane_allocator_take(&allocator, anywhere, state), 2);
    lane_allocator_give_back(&allocator, 2);
    lane_allocator_give_back(&allocator, 1);
    assert_int_equal(lane_allocator_take(&allocator, anywhere, state), 0);
    assert_int_equal(lane_allocator_take(&allocator, anywhere, state), 2);
    assert_null(lane_allocator_owner(&allocator, 1));
    assert_int_equal(lane_allocator_take(&allocator, anywhere, state), 1);
    assert_int_equal(lane_allocator_take(&allocator, anywhere, state), -1);

    assert_ptr_equal(lane_allocator_owner(&allocator, 1), state);
    assert_null(lane_allocator_owner(&allocator, -1));
    assert_null(lane_allocator_owner(&allocator, 3));
    lane_allocator_fini(&allocator);
}

static void the_lanes_of_the_coordinator_go_last(void **state)
{
    const struct lane_layout layout = {.broker_count = 3, .coordinator = 1};
    const int32_t expected[] = {0, 2, 3, 5, 1, 4};
    struct lane_allocator allocator;
    lane_allocator_init(&allocator, COUNT_OF(expected), 0);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(lane_allocator_take(&allocator, layout, state), expected[i]);
    }
    lane_allocator_fini(&allocator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lane_that_has_been_free_longest_goes_first),
        cmocka_unit_test(the_lanes_of_the_coordinator_go_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
