/* Runs the simulator: simulation_test [FIRST_SEED [COUNT]]. A failure names its seed. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/shadow/queue/outage_simulator.h"
#include "tests/shadow/queue/simulator.h"
#include "tests/support/unit.h"

enum {
    USUAL_SEEDS = 1000,
    SEEDS_PER_OUTAGE = 5, /* those runs are longer */
};

struct seeds {
    uint64_t first;
    uint64_t count;
};

static void promises_hold_under_faults(void **state)
{
    const struct seeds *seeds = *state;
    struct sim_coverage coverage = {0};
    const uint64_t *totals = coverage.totals;
    for (uint64_t i = 0; i < seeds->count; i++) {
        sim_run(seeds->first + i, &coverage);
    }
    for (enum queue_total total = 0; total < QUEUE_TOTAL_COUNT; total++) {
        printf("%20s %" PRIu64 "\n", queue_total_name(total), totals[total]);
        /* An ending that no run reaches has not been checked. These have tests of their own. */
        bool is_apart = total == QUEUE_TOTAL_SKIPPED || total == QUEUE_TOTAL_IDS_EVICTED ||
                        total == QUEUE_TOTAL_DISCARDED;
        assert_true(totals[total] > 0 || is_apart || seeds->count < USUAL_SEEDS);
    }
    printf("the cache gave %" PRIu64 " payloads and lost %" PRIu64 "; %" PRIu64
           " steps had packed delays, and %" PRIu64 " a backlog\n",
           coverage.cache_reads, coverage.cache_losses, coverage.steps_with_packed_delays,
           coverage.steps_with_backlog);
    printf("%" PRIu64 " runs were delivered; %" PRIu64 " transactions aborted and %" PRIu64
           " committed, %" PRIu64 " of those across a restart\n",
           coverage.runs_delivered, coverage.transactions[false], coverage.transactions[true],
           coverage.transactions_restored);
    assert_true(seeds->count < USUAL_SEEDS ||
                (coverage.runs_delivered > 0 && coverage.transactions[false] > 0 &&
                 coverage.transactions_restored > 0));
    assert_true(seeds->count < USUAL_SEEDS ||
                (coverage.cache_reads > 0 && coverage.cache_losses > 0 &&
                 coverage.steps_with_packed_delays > 0 && coverage.steps_with_backlog > 0));
}

/* Each of these once broke a promise. */
static void seeds_that_once_failed_pass(void **state)
{
    (void)state;
    struct sim_coverage coverage = {0};
    sim_run(1544, &coverage);
    sim_run(5102, &coverage);
    sim_run(9735, &coverage);
    assert_true(coverage.totals[QUEUE_TOTAL_GONE] > 0);
}

static void outages_and_poison_are_told_apart(void **state)
{
    const struct seeds *seeds = *state;
    for (uint64_t i = 0; i < seeds->count; i += SEEDS_PER_OUTAGE) {
        outage_sim_run(seeds->first + i);
    }
}

int main(int argc, char **argv)
{
    struct seeds seeds = {1, USUAL_SEEDS};
    if (argc > 1) {
        seeds.first = strtoull(argv[1], NULL, 10);
        seeds.count = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(promises_hold_under_faults, &seeds),
        cmocka_unit_test(seeds_that_once_failed_pass),
        cmocka_unit_test_prestate(outages_and_poison_are_told_apart, &seeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
