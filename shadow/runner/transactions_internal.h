/* transactions_internal: a queue instance's part in transactions.h. */
#pragma once

#include "shadow/queue/types.h"
#include "shadow/runner/batcher.h"
#include "shadow/runner/transactions.h"

enum {
    MARKER_WRITERS = 16 /* a queue's markers that are written at a time */
};

struct queue_instance;

struct spare_marker {
    struct queue_marker marker;
    uint64_t commit; /* the one that takes its last transaction out of the store */
    struct spare_marker *prev, *next;
};

/* Made for a queue's first transaction. */
struct transactions {
    struct runner_transaction *all; /* that have yet to end */
    size_t count;
    struct spare_marker *spare; /* whose ids may be used again, oldest first */
    struct address coordinator;
    struct batcher writers[MARKER_WRITERS];
    size_t writer_turn;
    struct batcher reader;
    bool is_reading;
    uint64_t reads; /* that have begun */
    uint64_t read_after_ms;
    uint64_t failing_since_ms; /* or 0 */
};

struct queue_marker transaction_marker(const struct runner_transaction *transaction);

/* A queue has just been installed, or is about to be dropped. */
void transactions_load(struct queue_instance *s);
void transactions_unload(struct queue_instance *s);
void transactions_step(struct queue_instance *s);
void transactions_free(struct transactions *all);
