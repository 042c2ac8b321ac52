/* The list of a queue's dead-letter topics, and its stored row. */
#include "shadow/queue/dead_letter_topics.h"

#include "tests/shadow/queue/trace.h"

static void reject(struct world *w, const char *word)
{
    struct trace_worker worker;
    join_worker(&worker, w);
    produce(w, word);
    acknowledge(&worker, QUEUE_REJECT, take(&worker, 1));
    expect_letter(w, word, QUEUE_CAUSE_REJECTED, true);
    queue_leave(worker.consumer, QUEUE_LEFT, w->time.now_ms);
}

static struct store_change *stored_row(struct world *w)
{
    for (size_t i = 0; i < w->store.count; i++) {
        if (slice_is(w->store.items[i].key, "l")) {
            return &w->store.items[i];
        }
    }
    return NULL;
}

static void add_topic(struct world *w, const char *name)
{
    struct dlq_topics topics;
    queue_dlq_topics(w->queue, &topics);
    topics.current = topics.count++;
    topics.items[topics.current] = (struct dlq_topic){.fetch_offset = 7, .redrive = {{{3}}, 9}};
    memcpy(topics.items[topics.current].name, name, strlen(name));
    queue_set_dlq_topics(w->queue, &topics);
}

static void the_default_topic_is_counted_without_a_row(void **state)
{
    struct world *w = *state;
    reject(w, "a");
    reject(w, "b");
    struct dlq_topics topics;
    queue_dlq_topics(w->queue, &topics);
    topics.items[0].redrive.end = 1;
    queue_set_dlq_topics(w->queue, &topics);
    world_settle(w);
    restart(w);
    assert_null(stored_row(w));
    assert_int_equal(queue_dead_letter_count(w->queue), 1);
}

static void a_correction_lasts_and_later_letters_add_to_it(void **state)
{
    struct world *w = *state;
    reject(w, "a");
    reject(w, "b");
    struct dlq_topics topics;
    queue_dlq_topics(w->queue, &topics);
    topics.items[0].letters = 0;
    queue_set_dlq_topics(w->queue, &topics);
    queue_count_missing_dead_letters(w->queue, QUEUE_TOTAL_GONE, 2);
    restart(w);
    reject(w, "c");
    restart(w);
    assert_int_equal(queue_dead_letter_count(w->queue), 1);
    assert_total(w, GONE, 2);
}

static void each_topic_keeps_its_letters_when_the_queue_starts_over(void **state)
{
    struct world *w = *state;
    reject(w, "a");
    add_topic(w, "second");
    reject(w, "b");
    reject(w, "c");
    restart(w);
    queue_start_over(w->queue, &(struct queue_identity){"other", {{9}}}, true,
                     &(struct queue_position){.leader_epoch = QUEUE_NO_EPOCH}, 1);
    restart(w);

    struct dlq_topics topics;
    queue_dlq_topics(w->queue, &topics);
    const struct dlq_topic *second = &topics.items[topics.current];
    assert_int_equal(topics.count, 2);
    assert_int_equal(topics.items[0].letters, 1);
    assert_string_equal(second->name, "second");
    assert_int_equal(second->letters, 2);
    assert_int_equal(second->fetch_offset, 7);
    assert_int_equal(second->redrive.end, 9);
    assert_int_equal(second->redrive.topic_id.bytes[0], 3);
}

static void a_row_that_is_cut_short_is_refused(void **state)
{
    struct world *w = *state;
    add_topic(w, "second");
    restart(w);
    struct store_change *row = stored_row(w);
    assert_non_null(row);
    while (row->value.size > 0) {
        row->value.size--;
        struct failure failure;
        assert_null(queue_load(&w->store, &w->config, 1, w->time, &failure));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRACE(the_default_topic_is_counted_without_a_row),
        TRACE(a_correction_lasts_and_later_letters_add_to_it),
        TRACE(each_topic_keeps_its_letters_when_the_queue_starts_over),
        TRACE(a_row_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
