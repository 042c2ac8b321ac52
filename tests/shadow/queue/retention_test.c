/* Records that wait while retention comes near. */
#include "tests/shadow/queue/trace.h"

enum {
    HOUR_MS = 3600000
};

#define IN_TWO_HOURS "holdfast-deliver-at=2027-01-15T10:00:00Z"

static void pass_and_survey(struct world *w, uint64_t ms)
{
    world_pass(w, ms);
    world_survey(w, 0);
}

static void a_delay_past_retention_is_dead_lettered_and_kept_by_a_redrive(void **state)
{
    struct world *w = *state;
    w->retention_ms = HOUR_MS;
    world_append(w, 0, NULL, "late", IN_TWO_HOURS);
    world_append(w, 0, NULL, "timely", "holdfast-deliver-at=2027-01-15T08:59:50Z");
    pass_and_survey(w, 0);
    expect_letter(w, "late", QUEUE_CAUSE_RETENTION, true);
    world_redrive(w, 1);
    restart(w);
    pass_and_survey(w, HOUR_MS - 20000);
    struct trace_worker a;
    join_worker(&a, w);
    world_pass(w, 10000);
    assert_takes(&a, 9, "timely");
    world_delete_below(w, 0, 2);
    pass_and_survey(w, HOUR_MS + 9999);
    assert_takes(&a, 9, "");
    world_pass(w, 1);
    assert_takes(&a, 9, "late");
}

static void after_a_restart_a_record_is_not_judged_by_its_neighbour_s_age(void **state)
{
    struct world *w = *state;
    w->retention_ms = HOUR_MS;
    produce(w, "old");
    world_pass(w, HOUR_MS + HOUR_MS / 2);
    world_append(w, 0, NULL, "young", IN_TWO_HOURS);
    world_settle(w);
    restart(w);
    pass_and_survey(w, 0);
    assert_figure(w, delayed, 1);
}

static void a_long_back_off_lasts_until_retention_is_near(void **state)
{
    struct world *w = *state;
    w->retention_ms = HOUR_MS;
    w->config.rule.backoff_first_ms = w->config.rule.backoff_max_ms = 2 * HOUR_MS;
    reconfigure(w);
    produce(w, "a");
    struct trace_worker a;
    join_worker(&a, w);
    acknowledge(&a, QUEUE_RELEASE, take(&a, 1));
    restart(w);
    pass_and_survey(w, HOUR_MS - RETENTION_NOTICE_MS);
    assert_figure(w, waiting, 1);
    pass_and_survey(w, 1);
    expect_letter(w, "a", QUEUE_CAUSE_RETENTION, true);
}

static void an_old_record_still_gets_its_short_back_offs(void **state)
{
    struct world *w = *state;
    w->retention_ms = HOUR_MS;
    produce(w, "a");
    world_pass(w, 2 * HOUR_MS);
    struct trace_worker a;
    join_worker(&a, w);
    acknowledge(&a, QUEUE_RELEASE, take(&a, 1));
    world_delete_below(w, 0, 1);
    pass_and_survey(w, 0);
    world_pass(w, 2000);
    assert_takes(&a, 9, "a");
}

static void what_a_cut_retention_has_taken_is_dead_lettered_from_memory(void **state)
{
    struct world *w = *state;
    world_append(w, 0, NULL, "a", IN_TWO_HOURS);
    pass_and_survey(w, 2000);
    w->retention_ms = 1000;
    world_delete_below(w, 0, 1);
    world_survey(w, 0);
    expect_letter(w, "a", QUEUE_CAUSE_RETENTION, true);
    assert_total(w, GONE, 0);
}

static void what_was_purged_is_gone_and_what_size_nears_is_dead_lettered(void **state)
{
    struct world *w = *state;
    world_append(w, 0, NULL, "purged", IN_TWO_HOURS);
    world_append(w, 0, NULL, "near", IN_TWO_HOURS);
    world_append(w, 0, NULL, "safe", IN_TWO_HOURS);
    world_settle(w);
    world_delete_below(w, 0, 1);
    world_survey(w, 0);
    assert_total(w, GONE, 1);
    const struct retention_facts facts = {QUEUE_NO_RETENTION, .start = 1, .by_size = 2};
    assert_int_equal(queue_observe_retention(w->queue, 0, &facts, w->time.now_ms), 1);
    expect_letter(w, "near", QUEUE_CAUSE_RETENTION, true);
    assert_figure(w, delayed, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(a_delay_past_retention_is_dead_lettered_and_kept_by_a_redrive),
        TRACE(after_a_restart_a_record_is_not_judged_by_its_neighbour_s_age),
        TRACE(a_long_back_off_lasts_until_retention_is_near),
        TRACE(an_old_record_still_gets_its_short_back_offs),
        TRACE(what_a_cut_retention_has_taken_is_dead_lettered_from_memory),
        TRACE(what_was_purged_is_gone_and_what_size_nears_is_dead_lettered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
