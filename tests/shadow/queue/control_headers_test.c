/* Delay, expiry, priority, key order, filters and deduplication. */
#include <inttypes.h>
#include <stdio.h>

#include "base/settings.h"
#include "shadow/queue/control_headers.h"
#include "tests/shadow/queue/trace.h"

static bool key_fits(const char *pattern, const char *key)
{
    return control_headers_matches(&(struct record){.key = slice_of(key)},
                                   &(struct queue_rule){.match_key = pattern});
}

static void a_star_stands_for_anything_but_null(void **state)
{
    (void)state;
    assert_true(key_fits("*", "") && key_fits("a", "a") && key_fits("a*", "a") &&
                key_fits("a**c", "ac"));
    assert_true(key_fits("*.b.*", "a.b.b.c") && key_fits("a*ab", "aaab"));
    assert_false(key_fits("*", NULL) || key_fits("a", "ab") || key_fits("a*a", "a") ||
                 key_fits("*b*c", "cb"));
}

static void a_filter_needs_every_header_and_counts_the_rest(void **state)
{
    struct world *w = *state;
    w->config.rule.match_headers = (struct property[]){{"kind", "order.*"}, {"site", "eu"}};
    w->config.rule.match_header_count = 2;
    reconfigure(w);
    world_append(w, 0, NULL, "half", "kind=order.paid");
    world_append(w, 0, NULL, "both", "site=us,kind=order.paid,site=eu");
    struct trace_worker a;
    join_worker(&a, w);
    assert_takes(&a, 9, "both");
    assert_total(w, FILTERED, 1);
}

static void a_delay_ends_on_time_through_a_restart(void **state)
{
    struct world *w = *state;
    w->config.rule.delay_ms = 1000;
    reconfigure(w);
    world_append(w, 0, NULL, "header", "holdfast-deliver-at=2027-01-15T09:00:00Z");
    world_append(w, 0, NULL, "rule", NULL);
    world_pass(w, 999);
    assert_figure(w, delayed, 2);
    restart(w);
    struct trace_worker a;
    join_worker(&a, w);
    world_pass(w, 3600000 - 1000);
    assert_takes(&a, 9, "rule");
    world_pass(w, 1);
    assert_takes(&a, 9, "header");
}

static void a_malformed_record_is_dead_lettered_and_holds_neither_its_id_nor_its_key(void **state)
{
    struct world *w = *state;
    w->config.rule.order = QUEUE_ORDER_KEY;
    reconfigure(w);
    world_append(w, 0, "k", "a", "holdfast-id=1,Holdfast-Deliver_At=soon");
    world_append(w, 0, "k", "b", "holdfast-expires-at=0");
    world_append(w, 0, "k", "c", "holdfast-priority=10");
    world_append(w, 0, "k", "mended", "holdfast-id=1,holdfast-deliver-at=0");
    struct trace_worker a;
    join_worker(&a, w);
    assert_takes(&a, 9, "mended");
    assert_total(w, MALFORMED, 3);
    expect_letter(w, "a", QUEUE_CAUSE_MALFORMED_DELIVER_AT, true);
    expect_letter(w, "b", QUEUE_CAUSE_MALFORMED_EXPIRES_AT, true);
    expect_letter(w, "c", QUEUE_CAUSE_MALFORMED_PRIORITY, true);
}

static void a_bare_number_over_twenty_years_ahead_is_a_malformed_delivery_time(void **state)
{
    struct world *w = *state;
    world_append(w, 0, NULL, "minutes", "holdfast-deliver-at=202701020800");
    world_append(w, 0, NULL, "seconds", "holdfast-deliver-at=20270102080000");
    world_append(w, 0, NULL, "duration", "holdfast-deliver-at=3600000000");
    world_append(w, 0, NULL, "19 years", "holdfast-deliver-at=2400000000");
    world_append(w, 0, NULL, "date", "holdfast-deliver-at=2084-01-01T00:00:00Z");
    world_append(w, 0, NULL, "never expires", "holdfast-expires-at=9999999999");
    struct trace_worker a;
    join_worker(&a, w);
    assert_takes(&a, 9, "never expires");
    assert_figure(w, delayed, 2);
    expect_letter(w, "minutes", QUEUE_CAUSE_MALFORMED_DELIVER_AT, true);
    expect_letter(w, "seconds", QUEUE_CAUSE_MALFORMED_DELIVER_AT, true);
    expect_letter(w, "duration", QUEUE_CAUSE_MALFORMED_DELIVER_AT, true);

    struct record_header header = {slice_of("holdfast-deliver-at"), slice_of("1900000000")};
    struct record backfilled = {.timestamp_ms = 1, .headers = &header, .header_count = 1};
    assert_int_equal(control_headers_of(&backfilled, &w->config.rule, 1800000000000).deliver_at_ms,
                     1900000000000);
}

