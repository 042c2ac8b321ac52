#include "base/buffer.h"

#include "base/random.h"
#include "tests/support/aborts.h"
#include "tests/support/unit.h"

static void an_empty_buffer_reads_as_empty_text(void **state)
{
    (void)state;
    struct buffer b = {0};
    buffer_append(&b, SLICE_NULL);
    assert_null(b.data);
    assert_non_null(buffer_slice(&b).data);
    assert_string_equal(buffer_string(&b), "");
    buffer_fini(&b);
    assert_null(b.data);
    assert_int_equal(b.capacity, 0);
}

static void any_mix_of_appends_keeps_every_byte(void **state)
{
    (void)state;
    struct prng prng = {1};
    char text[2000];
    for (size_t i = 0; i < sizeof text; i++) {
        text[i] = (char)('a' + prng_below(&prng, 26));
    }
    for (int round = 0; round < 200; round++) {
        struct buffer b = {0};
        while (b.size < sizeof text - 200) {
            struct slice next = {(uint8_t *)text + b.size, prng_below(&prng, 200)};
            switch (prng_below(&prng, 3)) {
            case 0:
                buffer_append(&b, next);
                break;
            case 1:
                buffer_append_byte(&b, next.data[0]);
                break;
            default:
                buffer_format(&b, "%.*s", SLICE_ARGS(next));
            }
        }
        assert_int_equal(strlen(buffer_string(&b)), b.size);
        assert_memory_equal(b.data, text, b.size);
        buffer_fini(&b);
    }
}

static void growth_is_geometric(void **state)
{
    (void)state;
    struct buffer b = {0};
    int growths = 0;
    for (int i = 0; i < 100000; i++) {
        size_t before = b.capacity;
        buffer_append_byte(&b, 0);
        growths += b.capacity != before;
    }
    assert_in_range(growths, 1, 20);
    buffer_fini(&b);
}

static void overflow_the_size(void)
{
    struct buffer b = {0};
    buffer_append_byte(&b, 0);
    buffer_reserve(&b, SIZE_MAX);
}

static void a_size_that_overflows_aborts(void **state)
{
    (void)state;
    assert_aborts(overflow_the_size, "broken invariant");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_buffer_reads_as_empty_text),
        cmocka_unit_test(any_mix_of_appends_keeps_every_byte),
        cmocka_unit_test(growth_is_geometric),
        cmocka_unit_test(a_size_that_overflows_aborts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
