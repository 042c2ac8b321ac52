/*
 * transaction: acknowledgements that count only if a worker's Kafka transaction commits.
 *
 * The records leave their consumer at once, and wait under the transaction's marker until the
 * caller has learned the outcome from Kafka. That is stored, so it outlasts the consumer and a
 * restart. After an abort they are treated as if their worker had died with them.
 *
 * Invariants  No two open transactions have markers with one id.
 */
#pragma once

#include "shadow/queue/queue.h"

/* An accept, a release or a reject. The first one under a marker opens its transaction. */
void queue_acknowledge_in_transaction(struct queue_consumer *consumer, struct queue_entry *entry,
                                      enum queue_ack_type ack_type, struct queue_marker marker,
                                      uint64_t now_ms);
/* Does nothing if the queue has no such transaction. */
void queue_end_transaction(struct queue *queue, struct queue_marker marker, bool is_committed,
                           uint64_t now_ms);

/* The worker has aborted before it sent any offset: this delivery and all its later ones end as in
 * an aborted transaction. */
void queue_abort_from(struct queue_consumer *consumer, struct queue_entry *entry, uint64_t now_ms);

/* `visit` must not change the queue. */
void queue_visit_transactions(const struct queue *queue,
                              void (*visit)(void *context, struct queue_marker marker),
                              void *context);
