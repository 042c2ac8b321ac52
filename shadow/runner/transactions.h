/*
 * transactions: acknowledgements inside a worker's Kafka transaction. Kafka is the only judge.
 *
 *     1. runner_transaction_begin() adds a marker to the transaction (transaction_markers.h).
 *     2. The front end acknowledges under it, and waits for runner_sync().
 *     3. Only then does it answer the worker, which cannot commit before that.
 *     4. The runner reads the marker until it is stable, and ends the queue's transaction.
 *
 * So a transaction can commit only if the store has its acknowledgements, and whoever loads the
 * queue next goes on at step 4. No EndTxn needs to be seen.
 *
 * Invariants  A marker's id is used again only by the process that wrote it, once its transaction
 *             is over and out of the store, and no request for it can still arrive. Limits 10,000
 * open markers a queue. Ownership   The front end and the runner each have a reference. Threads The
 * runner's.
 */
#pragma once

#include "shadow/client/transaction_markers.h"
#include "shadow/runner/runner.h"

struct runner_transaction;

/* Without an error, `previous` has ended or is part of the same Kafka transaction. An error is one
 * that TxnOffsetCommit may have. */
typedef void runner_transaction_fn(void *context, int16_t error_code);

/* The queue is ready, its group's name is UTF-8, and the handle stays open until `done`. `previous`
 * is the same worker's last, or NULL. */
struct runner_transaction *runner_transaction_begin(struct runner_queue *queue,
                                                    struct marker_producer producer,
                                                    struct runner_transaction *previous,
                                                    runner_transaction_fn *done, void *context);
/* Takes NULL. */
void runner_transaction_release(struct runner_transaction *transaction);
/* Also true once the queue has gone down with it. */
bool runner_transaction_has_aborted(const struct runner_transaction *transaction);

/* Only within a `done` that has no error. An accept, a release or a reject. */
void runner_acknowledge_in_transaction(struct runner_consumer *consumer, struct queue_entry *entry,
                                       enum queue_ack_type ack_type,
                                       const struct runner_transaction *transaction);

/* Whether a worker of the queue has committed offsets in a transaction. */
bool runner_has_transactions(const struct runner_queue *queue);
/* As queue_abort_from(). */
void runner_abort_from(struct runner_consumer *consumer, struct queue_entry *entry);