static void a_dead_letters_control_headers_apply_only_once_it_has_been_published_again(void **state)
{
    struct world *w = *state;
#define LATER "holdfast-id=1,holdfast-deliver-at=1900000000,"
    world_append(w, 0, NULL, "letter", LATER "holdfast-origin-topic=other,holdfast-cause=x");
    world_append(w, 0, NULL, "twin", LATER "holdfast-origin-topic=other,holdfast-cause=x");
    world_append(w, 0, NULL, "home", LATER "holdfast-origin-topic=jobs,holdfast-cause=x");
    world_append(w, 0, NULL, "from a lane",
                 LATER "holdfast-origin-topic=other,holdfast-cause=x,holdfast-deliveries=1");
    struct trace_worker a;
    join_worker(&a, w);
    assert_takes(&a, 9, "letter twin");
    assert_figure(w, delayed, 2);
}

/* Record i is due after i * stride milliseconds, modulo `spread`. */
static void drain_delayed_backlog(struct world *w, int64_t stride, int64_t spread)
{
    const int count = 100000;
    for (int64_t i = 0; i < count; i++) {
        char header[48];
        snprintf(header, sizeof header, "holdfast-deliver-at=%" PRId64,
                 w->time.unix_ms + 10000 + i * stride % spread);
        world_append(w, 0, NULL, "job", header);
    }
    world_settle(w);
    assert_figure(w, delayed, count);
    world_tick(w, 10000 + (uint64_t)spread);
    w->records_read = 0;
    struct trace_worker a;
    join_worker(&a, w);
    int pauses = 0;
    while (queue_stats(w->queue).unfinished > 0) {
        if (take(&a, TRACE_HELD_MAX)[0] == '\0') {
            world_tick(w, 250);
            pauses++;
        }
        acknowledge(&a, QUEUE_ACCEPT, a.taken);
    }
    assert_in_range(w->records_read, count / 2, 3 * count);
    assert_in_range(pauses, 1, 10);
}

static void a_backlog_that_falls_due_out_of_order_takes_few_refetches(void **state)
{
    drain_delayed_backlog(*state, 7919, 100);
    drain_delayed_backlog(*state, 999999, 1000000); /* the last first */
}

static void a_record_expires_when_ready_or_in_back_off_but_not_in_flight(void **state)
{
    struct world *w = *state;
    w->config.rule.expire_after_ms = 500;
    reconfigure(w);
    struct trace_worker a;
    join_worker(&a, w);
    produce(w, "held retried unseen");
    take(&a, 2);
    acknowledge(&a, QUEUE_RELEASE, "retried");
    world_pass(w, 600);
    assert_total(w, EXPIRED, 1);

    w->config.rule.dead_letter_expired = true;
    reconfigure(w);
    world_pass(w, 1000);
    expect_letter(w, "retried", QUEUE_CAUSE_EXPIRED, true);
    acknowledge(&a, QUEUE_ACCEPT, "held");
    assert_total(w, EXPIRED, 2);
}

static void every_eighth_delivery_goes_to_the_lower_priorities_in_turn(void **state)
{
    struct world *w = *state;
    produce(w, "0 0");
    world_append(w, 0, NULL, "5", "holdfast-priority=5");
    world_append(w, 0, NULL, "5", "holdfast-priority=5");
    for (int i = 0; i < 16; i++) {
        world_append(w, 0, NULL, "9", "holdfast-priority=9");
    }
    struct trace_worker a;
    join_worker(&a, w);
    assert_takes(&a, 20, "9 9 9 9 9 9 9 5 9 9 9 9 9 9 9 0 9 9 5 0");
}

