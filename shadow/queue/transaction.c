#include "shadow/queue/transaction.h"

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

static struct queue_transaction *find(const struct queue *queue, uint64_t id)
{
    struct queue_transaction *transaction = NULL;
    HASH_FIND(hh, queue->transactions, &id, sizeof id, transaction);
    return transaction;
}

struct queue_transaction *transaction_for(struct queue *queue, struct queue_marker marker)
{
    struct queue_transaction *transaction = find(queue, marker.id);
    if (transaction == NULL) {
        transaction = mem_alloc(sizeof *transaction);
        transaction->marker = marker;
        HASH_ADD(hh, queue->transactions, marker.id, sizeof marker.id, transaction);
    }
    CHECK(transaction->marker.sequence == marker.sequence);
    return transaction;
}

void transaction_add(struct queue *queue, struct queue_transaction *transaction,
                     struct queue_entry *entry, enum queue_ack_type ack_type)
{
    CHECK(ack_type <= QUEUE_REJECT);
    entry->transaction = transaction;
    entry->pending_ack = (uint8_t)ack_type;
    table_link(queue, entry, ENTRY_PENDING);
    transaction->row_is_changed = queue->head_is_changed = true;
}

static void hand_over(struct queue_consumer *consumer, struct queue_entry *entry,
                      enum queue_ack_type ack_type, struct queue_transaction *transaction,
                      uint64_t now_ms)
{
    acknowledge_settle(consumer, entry, now_ms);
    if (entry->page != NULL) {
        transaction_add(consumer->queue, transaction, entry, ack_type);
    } else {
        table_remove(consumer->queue, entry);
    }
}

void queue_acknowledge_in_transaction(struct queue_consumer *consumer, struct queue_entry *entry,
                                      enum queue_ack_type ack_type, struct queue_marker marker,
                                      uint64_t now_ms)
{
    hand_over(consumer, entry, ack_type, transaction_for(consumer->queue, marker), now_ms);
}

void queue_abort_from(struct queue_consumer *consumer, struct queue_entry *entry, uint64_t now_ms)
{
    struct queue_transaction aborted = {0};
    for (struct queue_entry *next; entry != NULL; entry = next) {
        next = entry->next;
        hand_over(consumer, entry, QUEUE_RELEASE, &aborted, now_ms);
    }
    acknowledge_abort(consumer->queue, &aborted.entries, true, now_ms);
}

static void transaction_free(struct queue *queue, struct queue_transaction *transaction)
{
    rows_forget_transaction(queue, transaction);
    HASH_REMOVE(queue->transactions, transaction);
    free(transaction);
}

void queue_end_transaction(struct queue *queue, struct queue_marker marker, bool is_committed,
                           uint64_t now_ms)
{
    struct queue_transaction *transaction = find(queue, marker.id);
    if (transaction == NULL || transaction->marker.sequence != marker.sequence) {
        return;
    }
    if (!is_committed) {
        acknowledge_abort(queue, &transaction->entries, !transaction->is_excused, now_ms);
    }
    for (struct queue_entry *entry; (entry = transaction->entries) != NULL;) {
        acknowledge_apply(queue, entry, entry->pending_ack, now_ms);
    }
    transaction_free(queue, transaction);
    delivery_reconsider(queue);
}

void queue_visit_transactions(const struct queue *queue,
                              void (*visit)(void *context, struct queue_marker marker),
                              void *context)
{
    for (const struct queue_transaction *t = queue->transactions; t != NULL; t = t->hh.next) {
        visit(context, t->marker);
    }
}

void transaction_clear(struct queue *queue)
{
    while (queue->transactions != NULL) {
        transaction_free(queue, queue->transactions);
    }
}
