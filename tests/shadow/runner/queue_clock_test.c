#include "shadow/runner/queue_clock.h"

#include "tests/support/unit.h"

enum {
    HOUR_MS = 3600 * 1000
};

struct machine {
    struct time_reading clocks;
    struct queue_clock keeper;
};

static struct machine boot(void)
{
    struct machine m = {.clocks = {5000, INT64_C(1800000000000)}};
    queue_clock_init(&m.keeper, m.clocks);
    return m;
}

static void pass(struct machine *m, uint64_t ms, uint64_t meant_ms)
{
    m->clocks.monotonic_ms += ms;
    m->clocks.unix_ms += (int64_t)ms;
    queue_clock_update(&m->keeper, m->clocks, meant_ms);
}

static void a_stall_is_left_out_of_leases_but_not_of_the_wall_clock(void **state)
{
    (void)state;
    struct machine m = boot();
    pass(&m, 700, 500);
    pass(&m, HOUR_MS, UINT64_MAX);
    assert_int_equal(m.keeper.now_ms, m.clocks.monotonic_ms);

    pass(&m, 60750, 500);
    assert_int_equal(m.keeper.now_ms, m.clocks.monotonic_ms - 60000);
    assert_int_equal(m.keeper.stalled_ms, 60000);
    assert_int_equal(m.keeper.unix_ms, m.clocks.unix_ms);
}

static void a_jump_forward_counts_only_once_it_has_lasted(void **state)
{
    (void)state;
    struct machine m = boot();
    m.clocks.unix_ms += HOUR_MS;
    for (int seconds = 0; seconds < 300; seconds++) {
        pass(&m, 1000, 1000);
        assert_int_equal(m.keeper.unix_ms, m.clocks.unix_ms - HOUR_MS);
    }
    pass(&m, 1000, 1000);
    assert_int_equal(m.keeper.unix_ms, m.clocks.unix_ms);
}

static void a_jump_back_counts_at_once_and_so_does_its_correction(void **state)
{
    (void)state;
    struct machine m = boot();
    m.clocks.unix_ms -= HOUR_MS;
    pass(&m, 1000, 1000);
    assert_int_equal(m.keeper.unix_ms, m.clocks.unix_ms);
    m.clocks.unix_ms += HOUR_MS;
    pass(&m, 1000, 1000);
    assert_int_equal(m.keeper.unix_ms, m.clocks.unix_ms);
    assert_false(m.keeper.doubts_wall_clock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stall_is_left_out_of_leases_but_not_of_the_wall_clock),
        cmocka_unit_test(a_jump_forward_counts_only_once_it_has_lasted),
        cmocka_unit_test(a_jump_back_counts_at_once_and_so_does_its_correction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
