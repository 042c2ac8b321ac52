/* A batch that enters as runs has the fate that its records would have one by one. */
#include <stdio.h>

#include "base/random.h"
#include "shadow/queue/inspect.h"
#include "tests/shadow/queue/trace.h"

enum {
    RECORDS = 1200, /* more than two pages */
    BATCH_RECORDS = 100,
    STEPS = 300,
};

static void fill(struct world *w, size_t batch_records, const char *headers)
{
    w->batch_records = batch_records;
    for (int i = 0; i < RECORDS; i++) {
        char value[32];
        snprintf(value, sizeof value, "%020d", i);
        world_append(w, 0, "key", value, headers);
    }
    world_settle(w);
}

static struct queue_delivery take_run(struct trace_worker *worker, size_t records, size_t bytes)
{
    struct queue_delivery run = {0};
    assert_true(queue_acquire(worker->consumer, NULL, (struct queue_room){records, bytes, true},
                              worker->world->time.now_ms, &run));
    return run;
}

/* Takes `count` records and says this of them all, in as few deliveries as the queue allows. */
static size_t work(struct trace_worker *worker, size_t count, enum queue_ack_type ack_type)
{
    size_t deliveries = 0;
    for (; count > 0 && queue_has_work(worker->world->queue); deliveries++) {
        struct queue_delivery run = take_run(worker, count, SIZE_MAX);
        count -= record_run_count(run.record);
        if (ack_type != QUEUE_RENEW) {
            queue_acknowledge(worker->consumer, run.entry, ack_type, worker->world->time.now_ms);
        }
    }
    return deliveries;
}

static void the_same_trace_stores_the_same_rows_with_runs_and_without(void **state)
{
    (void)state;
    struct world worlds[2];
    struct trace_worker workers[2];
    size_t deliveries[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        struct queue_config config = world_config();
        config.rule.max_outage_ms = 0;
        world_init(&worlds[i], 1, config);
        join_worker(&workers[i], &worlds[i]);
        fill(&worlds[i], i * BATCH_RECORDS, "trace=1");
    }
    struct prng prng = {7};
    for (size_t step = 0; step < STEPS; step++) {
        static const enum queue_ack_type types[] = {QUEUE_ACCEPT,  QUEUE_ACCEPT, QUEUE_ACCEPT,
                                                    QUEUE_RELEASE, QUEUE_REJECT, QUEUE_RENEW};
        size_t count = 1 + prng_below(&prng, 20);
        enum queue_ack_type ack_type = types[prng_below(&prng, COUNT_OF(types))];
        int64_t replayed = step % 100 == 99 ? RECORDS - 150 + (int64_t)count : -1;
        for (size_t i = 0; i < 2; i++) {
            struct world *w = &worlds[i];
            deliveries[i] += work(&workers[i], count, ack_type);
            if (replayed >= 0) {
                leave_and_rejoin(&workers[i], QUEUE_RECALLED);
                world_stop_stream(w, 0);
                queue_replay(w->queue, 0, replayed);
                assert_int_equal(queue_position(w->queue, 0).fetch_offset, replayed);
                world_commit(w);
            }
            world_settle(w);
            world_commit(w);
        }
        assert_int_equal(worlds[0].store.count, worlds[1].store.count);
        for (size_t row = 0; row < worlds[0].store.count; row++) {
            assert_slices_equal(worlds[0].store.items[row].value, worlds[1].store.items[row].value);
        }
    }
    assert_true(deliveries[1] < deliveries[0] / 2);
    world_fini(&worlds[0]);
    world_fini(&worlds[1]);
}

static void a_run_ends_with_its_room_its_batch_or_its_page(void **state)
{
    struct trace_worker a;
    join_worker(&a, *state);
    fill(*state, BATCH_RECORDS, NULL);
    struct queue_delivery first = take_run(&a, 30, SIZE_MAX);
    assert_int_equal(record_run_count(first.record), 30);
    assert_int_equal(record_run_count(take_run(&a, 99, first.record->size + 9).record), 30);
    assert_int_equal(record_run_count(take_run(&a, 99, 1).record), 1);
    assert_int_equal(record_run_count(take_run(&a, 99, SIZE_MAX).record), 39);
    assert_int_equal(work(&a, 400, QUEUE_ACCEPT), 4);
    assert_int_equal(record_run_count(take_run(&a, 99, SIZE_MAX).record), 12);
    assert_figure(a.world, held, 112);
}

static void a_header_of_holdfasts_keeps_a_batch_from_being_a_run(void **state)
{
    struct trace_worker a;
    join_worker(&a, *state);
    fill(*state, BATCH_RECORDS, "HOLDFAST_priority=0");
    assert_int_equal(work(&a, 50, QUEUE_ACCEPT), 50);
}

