/* Accepts that come early or late, and records that are given back. */
#include "tests/shadow/queue/trace.h"

static void a_tentative_accept_is_stored_and_undone_only_by_a_lost_worker(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "running waiting");
    take(&a, 2);
    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, "running");
    assert_int_equal(queue_position(w->queue, 0).start_offset, 1);
    leave_and_rejoin(&a, QUEUE_DIED);
    assert_total(w, FAILURES, 0);
    assert_total(w, REOPENED, 1);

    restart(w);
    join_worker(&a, w);
    assert_takes(&a, 9, "running");
    assert_int_equal(a.held[0].deliveries, 2);
    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, "running");
    restart(w);
    join_worker(&a, w);
    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, take(&a, 9));
    queue_confirm(a.consumer, w->time.now_ms);
    leave_and_rejoin(&a, QUEUE_DIED);
    assert_figure(w, unfinished, 0);
}

static void a_tentative_accept_is_undone_if_its_worker_is_lost_over_a_restart(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "running");
    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, take(&a, 1));
    restart(w);
    restart(w);
    join_worker(&a, w);
    world_pass(w, QUEUE_REJOIN_MS - 1);
    assert_takes(&a, 9, "");
    world_pass(w, 1);
    assert_takes(&a, 9, "running");
    assert_int_equal(a.held[0].deliveries, 2);
    assert_total(w, FAILURES, 0);

    acknowledge(&a, QUEUE_ACCEPT, "running");
    restart(w);
    world_pass(w, QUEUE_REJOIN_MS);
    assert_total(w, REOPENED, 1);
}

static void a_worker_that_joins_again_has_its_tentative_accept_and_its_key_back(void **state)
{
    struct world *w = *state;
    w->config.rule.order = QUEUE_ORDER_KEY;
    reconfigure(w);
    struct trace_worker a, other;
    join_worker(&a, w);
    produce(w, "k1 k2");
    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, take(&a, 9));
    for (int i = 0; i < 2; i++) {
        restart(w);
        join_worker(&other, w);
        assert_takes(&other, 9, "");
        assert_true(rejoin_worker(&a, w));
        world_pass(w, QUEUE_REJOIN_MS);
        assert_total(w, REOPENED, 0);
    }
    assert_takes(&a, 9, "k2");
    queue_leave(a.consumer, QUEUE_RECALLED, w->time.now_ms);
    assert_takes(&other, 9, "");
    assert_true(rejoin_worker(&a, w));
    leave_and_rejoin(&a, QUEUE_DIED);
    assert_takes(&other, 9, "k1");
}

static void a_slow_poison_record_under_auto_commit_is_dead_lettered_alone(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "poison");
    for (int i = 0; i < 4; i++) {
        world_pass(w, 5000);
        assert_takes(&a, 1, "poison");
        acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, "poison");
        produce(w, "good");
        assert_takes(&a, 1, "good");
        leave_and_rejoin(&a, QUEUE_DIED);
        acknowledge(&a, QUEUE_ACCEPT, take(&a, 1));
    }
    world_pass(w, 1000);
    expect_letter(w, "poison", QUEUE_CAUSE_WORKER_DIED, true);
    assert_total(w, FAILURES, 3);
    assert_figure(w, unfinished, 0);
}

static void a_reopened_record_keeps_its_place_in_its_key_or_stays_accepted(void **state)
{
    struct world *w = *state;
    w->config.rule.order = QUEUE_ORDER_KEY;
    reconfigure(w);
    struct trace_worker a, b;
    join_worker(&a, w);
    join_worker(&b, w);
    produce(w, "k1 k2");
    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, take(&a, 9));
    assert_takes(&a, 9, "k2");
    leave_and_rejoin(&a, QUEUE_DIED);
    world_pass(w, 1000);
    assert_takes(&a, 9, "k1");

    acknowledge(&a, QUEUE_ACCEPT_TENTATIVE, "k1");
    assert_takes(&b, 9, "k2");
    leave_and_rejoin(&a, QUEUE_DIED);
    assert_total(w, REOPENED, 1);
}

static void a_late_accept_overrules_the_next_holder(void **state)
{
    struct world *w = *state;
    struct trace_worker slow, heir;
    join_worker(&slow, w);
    join_worker(&heir, w);
    produce(w, "job");
    take(&slow, 1);
    struct queue_record_id id = queue_record_id(slow.held[0].entry);
    leave_and_rejoin(&slow, QUEUE_EXPIRED);
    world_pass(w, 2000);
    assert_takes(&heir, 1, "job");
    assert_true(queue_accept_late(w->queue, id, w->time.now_ms));
    assert_figure(w, unfinished, 0);
    assert_figure(w, held, 0);
    acknowledge(&heir, QUEUE_REJECT, "job");
    assert_true(queue_accept_late(w->queue, id, w->time.now_ms));
    assert_total(w, ACCEPTED, 1);
    assert_figure(w, dying, 0);
}

static void a_late_accept_settles_a_tentative_one(void **state)
{
    struct world *w = *state;
    struct trace_worker slow, heir;
    join_worker(&slow, w);
    join_worker(&heir, w);
    produce(w, "job");
    take(&slow, 1);
    struct queue_record_id id = queue_record_id(slow.held[0].entry);
    leave_and_rejoin(&slow, QUEUE_LEFT);
    acknowledge(&heir, QUEUE_ACCEPT_TENTATIVE, take(&heir, 1));
    assert_true(queue_accept_late(w->queue, id, w->time.now_ms));
    leave_and_rejoin(&heir, QUEUE_DIED);
    assert_figure(w, unfinished, 0);
}

static void a_late_accept_stops_a_dead_letter_until_it_is_being_written(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "written spared");
    take(&a, 2);
    struct queue_record_id written = queue_record_id(a.held[0].entry);
    struct queue_record_id spared = queue_record_id(a.held[1].entry);
    acknowledge(&a, QUEUE_REJECT, "written spared");
    struct queue_dead_letter dead;
    assert_true(queue_take_dead_letter(w->queue, &dead));
    assert_false(queue_accept_late(w->queue, written, w->time.now_ms));
    assert_true(queue_accept_late(w->queue, spared, w->time.now_ms));
    assert_false(queue_take_dead_letter(w->queue, &dead));
}

static void a_returned_record_comes_next_as_if_for_the_first_time(void **state)
{
    struct world *w = *state;
    struct trace_worker busy, idle;
    join_worker(&busy, w);
    join_worker(&idle, w);
    produce(w, "long short later");
    take(&busy, 2);
    acknowledge(&busy, QUEUE_RETURN, "short");
    assert_takes(&idle, 9, "short later");
    assert_int_equal(idle.held[0].deliveries, 1);
    assert_total(w, FAILURES, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(a_tentative_accept_is_stored_and_undone_only_by_a_lost_worker),
        TRACE(a_slow_poison_record_under_auto_commit_is_dead_lettered_alone),
        TRACE(a_tentative_accept_is_undone_if_its_worker_is_lost_over_a_restart),
        TRACE(a_worker_that_joins_again_has_its_tentative_accept_and_its_key_back),
        TRACE(a_reopened_record_keeps_its_place_in_its_key_or_stays_accepted),
        TRACE(a_late_accept_overrules_the_next_holder),
        TRACE(a_late_accept_settles_a_tentative_one),
        TRACE(a_late_accept_stops_a_dead_letter_until_it_is_being_written),
        TRACE(a_returned_record_comes_next_as_if_for_the_first_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
