/* CONNECTION_SEED=N replays one script. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "tests/proxy/relay/rig.h"
#include "tests/support/unit.h"

enum {
    SEEDS = 400,
    SCRIPT_BYTES = 700
};

static struct rig_totals play_seeds(bool has_faults)
{
    const char *chosen = getenv("CONNECTION_SEED");
    uint64_t first = chosen != NULL ? strtoull(chosen, NULL, 10) : 0;
    struct rig_totals totals = {0};
    for (uint64_t seed = first; seed < first + (chosen != NULL ? 1 : SEEDS); seed++) {
        uint8_t script[SCRIPT_BYTES];
        struct prng prng = {seed};
        for (size_t i = 0; i < sizeof script; i++) {
            script[i] = (uint8_t)prng_next(&prng);
        }
        fprintf(stderr, "\rseed %d ", (int)seed);
        rig_play((struct slice){script, sizeof script}, has_faults, &totals);
    }
    return totals;
}

static void every_request_is_answered_once_and_in_order(void **state)
{
    (void)state;
    struct rig_totals totals = play_seeds(false);
    assert_true(totals.responses > 0 && totals.swallowed > 0 && totals.merged > 0);
    assert_int_equal(totals.closed_early, 0);
}

static void a_fault_cuts_the_responses_short_and_leaves_no_gap(void **state)
{
    (void)state;
    struct rig_totals totals = play_seeds(true);
    assert_true(totals.responses > 0 && totals.closed_early > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_is_answered_once_and_in_order),
        cmocka_unit_test(a_fault_cuts_the_responses_short_and_leaves_no_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
