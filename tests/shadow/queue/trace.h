/* trace: the words in which the queue's tests are told. A record is known by its value. */
#pragma once

#include "base/buffer.h"
#include "tests/shadow/queue/world.h"
#include "tests/support/unit.h"

enum {
    TRACE_HELD_MAX = 64
};

struct trace_worker {
    struct world *world;
    uint64_t id;
    struct queue_consumer *consumer;
    struct queue_delivery held[TRACE_HELD_MAX];
    size_t count;
    char taken[512];
};

/* Fixtures: `*state` is a world with one partition and world_config(). */
int trace_set_up(void **state);
int trace_tear_down(void **state);
#define TRACE(test) cmocka_unit_test_setup_teardown(test, trace_set_up, trace_tear_down)

/* Applies `world->config`. */
void reconfigure(struct world *w);
/* One record for each word, on partition 0. A word's first dead letter is its key. */
void produce(struct world *w, const char *words);
/* Commits, and loads the queue again. Workers must join again. */
void restart(struct world *w);

void join_worker(struct trace_worker *worker, struct world *w);
/* As the same worker. Returns whether it has a tentative accept. */
bool rejoin_worker(struct trace_worker *worker, struct world *w);
/* Lets the queue read, takes up to `most` records, and returns their values, joined by spaces. */
const char *take(struct trace_worker *worker, size_t most);
void acknowledge(struct trace_worker *worker, enum queue_ack_type ack_type, const char *words);
/* Leaves, and joins again with nothing in flight. */
void leave_and_rejoin(struct trace_worker *worker, enum queue_leave_reason reason);

/* Writes the next dead letter, which must be this one. */
void expect_letter(struct world *w, const char *value, enum queue_cause cause, bool is_written);

#define assert_takes(worker, most, words) assert_string_equal(take(worker, most), words)
#define assert_figure(w, member, n) assert_int_equal(queue_stats((w)->queue).member, n)
#define assert_total(w, total, n) assert_figure(w, totals[QUEUE_TOTAL_##total], n)
