/* The edges of an outage. outage_simulator.c has whole ones. */
#include "tests/shadow/queue/trace.h"

static void begin(struct world *w, struct trace_worker *worker, const char *words)
{
    w->config.rule.max_outage_ms = 900000;
    reconfigure(w);
    join_worker(worker, w);
    produce(w, words);
}

/* Releases whatever comes. */
static void fail_for(struct trace_worker *worker, int seconds)
{
    while (seconds-- > 0) {
        acknowledge(worker, QUEUE_RELEASE, take(worker, 9));
        world_pass(worker->world, 1000);
    }
}

static void a_slow_queue_gives_up_only_on_its_first_record(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    begin(w, &a, "first");
    fail_for(&a, 60);
    expect_letter(w, "first", QUEUE_CAUSE_RELEASED, true);
    for (int i = 0; i < 10; i++) {
        produce(w, "later");
        fail_for(&a, 60);
    }
    assert_figure(w, dying, 0);
    assert_figure(w, is_probing, true);
}

static void a_redriven_record_that_fails_alone_is_no_outage(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    begin(w, &a, "poison");
    fail_for(&a, 10);
    expect_letter(w, "poison", QUEUE_CAUSE_RELEASED, true);
    world_redrive(w, 1);
    fail_for(&a, 10);
    expect_letter(w, "poison", QUEUE_CAUSE_RELEASED, true);
}

static void only_the_success_of_a_later_delivery_shows_that_records_are_poison(void **state)
{
    struct world *w = *state;
    struct trace_worker a, slow;
    begin(w, &a, "earlier x y");
    join_worker(&slow, w);
    take(&slow, 1);
    fail_for(&a, 1);
    acknowledge(&slow, QUEUE_ACCEPT, "earlier");
    fail_for(&a, 60);
    assert_figure(w, dying, 0);

    produce(w, "later");
    while (strcmp(take(&a, 1), "later") != 0) {
        acknowledge(&a, QUEUE_RELEASE, a.taken);
        world_pass(w, 1000);
    }
    acknowledge(&a, QUEUE_ACCEPT, "later");
    fail_for(&a, 20);
    assert_figure(w, dying, 2);
}

static void time_without_workers_does_not_use_up_an_outage(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    begin(w, &a, "x y");
    world_append(w, 0, NULL, "next year's", "holdfast-deliver-at=1830000000");
    fail_for(&a, 10);
    world_pass(w, 3600000);
    fail_for(&a, 600);
    assert_figure(w, dying, 0);
    fail_for(&a, 330);
    assert_figure(w, dying, 2);
    assert_figure(w, is_probing, false);
}

static void a_reject_is_final_and_one_delivery_means_one(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    begin(w, &a, "x y");
    fail_for(&a, 10);
    world_pass(w, 5000);
    acknowledge(&a, QUEUE_REJECT, take(&a, 1));
    assert_figure(w, dying, 1);

    w->config.rule.max_deliveries = 1;
    reconfigure(w);
    produce(w, "p q r");
    fail_for(&a, 1);
    assert_figure(w, dying, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(a_slow_queue_gives_up_only_on_its_first_record),
        TRACE(a_redriven_record_that_fails_alone_is_no_outage),
        TRACE(only_the_success_of_a_later_delivery_shows_that_records_are_poison),
        TRACE(time_without_workers_does_not_use_up_an_outage),
        TRACE(a_reject_is_final_and_one_delivery_means_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
