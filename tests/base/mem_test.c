#include "base/mem.h"

#include "tests/support/aborts.h"
#include "tests/support/unit.h"

/* ASan would otherwise end the process itself, before `mem` saw the failure. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1";
}

static void memory_starts_zeroed_and_survives_resizing(void **state)
{
    (void)state;
    int *numbers = mem_array(3, sizeof *numbers);
    numbers[1] = 7;
    numbers = mem_resize(numbers, 100000, sizeof *numbers);
    numbers[99999] = 1;
    assert_memory_equal(numbers, ((int[]){0, 7, 0}), 3 * sizeof *numbers);
    free(numbers);
}

static void a_size_of_zero_is_not_a_failure(void **state)
{
    (void)state;
    void *nothing = mem_resize(mem_alloc(0), 0, 8);
    assert_non_null(nothing);
    free(nothing);
}

static void text_is_copied_and_formatted(void **state)
{
    (void)state;
    char *name = mem_string("orders");
    char *text = mem_format("%s-%d", name, 3);
    assert_string_equal(text, "orders-3");
    free(name);
    free(text);
}

static void allocate_too_much(void)
{
    free(mem_array(SIZE_MAX / 8 + 2, 8));
}

static void resize_to_too_much(void)
{
    free(mem_resize(NULL, SIZE_MAX / 8 + 2, 8));
}

static void a_failed_allocation_aborts(void **state)
{
    (void)state;
    assert_aborts(allocate_too_much, "out of memory");
    assert_aborts(resize_to_too_much, "out of memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_starts_zeroed_and_survives_resizing),
        cmocka_unit_test(a_size_of_zero_is_not_a_failure),
        cmocka_unit_test(text_is_copied_and_formatted),
        cmocka_unit_test(a_failed_allocation_aborts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
