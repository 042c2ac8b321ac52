#include "tests/shadow/queue/trace.h"

#include <stdio.h>

int trace_set_up(void **state)
{
    struct world *w = *state = mem_alloc(sizeof *w);
    world_init(w, 1, world_config());
    world_settle(w);
    return 0;
}

int trace_tear_down(void **state)
{
    world_fini(*state);
    free(*state);
    return 0;
}

void reconfigure(struct world *w)
{
    queue_configure(w->queue, &w->config);
}

void produce(struct world *w, const char *words)
{
    for (struct slice rest = slice_of(words); rest.size > 0;) {
        char *word = slice_to_string(slice_split(&rest, ' '));
        world_append(w, 0, (char[]){word[0], '\0'}, word, NULL);
        free(word);
    }
}

void restart(struct world *w)
{
    world_commit(w);
    world_restart(w, NULL);
}

void join_worker(struct trace_worker *worker, struct world *w)
{
    *worker = (struct trace_worker){0};
    rejoin_worker(worker, w);
}

bool rejoin_worker(struct trace_worker *worker, struct world *w)
{
    struct queue_worker_ids ids = {++w->workers_named, worker->id};
    *worker = (struct trace_worker){.world = w, .id = ids.current};
    worker->consumer = queue_join(w->queue, (struct queue_lease_shape){0, 6}, worker);
    return queue_identify(worker->consumer, ids);
}

const char *take(struct trace_worker *worker, size_t most)
{
    if (queue_awaits_commit(worker->world->queue)) {
        world_commit(worker->world);
    }
    world_settle(worker->world);
    struct buffer words = {0};
    for (; most > 0 && worker->count < TRACE_HELD_MAX; most--) {
        struct queue_delivery *next = &worker->held[worker->count];
        if (!queue_acquire(worker->consumer, NULL, ONE_RECORD, worker->world->time.now_ms, next)) {
            break;
        }
        worker->count++;
        buffer_format(&words, "%s%.*s", words.size > 0 ? " " : "", SLICE_ARGS(next->record->value));
    }
    snprintf(worker->taken, sizeof worker->taken, "%s", buffer_string(&words));
    buffer_fini(&words);
    return worker->taken;
}

void acknowledge(struct trace_worker *worker, enum queue_ack_type ack_type, const char *words)
{
    for (struct slice rest = slice_of(words); rest.size > 0;) {
        struct slice word = slice_split(&rest, ' ');
        size_t at = 0;
        while (at < worker->count && !slice_equal(worker->held[at].record->value, word)) {
            at++;
        }
        assert_true(at < worker->count);
        queue_acknowledge(worker->consumer, worker->held[at].entry, ack_type,
                          worker->world->time.now_ms);
        if (ack_type != QUEUE_RENEW) {
            worker->held[at] = worker->held[--worker->count];
        }
    }
}

void leave_and_rejoin(struct trace_worker *worker, enum queue_leave_reason reason)
{
    queue_leave(worker->consumer, reason, worker->world->time.now_ms);
    join_worker(worker, worker->world);
}

void expect_letter(struct world *w, const char *value, enum queue_cause cause, bool is_written)
{
    world_settle(w);
    struct queue_dead_letter dead;
    assert_true(queue_take_dead_letter(w->queue, &dead));
    assert_slice_is(dead.delivery.record->value, value);
    assert_int_equal(dead.cause, cause);
    if (is_written) {
        world_write_letter(w, &dead);
    }
    queue_dead_letter_done(w->queue, dead.delivery.entry, is_written, w->time.now_ms);
}
