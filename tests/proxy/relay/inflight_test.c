#include "proxy/relay/inflight.h"

#include "base/random.h"
#include "tests/support/unit.h"

static enum disposition disposition_of(int32_t id)
{
    return id % 3 == 0 ? DISPOSITION_SWALLOW : DISPOSITION_RELAY;
}

static void keeps_order_while_it_wraps_and_grows(void **state)
{
    (void)state;
    struct inflight ring = {0};
    struct prng prng = {1};
    int32_t oldest = 0;
    int32_t next = 0;
    for (int step = 0; step < 3000 || ring.count > 0; step++) {
        uint64_t roll = step < 3000 ? prng_below(&prng, 10) : 9;
        if (roll < 6 || ring.count == 0) {
            inflight_push(&ring,
                          (struct expected){next, .disposition = (uint8_t)disposition_of(next)});
            next++;
        } else if (roll == 6) {
            assert_int_equal(inflight_pop_newest(&ring).correlation_id, --next);
        } else {
            assert_int_equal(inflight_pop_oldest(&ring).correlation_id, oldest++);
        }
        uint32_t owed = 0;
        for (int32_t id = oldest; id < next; id++) {
            owed += disposition_of(id) == DISPOSITION_RELAY;
        }
        assert_int_equal(ring.owed, owed);
    }
    assert_null(ring.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(keeps_order_while_it_wraps_and_grows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
