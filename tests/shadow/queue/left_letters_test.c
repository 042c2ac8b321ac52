/* Redriving and discarding some dead letters, and leaving the others. */
#include "shadow/queue/left_letters.h"

#include <stdio.h>

#include "base/random.h"
#include "tests/shadow/queue/trace.h"

enum {
    LETTERS = 40,
    SEEDS = 25,
};

static struct dlq_topic first_topic(const struct world *w)
{
    struct dlq_topics topics;
    queue_dlq_topics(w->queue, &topics);
    return topics.items[0];
}

static bool is_dead(const struct world *w, int64_t offset)
{
    struct dlq_topic topic = first_topic(w);
    return offset >= topic.fetch_offset || queue_has_left_letter(w->queue, topic.name, offset);
}

static void decide(struct world *w, int64_t offset, enum letter_fate fate)
{
    world_stop_stream(w, QUEUE_REDRIVE);
    assert_true(
        queue_decide_letter(w->queue, 0, world_log(w, QUEUE_REDRIVE)->records[offset], fate));
}

/* The letter at offset n has the value n. */
static void write_letters(struct world *w)
{
    struct trace_worker worker;
    join_worker(&worker, w);
    for (int n = 0; n < LETTERS; n++) {
        char value[12];
        snprintf(value, sizeof value, "%d", n);
        world_append(w, 0, NULL, value, NULL);
        acknowledge(&worker, QUEUE_REJECT, take(&worker, 1));
        expect_letter(w, value, QUEUE_CAUSE_REJECTED, true);
    }
    queue_leave(worker.consumer, QUEUE_LEFT, w->time.now_ms);
}

/* One command, a restart, and a worker that must get exactly what was redriven. */
static void decide_at_random(struct world *w, struct prng *prng, enum letter_fate *fates)
{
    bool is_awaited[LETTERS] = {0};
    int64_t end = 1 + (int64_t)prng_below(prng, LETTERS);
    for (int64_t n = 0; n < end; n++) {
        if (fates[n] == LETTER_LEAVE) {
            uint64_t draw = prng_below(prng, 6);
            fates[n] = draw == 0 ? LETTER_REDRIVE : draw == 1 ? LETTER_DISCARD : LETTER_LEAVE;
            is_awaited[n] = fates[n] == LETTER_REDRIVE;
            decide(w, n, fates[n]);
        }
    }
    if (prng_below(prng, 2) == 0) {
        restart(w);
    }
    struct trace_worker worker;
    join_worker(&worker, w);
    world_pass(w, 5000);
    for (const char *value; *(value = take(&worker, 1)) != '\0';) {
        long n = strtol(value, NULL, 10);
        assert_true(is_awaited[n]);
        is_awaited[n] = false;
        acknowledge(&worker, QUEUE_ACCEPT, value);
    }
    queue_leave(worker.consumer, QUEUE_LEFT, w->time.now_ms);
    for (int64_t n = 0; n < LETTERS; n++) {
        assert_false(is_awaited[n]);
        assert_int_equal(is_dead(w, n), fates[n] == LETTER_LEAVE);
    }
}

static void each_letter_has_the_fate_that_it_was_given(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        trace_set_up(state);
        struct world *w = *state;
        struct prng prng = {seed};
        enum letter_fate fates[LETTERS] = {0};
        write_letters(w);
        for (int round = 0; round < 8; round++) {
            decide_at_random(w, &prng, fates);
        }
        uint64_t counts[LETTER_DISCARD + 1] = {0};
        for (size_t n = 0; n < LETTERS; n++) {
            counts[fates[n]]++;
        }
        assert_total(w, REDRIVEN, counts[LETTER_REDRIVE]);
        assert_total(w, ACCEPTED, counts[LETTER_REDRIVE]);
        assert_total(w, DISCARDED, counts[LETTER_DISCARD]);
        assert_total(w, GONE, 0);
        trace_tear_down(state);
    }
}

static void letters_that_retention_took_are_forgotten(void **state)
{
    struct world *w = *state;
    write_letters(w);
    for (int64_t n = 0; n < 10; n++) {
        decide(w, n, n == 9 ? LETTER_DISCARD : LETTER_LEAVE);
    }
    struct dlq_topic topic = first_topic(w);
    assert_int_equal(queue_first_letter(w->queue, &topic), 0);
    queue_trim_left_letters(w->queue, topic.name, 4, LETTERS);
    restart(w);
    assert_int_equal(queue_first_letter(w->queue, &topic), 4);
    queue_trim_left_letters(w->queue, topic.name, 9, LETTERS);
    assert_int_equal(queue_first_letter(w->queue, &topic), 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_letter_has_the_fate_that_it_was_given),
        TRACE(letters_that_retention_took_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