static void a_key_waits_through_retries_departures_and_restarts(void **state)
{
    struct world *w = *state;
    w->config.rule.order = QUEUE_ORDER_KEY;
    reconfigure(w);
    produce(w, "a1 a2 b1 a3 b2");
    struct trace_worker x;
    join_worker(&x, w);
    assert_takes(&x, 9, "a1 b1");
    acknowledge(&x, QUEUE_RELEASE, "a1");
    acknowledge(&x, QUEUE_ACCEPT, "b1");
    assert_takes(&x, 9, "b2");
    acknowledge(&x, QUEUE_ACCEPT, "b2");
    restart(w);
    join_worker(&x, w);
    assert_takes(&x, 9, "");
    world_pass(w, 2000);
    assert_takes(&x, 9, "a1");
    leave_and_rejoin(&x, QUEUE_LEFT);
    assert_takes(&x, 9, "a1");
    acknowledge(&x, QUEUE_REJECT, "a1");
    world_pass(w, 1000);
    assert_takes(&x, 9, "a2");
    assert_figure(w, blocked, 1);
}

static void a_long_chain_of_one_key_is_read_again_in_few_refetches(void **state)
{
    struct world *w = *state;
    w->config.rule.order = QUEUE_ORDER_KEY;
    reconfigure(w);
    for (int i = 0; i < 10000; i++) {
        produce(w, "key");
    }
    world_settle(w);
    restart(w);
    struct trace_worker a;
    join_worker(&a, w);
    int pauses = 0;
    while (queue_stats(w->queue).unfinished > 0) {
        if (take(&a, 1)[0] == '\0') {
            world_pass(w, 250);
            pauses++;
        } else {
            acknowledge(&a, QUEUE_ACCEPT, "key");
        }
    }
    assert_in_range(pauses, 1, 5);
    assert_in_range(w->records_read, 20000, 40000);
}

static void the_window_for_an_id_is_between_timestamps_and_survives_a_restart(void **state)
{
    struct world *w = *state;
    world_append(w, 0, NULL, "first", "holdfast-id=x");
    world_settle(w);
    world_commit(w);
    world_tick(w, 600000);
    world_append(w, 0, NULL, "within", "holdfast-id=x");
    world_tick(w, 1);
    world_append(w, 0, NULL, "beyond", "holdfast-id=x");
    world_append(w, 0, NULL, "other", "holdfast-id=y");
    world_tick(w, 86400000);
    world_restart(w, NULL);
    struct trace_worker a;
    join_worker(&a, w);
    assert_takes(&a, 9, "first beyond other");
    assert_total(w, DUPLICATES, 1);
}

static void add_ids(struct world *w, int first, int count)
{
    for (int i = first; i < first + count; i++) {
        char header[32];
        snprintf(header, sizeof header, "holdfast-id=%d", i);
        world_append(w, 0, NULL, "job", header);
    }
    world_settle(w);
    restart(w);
}

static size_t id_rows(const struct world *w)
{
    size_t count = 0;
    for (size_t i = 0; i < w->store.count; i++) {
        count += w->store.items[i].key.data[0] == 'i';
    }
    return count;
}

static void ids_are_forgotten_when_stale_and_counted_when_crowded_out(void **state)
{
    struct world *w = *state;
    w->config.limits.ids = 256;
    reconfigure(w);
    add_ids(w, 0, 640);
    assert_int_equal(id_rows(w), 3);
    assert_total(w, IDS_EVICTED, 256);
    world_tick(w, 600001);
    add_ids(w, 1000, 1);
    assert_int_equal(id_rows(w), 1);
    assert_total(w, IDS_EVICTED, 256);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_star_stands_for_anything_but_null),
        TRACE(a_filter_needs_every_header_and_counts_the_rest),
        TRACE(a_delay_ends_on_time_through_a_restart),
        TRACE(a_malformed_record_is_dead_lettered_and_holds_neither_its_id_nor_its_key),
        TRACE(a_bare_number_over_twenty_years_ahead_is_a_malformed_delivery_time),
        TRACE(a_dead_letters_control_headers_apply_only_once_it_has_been_published_again),
        TRACE(a_backlog_that_falls_due_out_of_order_takes_few_refetches),
        TRACE(a_record_expires_when_ready_or_in_back_off_but_not_in_flight),
        TRACE(every_eighth_delivery_goes_to_the_lower_priorities_in_turn),
        TRACE(a_key_waits_through_retries_departures_and_restarts),
        TRACE(a_long_chain_of_one_key_is_read_again_in_few_refetches),
        TRACE(the_window_for_an_id_is_between_timestamps_and_survives_a_restart),
        TRACE(ids_are_forgotten_when_stale_and_counted_when_crowded_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
