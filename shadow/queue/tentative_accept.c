/*
 * A tentative accept: auto-commit may cover a job that is still running.
 *
 * The record is accepted in every way that shows. But its consumer remembers it, without its
 * payload, until the worker shows that it got past it. If the worker is lost first, the record is
 * reopened: it goes back into the table, and is read from the log again.
 *
 * A recall or a restart says nothing of the worker. So the accept is stored under the worker's id,
 * and an absent consumer keeps it for that worker to join again. If it does not, it is lost.
 *
 * With `order: key`, a record is forgotten once another consumer has a later one of its key. To run
 * it after that one would undo the later one's work. An absent consumer holds its key back.
 */
#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

static void touch(struct queue_consumer *consumer)
{
    consumer->row_is_changed = true;
    consumer->queue->head_is_changed = true;
}

void tentative_remember(struct queue_consumer *consumer, struct queue_entry *entry)
{
    CHECK(!consumer->has_tentative && consumer->worker_id != 0);
    consumer->has_tentative = true;
    consumer->tentative = (struct tentative_accept){
        .id = queue_record_id(entry),
        .timestamp_ms = entry->timestamp_ms,
        .history = entry->history,
        .delivery = entry->delivery,
        .streak = entry->streak,
        .chain = key_order_pin(entry, consumer),
    };
    touch(consumer);
}

void tentative_forget(struct queue_consumer *consumer)
{
    if (consumer->has_tentative) {
        consumer->has_tentative = false;
        key_order_unpin(consumer->queue, consumer->tentative.chain);
        touch(consumer);
    }
}

static void forget_in_list(struct queue_consumer *list, struct queue_record_id first, int64_t last)
{
    struct queue_consumer *consumer;
    DL_FOREACH (list, consumer) {
        struct queue_record_id had = consumer->tentative.id;
        if (had.partition == first.partition && had.generation == first.generation &&
            had.offset >= first.offset && had.offset <= last) {
            tentative_forget(consumer);
        }
    }
}

void tentative_forget_range(struct queue *queue, struct queue_record_id first, int64_t last)
{
    forget_in_list(queue->consumers, first, last);
    forget_in_list(queue->absent, first, last);
}

void tentative_forget_from(struct queue *queue, const struct partition *p, int64_t offset)
{
    tentative_forget_range(queue, (struct queue_record_id){p->index, p->generation, offset},
                           INT64_MAX);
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
    /* Only damaged rows have a record as both accepted and unfinished. */
    if (partition != NULL && !table_has(partition, accept->id.offset)) {
        key_order_release(queue, accept->chain);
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

/* Absent consumers. */

void tentative_await_worker(struct queue_consumer *consumer, uint64_t now_ms)
{
    consumer->owner = NULL;
    consumer->rejoin_by_ms = now_ms + QUEUE_REJOIN_MS;
    key_order_hold_back(consumer->queue, consumer->tentative.chain);
    DL_APPEND(consumer->queue->absent, consumer);
}

void tentative_restore(struct queue *queue, uint64_t worker_id, struct tentative_accept accept,
                       uint64_t key_hash, uint64_t now_ms)
{
    struct queue_consumer *consumer = mem_alloc(sizeof *consumer);
    accept.chain = key_order_pin_hash(queue, key_hash, consumer);
    *consumer = (struct queue_consumer){.queue = queue,
                                        .worker_id = worker_id,
                                        .has_tentative = true,
                                        .tentative = accept,
                                        .row_is_stored = true};
    tentative_await_worker(consumer, now_ms);
}

static void absent_free(struct queue_consumer *absent)
{
    rows_forget_consumer(absent);
    DL_DELETE(absent->queue->absent, absent);
    free(absent);
}

static struct queue_consumer *find_absent(const struct queue *queue, uint64_t worker_id)
{
    struct queue_consumer *absent;
    DL_SEARCH_SCALAR(queue->absent, absent, worker_id, worker_id);
    return absent;
}

bool queue_identify(struct queue_consumer *consumer, struct queue_worker_ids ids)
{
    struct queue *queue = consumer->queue;
    CHECK(consumer->worker_id == 0 && ids.current != 0);
    consumer->worker_id = ids.current;
    struct queue_consumer *absent = find_absent(queue, ids.current);
    absent = absent != NULL ? absent : find_absent(queue, ids.former);
    if (absent == NULL) {
        return false;
    }
    if (absent->has_tentative) {
        consumer->has_tentative = true;
        consumer->tentative = absent->tentative;
        key_order_move_pin(queue, consumer->tentative.chain, consumer);
        touch(consumer);
    }
    absent_free(absent);
    return consumer->has_tentative;
}

uint64_t tentative_advance(struct queue *queue, uint64_t now_ms)
{
    struct queue_consumer *absent, *next;
    DL_FOREACH_SAFE (queue->absent, absent, next) {
        if (absent->rejoin_by_ms > now_ms) {
            return absent->rejoin_by_ms;
        }
        struct queue_entry *entry = tentative_reopen(absent);
        if (entry != NULL) {
            entry->history.isolation_limit = 1;
            table_put_due(queue, entry);
        }
        absent_free(absent);
    }
    return QUEUE_NEVER;
}

void tentative_clear(struct queue *queue)
{
    struct queue_consumer *absent, *next;
    DL_FOREACH_SAFE (queue->absent, absent, next) {
        absent_free(absent);
    }
}
