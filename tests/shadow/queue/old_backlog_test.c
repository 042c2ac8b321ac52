/* What is gone once a queue's log has been replaced. */
#include "tests/shadow/queue/trace.h"

/* Of ten records a second apart, 0 and 1 are accepted, 2 to 6 are unfinished, and the rest unread.
 */
static void leave_backlog(struct world *w)
{
    struct trace_worker a;
    join_worker(&a, w);
    for (int digit = '0'; digit <= '9'; digit++) {
        produce(w, (char[]){(char)digit, '\0'});
        if (digit < '7') {
            world_settle(w);
        }
        world_tick(w, 1000);
    }
    struct queue_delivery delivery;
    for (int i = 0; i < 2; i++) {
        assert_true(queue_acquire(a.consumer, NULL, ONE_RECORD, w->time.now_ms, &delivery));
        queue_acknowledge(a.consumer, delivery.entry, QUEUE_ACCEPT, w->time.now_ms);
    }
    world_survey(w, 0);
    world_commit(w);
    world_tick(w, 1000);
}

/* The log becomes a copy of those records, from offset 0 on. */
static void replace_log(struct world *w, const char *digits, bool keeps_timestamps)
{
    int64_t unix_ms = w->time.unix_ms;
    world_elect(w, 0, 0);
    for (; *digits != '\0'; digits++) {
        w->time.unix_ms = keeps_timestamps ? WORLD_BEGINS_MS + 1000 * (*digits - '0') : unix_ms;
        produce(w, (char[]){*digits, '\0'});
    }
    w->time.unix_ms = unix_ms;
}

static uint64_t gone_from(const char *digits, bool keeps_timestamps, const char *new_records)
{
    void *state = NULL;
    trace_set_up(&state);
    struct world *w = state;
    leave_backlog(w);
    replace_log(w, digits, keeps_timestamps);
    produce(w, new_records);
    world_fail_over(w);
    while (world_answer_doubt(w, 0) || world_read_one(w, 0)) {
        if (queue_position(w->queue, 0).fetch_offset == 3 && w->records_read < 12) {
            restart(w);
            w->records_read = 12;
        }
    }
    uint64_t gone = queue_stats(w->queue).totals[QUEUE_TOTAL_GONE];
    trace_tear_down(&state);
    return gone;
}

static void nothing_is_gone_from_a_complete_copy(void **state)
{
    (void)state;
    assert_int_equal(gone_from("0123456789", true, ""), 0);
    assert_int_equal(gone_from("23456789", true, "x y"), 0);
    assert_int_equal(gone_from("0123456789", false, ""), 0);
}

static void what_a_copy_lacks_is_gone_whether_or_not_it_was_read(void **state)
{
    (void)state;
    assert_int_equal(gone_from("01234567", true, "x y z"), 2);
    assert_int_equal(gone_from("1234", true, "x y z"), 5);
    assert_int_equal(gone_from("", true, ""), 8);
    assert_int_equal(gone_from("", true, "6 a b c d e f g h i j"), 8);
}

static void so_it_is_with_a_log_that_is_restored_in_place(void **state)
{
    struct world *w = *state;
    leave_backlog(w);
    replace_log(w, "0123", true);
    world_restart(w, NULL);
    world_log(w, 0)->epoch = 0;
    world_settle(w);
    assert_total(w, REWINDS, 1);
    assert_total(w, GONE, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_gone_from_a_complete_copy),
        cmocka_unit_test(what_a_copy_lacks_is_gone_whether_or_not_it_was_read),
        TRACE(so_it_is_with_a_log_that_is_restored_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
