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

static void low_lanes_go_last_to_workers_that_can_take_others(void **state)
{
    const struct lane_layout layout = {.broker_count = 3, .coordinator = 1};
    const int32_t expected[] = {3, 5, 0, 4, 1};
    struct lane_allocator allocator;
    lane_allocator_init(&allocator, 6, 0);
    lane_allocator_set_low(&allocator, 3, 2);
    assert_int_equal(lane_allocator_take_low(&allocator, state), 2);
    assert_int_equal(lane_allocator_free_low(&allocator), 2);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(lane_allocator_take(&allocator, layout, state), expected[i]);
    }

    lane_allocator_give_back(&allocator, 3);
    assert_int_equal(lane_allocator_take_low(&allocator, state), -1);
    lane_allocator_give_back(&allocator, 1);
    allocator.low_count = 4;
    assert_int_equal(lane_allocator_take_low(&allocator, state), 3);
    assert_int_equal(lane_allocator_take_low(&allocator, state), 1);
    lane_allocator_fini(&allocator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lane_that_has_been_free_longest_goes_first),
        cmocka_unit_test(the_lanes_of_the_coordinator_go_last),
        cmocka_unit_test(low_lanes_go_last_to_workers_that_can_take_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
