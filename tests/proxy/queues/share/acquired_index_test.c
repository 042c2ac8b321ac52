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
    bool is_held[PARTITIONS][OFFSETS] = {0};
    struct acquired_index h = {0};
    struct prng prng = {1};
    size_t count = 0;
    for (int step = 0; step < 50000; step++) {
        int32_t partition = (int32_t)prng_below(&prng, PARTITIONS);
        size_t index = prng_below(&prng, OFFSETS);
        int64_t offset = INT64_MAX - (int64_t)index;
        bool *expected = &is_held[partition][index];
        const struct acquired_record *found = acquired_index_find(&h, partition, offset);
        assert_ptr_equal(found != NULL ? found->session_topic : NULL, *expected ? expected : NULL);
        bool is_adding = step / 700 % 2 == 0;
        if (is_adding && !*expected) {
            acquired_index_add(&h, partition, offset,
                               (struct acquired_record){(void *)&h, expected});
            count++;
        } else if (!is_adding && *expected) {
            acquired_index_remove(&h, partition, offset);
            count--;
        }
        *expected = is_adding;
        assert_int_equal(acquired_index_find(&h, partition, offset) != NULL, is_adding);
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
