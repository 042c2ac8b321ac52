#include "base/arena.h"

#include <stdalign.h>

#include "base/random.h"
#include "tests/support/aborts.h"
#include "tests/support/unit.h"

static bool is_filled_with(struct slice s, uint8_t byte)
{
    return s.size == 0 || (s.data[0] == byte && memcmp(s.data, s.data + 1, s.size - 1) == 0);
}

static void allocations_are_zeroed_aligned_and_apart(void **state)
{
    (void)state;
    struct prng prng = {1};
    struct arena arena = {0};
    struct slice given[255];
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        size_t size = prng_below(&prng, UINT64_C(1) << prng_below(&prng, 19));
        bool is_room = i % 4 == 0;
        uint8_t *memory = is_room ? arena_room(&arena, size) : arena_array(&arena, size, 1);
        given[i] = (struct slice){memory, size};
        assert_int_equal((uintptr_t)memory % alignof(max_align_t), 0);
        assert_true(is_room || is_filled_with(given[i], 0));
        memset(memory, (int)i + 1, size);
    }
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        assert_true(is_filled_with(given[i], (uint8_t)(i + 1)));
    }
    arena_fini(&arena);
    assert_null(arena.blocks);
}

static void room_that_comes_first_is_not_given_out_again(void **state)
{
    (void)state;
    struct arena arena = {0};
    uint8_t *room = arena_room(&arena, 64);
    memset(room, 1, 64);
    memset(arena_array(&arena, 16, 1), 2, 16);
    assert_true(is_filled_with((struct slice){room, 64}, 1));
    arena_fini(&arena);
}

static void copies_outlive_their_source_and_keep_null_apart_from_empty(void **state)
{
    (void)state;
    struct arena arena = {0};
    char source[] = "sixteen letters!";
    const char *text = arena_string(&arena, slice_of(source));
    struct slice bytes = arena_slice(&arena, slice_of(source));
    source[0] = 'X';
    assert_string_equal(text, "sixteen letters!");
    assert_slice_is(bytes, "sixteen letters!");
    assert_string_equal(arena_string(&arena, SLICE_NULL), "");
    assert_null(arena_slice(&arena, SLICE_NULL).data);
    assert_non_null(arena_slice(&arena, slice_of("")).data);
    arena_fini(&arena);
}

static void overflow_the_size(void)
{
    memset(arena_array(&(struct arena){0}, SIZE_MAX / 8 + 2, 8), 0, 1);
}

static void a_size_that_overflows_aborts(void **state)
{
    (void)state;
    assert_aborts(overflow_the_size, "broken invariant");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocations_are_zeroed_aligned_and_apart),
        cmocka_unit_test(room_that_comes_first_is_not_given_out_again),
        cmocka_unit_test(copies_outlive_their_source_and_keep_null_apart_from_empty),
        cmocka_unit_test(a_size_that_overflows_aborts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
