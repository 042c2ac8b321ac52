/*
 * A tentative accept: auto-commit may cover a job that is still running.
 *
 * The record is accepted in every way that shows, in the store too. But its consumer remembers it,
 * without its payload, until the worker shows that it got past it. If the worker is lost first, the
 * record is reopened: it goes back into the table, and is read from the log again.
 *
 * With `order: key`, a record is forgotten once another consumer has a later one of its key. To run
 * it after that one would undo the later one's work.
 */
#include <utlist.h>

#include "shadow/queue/table_internal.h"

void tentative_remember(struct queue_consumer *consumer, struct queue_entry *entry)
{
    CHECK(!consumer->has_tentative);
    consumer->has_tentative = true;
    consumer->tentative = (struct tentative_accept){
        .id = queue_record_id(entry),
        .timestamp_ms = entry->timestamp_ms,
        .history = entry->history,
        .delivery = entry->delivery,
        .streak = entry->streak,
        .chain = key_order_pin(entry, consumer),
    };
}

void tentative_forget(struct queue_consumer *consumer)
{
    if (consumer->has_tentative) {
        consumer->has_tentative = false;
        key_order_unpin(consumer->queue, consumer->tentative.chain);
    }
}

void tentative_forget_record(struct queue *queue, struct queue_record_id id)
{
    struct queue_consumer *consumer;
    DL_FOREACH (queue->consumers, consumer) {
        struct queue_record_id had = consumer->tentative.id;
        if (had.partition == id.partition && had.generation == id.generation &&
            had.offset == id.offset) {
            tentative_forget(consumer);
        }
    }
}

void queue_confirm(struct queue_consumer *consumer, uint64_t now_ms)
{
    if (consumer->has_tentative) {
        const struct tentative_accept *accept = &consumer->tentative;
        outage_note_success(consumer->queue, accept->delivery, accept->streak != 0, now_ms);
        tentative_forget(consumer);
    }
}

struct queue_entry *tentative_reopen(struct queue_consumer *consumer)
{
    struct queue *queue = consumer->queue;
    const struct tentative_accept *accept = &consumer->tentative;
    struct partition *partition =
        consumer->has_tentative ? table_partition_of(queue, accept->id) : NULL;
    struct queue_entry *entry = NULL;
    if (partition != NULL) {
        entry = table_add(queue, partition, accept->id.offset, accept->history);
        entry->timestamp_ms = accept->timestamp_ms;
        entry->delivery = accept->delivery;
        entry->streak = accept->streak;
        key_order_add_first(queue, entry, accept->chain);
        table_touch(queue, entry);
        table_count(queue, QUEUE_TOTAL_REOPENED, 1);
    }
    tentative_forget(consumer);
    return entry;
}
