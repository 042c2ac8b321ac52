#include "shadow/runner/log_size.h"

#include "tests/support/unit.h"

static void large_records_after_many_small_ones_are_seen(void **state)
{
    (void)state;
    struct log_size size = {0};
    assert_int_equal(log_size_find(&size, 1000, 1), 0);
    for (int64_t offset = 0; offset < 1000000; offset += 100) {
        log_size_add(&size, offset, offset + 100, 10000);
    }
    for (int64_t offset = 1000000; offset < 1001000; offset++) {
        log_size_add(&size, offset, offset + 1, 1000000);
        log_size_add(&size, 5, 6, 1000000); /* read again */
    }
    assert_in_range(log_size_find(&size, 1001000, 800000000), 1000199, 1000201);
    assert_int_equal(log_size_find(&size, 1001000, 1200000000), 0);
}

static void what_was_not_read_is_like_what_was(void **state)
{
    (void)state;
    struct log_size size = {0};
    log_size_add(&size, 500, 510, 1000);
    assert_int_equal(log_size_find(&size, 1000, 10000), 900);
    assert_int_equal(log_size_find(&size, 1000, 90000), 100);
    log_size_trim(&size, 0, 100);
    log_size_add(&size, 0, 100, 100);
    assert_int_equal(log_size_find(&size, 100, 10), 90);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_records_after_many_small_ones_are_seen),
        cmocka_unit_test(what_was_not_read_is_like_what_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