/* One batch, whose first half is a second older than the rest and has another key and header. */
static size_t served_of_two_halves(struct queue_config config)
{
    struct world w;
    world_init(&w, 1, config);
    w.batch_records = BATCH_RECORDS;
    w.time.unix_ms -= 1000;
    for (int i = 0; i < BATCH_RECORDS; i++) {
        bool is_early = i < BATCH_RECORDS / 2;
        w.time.unix_ms += i == BATCH_RECORDS / 2 ? 1000 : 0;
        world_append(&w, 0, is_early ? "early" : "late", "a value of twenty bytes",
                     is_early ? "half=early" : "half=late");
    }
    struct trace_worker a;
    join_worker(&a, &w);
    world_settle(&w);
    (void)work(&a, BATCH_RECORDS, QUEUE_RENEW);
    size_t held = queue_stats(w.queue).held;
    world_fini(&w);
    return held;
}

static void a_rule_judges_each_record_of_a_batch(void **state)
{
    (void)state;
    struct queue_config by_key = world_config(), by_header = by_key, delayed = by_key;
    struct queue_config ordered = by_key;
    by_key.rule.match_key = "early";
    by_header.rule.match_headers = (struct property[]){{"half", "early"}};
    by_header.rule.match_header_count = 1;
    delayed.rule.delay_ms = 500;
    ordered.rule.order = QUEUE_ORDER_KEY;
    assert_int_equal(served_of_two_halves(world_config()), BATCH_RECORDS);
    assert_int_equal(served_of_two_halves(by_key), BATCH_RECORDS / 2);
    assert_int_equal(served_of_two_halves(by_header), BATCH_RECORDS / 2);
    assert_int_equal(served_of_two_halves(delayed), BATCH_RECORDS / 2);
    assert_int_equal(served_of_two_halves(ordered), 2);
}

static void limits_that_are_set_later_bind_each_record_of_a_run(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    fill(w, BATCH_RECORDS, NULL);
    w->config.rule.max_in_flight = 7;
    reconfigure(w);
    (void)work(&a, 50, QUEUE_RENEW);
    assert_figure(w, held, 7);

    w->config.rule.expire_after_ms = 1000;
    reconfigure(w);
    world_pass(w, 1000);
    assert_total(w, EXPIRED, RECORDS - 7);
    assert_figure(w, unfinished, 7);
}

static void fill_with_outages_on(struct world *w, struct trace_worker *worker)
{
    w->config.rule.max_outage_ms = 60000;
    reconfigure(w);
    join_worker(worker, w);
    fill(w, BATCH_RECORDS, NULL);
}

static void an_outage_probes_the_last_record_of_a_run(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    fill_with_outages_on(w, &a);
    (void)work(&a, 40, QUEUE_RELEASE);
    world_settle(w);
    struct queue_delivery probe = take_run(&a, 99, SIZE_MAX);
    assert_int_equal(probe.record->offset, RECORDS - 1);
    assert_int_equal(probe.record->following, 0);
}

static void successes_between_the_failures_of_one_run_make_no_outage(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    fill_with_outages_on(w, &a);
    struct queue_entry *rest = take_run(&a, BATCH_RECORDS, SIZE_MAX).entry;
    for (size_t i = 0; i < BATCH_RECORDS - 1; i++) {
        queue_acknowledge(a.consumer, queue_split(a.consumer, rest, 1).entry,
                          i % 2 == 0 ? QUEUE_RELEASE : QUEUE_ACCEPT, w->time.now_ms);
    }
    assert_figure(w, is_probing, false);
}

static bool list_job(void *context, const struct queue_job *job)
{
    struct run_member room;
    int64_t value = -1;
    assert_true(slice_to_int64(record_run_at(job->record, job->run_index, &room)->value, &value));
    assert_int_equal(value, job->offset);
    ++*(size_t *)context;
    return true;
}

static void operators_see_each_record_of_a_run(void **state)
{
    struct world *w = *state;
    struct trace_worker a;
    join_worker(&a, w);
    fill(w, BATCH_RECORDS, NULL);
    (void)take_run(&a, 30, SIZE_MAX);
    size_t count = 0;
    (void)queue_visit_jobs(w->queue, 0, 11, JOB_HELD, 0, list_job, &count);
    assert_int_equal(count, 19);
    struct queue_job_cursor cursor = {0};
    assert_int_equal(queue_inspect(w->queue, &cursor, 0, 29, 0).state, JOB_HELD);
    assert_int_equal(queue_inspect(w->queue, &cursor, 0, 31, 0).state, JOB_READY);
    assert_int_equal(queue_unfinished_below(w->queue, 0, 550), 550);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_same_trace_stores_the_same_rows_with_runs_and_without),
        TRACE(a_run_ends_with_its_room_its_batch_or_its_page),
        TRACE(a_header_of_holdfasts_keeps_a_batch_from_being_a_run),
        cmocka_unit_test(a_rule_judges_each_record_of_a_batch),
        TRACE(limits_that_are_set_later_bind_each_record_of_a_run),
        TRACE(an_outage_probes_the_last_record_of_a_run),
        TRACE(successes_between_the_failures_of_one_run_make_no_outage),
        TRACE(operators_see_each_record_of_a_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
