/* Models of how clients commit, run against the window in steps of a millisecond. */
#include "proxy/queues/lanes/prefetch.h"

#include "base/mem.h"
#include "tests/support/unit.h"

enum style {
    TIMER,   /* commits on a timer, the running record included: librdkafka */
    BATCHES, /* takes up to 500 records, and commits only between those: Java */
    EACH,    /* commits every record when it is done */
};

struct worker {
    enum style style;
    uint64_t job_ms;
    uint64_t interval_ms;
    uint64_t commit_due_ms;

    struct prefetch prefetch;
    uint64_t now_ms;
    struct prefetch_sent *sent_at;
    size_t sent;
    size_t polled;
    size_t started;
    size_t committed;
    uint64_t busy_until_ms;
    size_t most_held;
};

static struct worker worker_of(enum style style, uint64_t job_ms, uint64_t first_commit_ms)
{
    struct worker w = {style, job_ms, .interval_ms = 5000, .commit_due_ms = first_commit_ms};
    w.sent_at = mem_array(1 << 19, sizeof *w.sent_at);
    prefetch_init(&w.prefetch, 0, 0);
    return w;
}

static void step(struct worker *w, bool has_work)
{
    bool is_free = w->now_ms >= w->busy_until_ms;
    bool is_polling = is_free && w->started == w->polled;
    bool is_due = w->now_ms >= w->commit_due_ms && (w->style == TIMER || is_polling);
    if (w->style == EACH ? is_free : is_due) {
        prefetch_commit(&w->prefetch, &w->sent_at[w->committed], w->started - w->committed,
                        w->started == w->sent, w->now_ms);
        w->committed = w->started;
        w->commit_due_ms = w->now_ms + w->interval_ms;
    }
    if (is_polling) {
        w->polled = w->sent < w->polled + 500 ? w->sent : w->polled + 500;
    }
    if (is_free && w->started < w->polled) {
        w->started++;
        w->busy_until_ms = w->now_ms + w->job_ms;
    }
    while (has_work && w->sent - w->committed < prefetch_limit(&w->prefetch, w->now_ms)) {
        w->sent_at[w->sent++] = (struct prefetch_sent){w->now_ms, 1};
    }
    w->most_held = w->sent - w->committed > w->most_held ? w->sent - w->committed : w->most_held;
    w->now_ms++;
}

/* Returns the percentage of that time for which the worker was busy. */
static uint64_t run(struct worker *w, uint64_t duration_ms, bool has_work)
{
    size_t before = w->started;
    for (uint64_t i = 0; i < duration_ms; i++) {
        step(w, has_work);
    }
    return (w->started - before) * w->job_ms * 100 / duration_ms;
}

static void a_fast_worker_is_busy_within_15_s(void **state)
{
    (void)state;
    for (enum style style = TIMER; style <= EACH; style++) {
        for (uint64_t first_commit_ms = 4400; first_commit_ms <= 5100; first_commit_ms += 100) {
            struct worker w = worker_of(style, 1, first_commit_ms);
            (void)run(&w, 10200, true);
            assert_in_range(run(&w, 1000, true), 80, 100);
            (void)run(&w, 4000, true);
            assert_in_range(run(&w, 30000, true), 95, 100);
            assert_in_range(w.most_held, 1, 16000);
            free(w.sent_at);
        }
    }
}

static void a_slow_worker_is_busy_and_never_holds_more_than_8(void **state)
{
    (void)state;
    for (enum style style = TIMER; style <= EACH; style++) {
        for (uint64_t job_ms = 2000; job_ms <= 60000; job_ms = job_ms * 3 / 2) {
            struct worker w = worker_of(style, job_ms, 5000);
            assert_in_range(run(&w, 300000, true), 80, 120);
            assert_in_range(w.most_held, 2, 8);
            free(w.sent_at);
        }
    }
}

static void other_commit_intervals_work_too(void **state)
{
    (void)state;
    const uint64_t intervals_ms[] = {100, 1000, 3000, 10000};
    for (size_t i = 0; i < COUNT_OF(intervals_ms); i++) {
        struct worker w = worker_of(TIMER, 1, intervals_ms[i]);
        w.interval_ms = intervals_ms[i];
        (void)run(&w, 40000, true);
        assert_in_range(run(&w, 30000, true), 80, 100);
        free(w.sent_at);
    }
}

static void a_burst_after_idleness_is_met_as_fast_as_the_first(void **state)
{
    (void)state;
    for (uint64_t idle_ms = 60000; idle_ms < 65000; idle_ms += 700) {
        struct worker w = worker_of(TIMER, 1, 5000);
        for (int trickle = 0; trickle < 12; trickle++) {
            (void)run(&w, 20000, false);
            w.sent_at[w.sent++] = (struct prefetch_sent){w.now_ms, 1};
        }
        (void)run(&w, idle_ms, false);
        assert_int_equal(w.prefetch.size, 2);
        (void)run(&w, 15000, true);
        assert_in_range(run(&w, 10000, true), 80, 100);
        free(w.sent_at);
    }
}

static void the_window_of_a_worker_that_turns_slow_closes(void **state)
{
    (void)state;
    struct worker w = worker_of(TIMER, 1, 5000);
    (void)run(&w, 30000, true);
    assert_in_range(w.prefetch.size, 8000, 12000);
    w.job_ms = 2000;
    (void)run(&w, 60000, true);
    assert_in_range(w.prefetch.size, 2, 8);
    free(w.sent_at);
}

static void a_fixed_window_stays(void **state)
{
    (void)state;
    struct worker w = worker_of(TIMER, 1, 5000);
    prefetch_init(&w.prefetch, 3, 0);
    (void)run(&w, 21000, true);
    assert_int_equal(w.most_held, 3);
    assert_int_equal(w.started, 15);
    free(w.sent_at);
}

static void a_worker_whose_jobs_are_long_gets_one_at_a_time_until_they_are_not(void **state)
{
    (void)state;
    struct worker w = worker_of(EACH, 60000, 0);
    (void)run(&w, 10 * 60000, true);
    assert_int_equal(w.sent - w.committed, 1);
    w.job_ms = 1;
    (void)run(&w, 60100, true);
    assert_true(w.sent - w.committed > PREFETCH_PROBE_MIN);
    free(w.sent_at);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_worker_is_busy_within_15_s),
        cmocka_unit_test(a_slow_worker_is_busy_and_never_holds_more_than_8),
        cmocka_unit_test(other_commit_intervals_work_too),
        cmocka_unit_test(a_burst_after_idleness_is_met_as_fast_as_the_first),
        cmocka_unit_test(the_window_of_a_worker_that_turns_slow_closes),
        cmocka_unit_test(a_fixed_window_stays),
        cmocka_unit_test(a_worker_whose_jobs_are_long_gets_one_at_a_time_until_they_are_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
