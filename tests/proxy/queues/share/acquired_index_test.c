#include "proxy/queues/share/acquired_index.h"

#include "base/random.h"
#include "tests/support/unit.h"

enum {
    PARTITIONS = 3,
    OFFSETS = 3 * CHUNK_OFFSETS,
};

/* Runs of adding and of removing, so that chunks fill and empty. */
static void the_index_agrees_with_a_plain_table(void **state)
{
    (void)state;
    const void *holders[PARTITIONS][OFFSETS] = {0};
    struct acquired_index h = {0};
    struct prng prng = {1};
    size_t count = 0;
    for (int step = 0; step < 50000; step++) {
        int32_t partition = (int32_t)prng_below(&prng, PARTITIONS);
        size_t index = prng_below(&prng, OFFSETS);
        int64_t offset = INT64_MAX - (int64_t)index;
        const void **expected = &holders[partition][index];
        const struct acquired_record *found = acquired_index_find(&h, partition, offset);
        assert_ptr_equal(found != NULL ? found->session_topic : NULL, *expected);
        const struct offset_range range = {partition, offset,
                                           1 + prng_below(&prng, step % 3 > 0 ? 1 : index + 1)};
        size_t held = 0;
        for (size_t i = 0; i < range.count; i++) {
            held += *(expected - i) != NULL;
        }
        assert_int_equal(acquired_index_count(&h, range), held);
        bool is_adding = step / 700 % 2 == 0;
        if (held != (is_adding ? 0 : range.count)) {
            continue;
        }
        if (is_adding) {
            acquired_index_add(&h, range, (struct acquired_record){(void *)&h, expected});
            count += range.count;
        } else {
            acquired_index_remove(&h, range);
            count -= range.count;
        }
        for (size_t i = 0; i < range.count; i++) {
            *(expected - i) = is_adding ? expected : NULL;
        }
        assert_true(h.count == count && HASH_COUNT(h.chunks) <= count);
    }
    acquired_index_clear(&h);
    assert_null(acquired_index_find(&h, 0, INT64_MAX));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_index_agrees_with_a_plain_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
