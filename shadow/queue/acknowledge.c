/*
 * How a delivery ends, and what a failure costs its record.
 *
 * When a worker dies with several records, any one of them may be the cause, so no failure is
 * counted. The records become suspects instead. Each gets an isolation limit, which is the most
 * records that its next consumer may hold: up to 16 suspects are retried alone, and more in 16
 * batches. Retrying thousands one by one would take a commit interval each, and most deaths are no
 * record's fault. A poison record keeps crashing workers, its limit shrinks to 1, and from then on
 * its failures count.
 */
#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

enum {
    SUSPECT_PARTS = 16
};

static void remove_inflight(struct queue_consumer *consumer, struct queue_entry *entry)
{
    consumer->queue->has_new_work |= throttle_is_full(consumer->queue);
    table_unlink(consumer->queue, entry);
    entry->consumer = NULL;
    consumer->bytes -= entry->record->size;
    consumer->count -= entry_count(entry);
    if (consumer->count == 0) {
        consumer->isolation_limit = 0;
    }
    delivery_reconsider(consumer->queue);
}

/* Doubles from `first`, plus up to a quarter, and stays between `first` and `max`. */
static uint64_t backoff_ms(struct queue *queue, uint32_t failures)
{
    const struct queue_rule *rule = &queue->config.rule;
    uint64_t base = rule->backoff_first_ms;
    for (uint32_t i = 1; i < failures && base > 0 && base < rule->backoff_max_ms; i++) {
        base *= 2;
    }
    uint64_t high = base + base / 4 < rule->backoff_max_ms ? base + base / 4 : rule->backoff_max_ms;
    uint64_t low =
        high - high / 5 > rule->backoff_first_ms ? high - high / 5 : rule->backoff_first_ms;
    return low < high ? low + prng_below(&queue->prng, high - low + 1) : low;
}

/* A record that is behind another of its key waits for that one, and needs no back-off. */
static uint64_t put_back(struct queue *queue, struct queue_entry *entry, uint64_t now_ms,
                         uint64_t delay_ms)
{
    if (delay_ms > 0 && !entry->is_blocked) {
        table_put_waiting(queue, entry, now_ms, delay_ms);
    } else {
        table_put_due(queue, entry);
    }
    return delay_ms;
}

/* Returns how long the record waits. */
static uint64_t count_failure(struct queue *queue, struct queue_entry *entry,
                              enum queue_cause cause, uint64_t now_ms)
{
    table_count(queue, QUEUE_TOTAL_FAILURES, 1);
    table_touch(queue, entry);
    bool is_excused = cause != QUEUE_CAUSE_REJECTED && outage_note_failure(queue, entry, now_ms);
    if (!is_excused) {
        history_count_up(&entry->history.failures);
    }
    if (cause == QUEUE_CAUSE_REJECTED ||
        (!is_excused && entry->history.failures >= queue->config.rule.max_deliveries)) {
        table_dead_letter(queue, entry, cause);
        return 0;
    }
    uint64_t delay_ms = backoff_ms(queue, entry->history.failures);
    if (is_excused && delay_ms < outage_wait_ms(queue)) {
        delay_ms = outage_wait_ms(queue);
    }
    return put_back(queue, entry, now_ms, delay_ms);
}

static void count_accept(struct queue *queue, const struct queue_entry *entry, uint64_t now_ms)
{
    table_count(queue, QUEUE_TOTAL_ACCEPTED, entry_count(entry));
    outage_note_success(queue, entry->delivery + entry->following, entry->streak != 0, now_ms);
}

/* The worker said so, and so the record did not crash it. */
static void count_reported_failure(struct queue *queue, struct queue_entry *entry,
                                   enum queue_cause cause, uint64_t now_ms)
{
    entry->history.isolation_limit = 0;
    count_failure(queue, entry, cause, now_ms);
}

static void take_from(struct queue_consumer *consumer, struct queue_entry *entry, uint64_t now_ms)
{
    CHECK(entry->consumer == consumer);
    look_ahead(entry, sizeof *entry);
    look_ahead(entry->record, sizeof *entry->record);
    bool was_oldest = consumer->entries == entry;
    remove_inflight(consumer, entry);
    if (was_oldest) {
        consumer->oldest_since_ms = now_ms;
        lease_restart(consumer, now_ms);
    }
}

void acknowledge_settle(struct queue_consumer *consumer, struct queue_entry *entry, uint64_t now_ms)
{
    take_from(consumer, entry, now_ms);
    queue_confirm(consumer, now_ms);
}

void acknowledge_apply(struct queue *queue, struct queue_entry *entry, enum queue_ack_type ack_type,
                       uint64_t now_ms)
{
    table_unlink(queue, entry);
    if (entry->page == NULL) {
        table_remove(queue, entry);
        return;
    }
    if (ack_type == QUEUE_ACCEPT) {
        count_accept(queue, entry, now_ms);
        table_remove(queue, entry);
        return;
    }
    for (struct queue_entry *one = NULL; one != entry;) {
        one = runs_take(queue, entry, 1);
        if (ack_type == QUEUE_RETURN) {
            one->history.deliveries--;
            table_touch(queue, one);
            table_put_due(queue, one);
        } else {
            count_reported_failure(
                queue, one, ack_type == QUEUE_REJECT ? QUEUE_CAUSE_REJECTED : QUEUE_CAUSE_RELEASED,
                now_ms);
        }
    }
}

void queue_acknowledge(struct queue_consumer *consumer, struct queue_entry *entry,
                       enum queue_ack_type ack_type, uint64_t now_ms)
{
    struct queue *queue = consumer->queue;
    if (ack_type == QUEUE_RENEW) {
        lease_restart(consumer, now_ms);
        return;
    }
    take_from(consumer, entry, now_ms);
    if (ack_type != QUEUE_RETURN) {
        queue_confirm(consumer, now_ms);
    }
    if (ack_type == QUEUE_ACCEPT_TENTATIVE && entry->page != NULL) {
        CHECK(entry->following == 0);
        table_count(queue, QUEUE_TOTAL_ACCEPTED, 1);
        tentative_remember(consumer, entry);
        table_remove(queue, entry);
    } else {
        acknowledge_apply(queue, entry, ack_type, now_ms);
    }
}

void queue_reopen(struct queue_consumer *consumer, uint64_t now_ms)
{
    struct queue_entry *entry = tentative_reopen(consumer);
    if (entry != NULL) {
        count_reported_failure(consumer->queue, entry, QUEUE_CAUSE_RELEASED, now_ms);
    }
}

bool queue_accept_late(struct queue *queue, struct queue_record_id id, uint64_t now_ms)
{
    struct queue_entry *entry = table_find(queue, id);
    if (entry == NULL) {
        tentative_forget_range(queue, id, id.offset);
        return true;
    }
    /* A run is in its first delivery, so no worker can have lost one of its records. */
    if (entry->state == ENTRY_WRITING || entry->following > 0) {
        return false;
    }
    history_count_up(&entry->history.deliveries); /* it has had one, even if that was returned */
    count_accept(queue, entry, now_ms);
    if (entry->state == ENTRY_HELD) {
        table_finish_held(queue, entry);
    } else {
        table_remove(queue, entry);
    }
    return true;
}

static void suspect(struct queue *queue, struct queue_entry *entry, size_t isolation_limit)
{
    entry->history.isolation_limit = (uint32_t)isolation_limit;
    table_touch(queue, entry);
}

static size_t isolation_limit_among(size_t count)
{
    return (count + SUSPECT_PARTS - 1) / SUSPECT_PARTS;
}

/* Returns how many records the list has. */
static size_t split_runs(struct queue *queue, struct queue_entry *list)
{
    size_t count = 0;
    for (struct queue_entry *entry = list; entry != NULL; entry = entry->next) {
        count += entry_count(entry);
        while (runs_take(queue, entry, 1) != entry) {
        }
    }
    return count;
}

/* As when a worker dies, any one of several records may be the cause. */
void acknowledge_abort(struct queue *queue, struct queue_entry *const *list, bool blames,
                       uint64_t now_ms)
{
    size_t count = split_runs(queue, *list);
    while (*list != NULL) {
        struct queue_entry *entry = *list;
        table_unlink(queue, entry);
        if (blames) {
            suspect(queue, entry, isolation_limit_among(count));
        }
        if (blames && count == 1) {
            count_failure(queue, entry, QUEUE_CAUSE_ABORTED, now_ms);
        } else {
            table_put_due(queue, entry);
        }
    }
}

static enum queue_cause cause_of(enum queue_leave_reason reason)
{
    return reason == QUEUE_EXPIRED ? QUEUE_CAUSE_LEASE_EXPIRED
           : reason == QUEUE_DIED  ? QUEUE_CAUSE_WORKER_DIED
                                   : QUEUE_CAUSE_WORKER_LEFT;
}

/*
 * Marks the consumer's suspects, and returns the record that has failed, if one has.
 *
 * Clients that cannot acknowledge a failure fail a record by leaving, but workers also leave at
 * every deployment. So a clean leave counts as a failure only of a record that was already
 * isolated. Nor is a lone record to blame if it may have waited behind one that was tentatively
 * accepted.
 */
static struct queue_entry *find_culprit(struct queue_consumer *consumer,
                                        enum queue_leave_reason reason, bool may_have_waited)
{
    struct queue_entry *oldest = consumer->entries;
    bool was_isolated = oldest->history.isolation_limit == 1;
    if (reason == QUEUE_LEFT) {
        suspect(consumer->queue, oldest, 1);
        return was_isolated ? oldest : NULL;
    }
    struct queue_entry *entry;
    DL_FOREACH (consumer->entries, entry) {
        suspect(consumer->queue, entry, isolation_limit_among(consumer->count));
    }
    return consumer->count == 1 && (was_isolated || !may_have_waited) ? oldest : NULL;
}

/* Lets go of the records that have been accepted late. Returns whether there were any. */
static bool drop_finished(struct queue_consumer *consumer)
{
    size_t count = consumer->count;
    struct queue_entry *entry, *next;
    DL_FOREACH_SAFE (consumer->entries, entry, next) {
        if (entry->page == NULL) {
            remove_inflight(consumer, entry);
            table_remove(consumer->queue, entry);
        }
    }
    return consumer->count < count;
}

void queue_leave(struct queue_consumer *consumer, enum queue_leave_reason reason, uint64_t now_ms)
{
    struct queue *queue = consumer->queue;
    bool blames = reason == QUEUE_EXPIRED || (reason != QUEUE_RECALLED && !consumer->is_excused);
    bool had_finished = drop_finished(consumer);
    (void)split_runs(queue, consumer->entries);
    struct queue_entry *culprit =
        blames && consumer->count > 0
            ? find_culprit(consumer, reason, had_finished || consumer->has_tentative)
            : NULL;
    uint64_t wait_ms = 0;
    while (consumer->entries != NULL) {
        struct queue_entry *entry = consumer->entries;
        remove_inflight(consumer, entry);
        if (entry == culprit) {
            wait_ms = count_failure(queue, entry, cause_of(reason), now_ms) + 1;
        } else {
            table_put_due(queue, entry);
        }
    }
    /* A reopened record comes after the one that was blamed in its place. If it came first, that
     * one would lie behind it again, and be blamed each time that it crashed the worker. */
    struct queue_entry *reopened = reason != QUEUE_RECALLED ? tentative_reopen(consumer) : NULL;
    if (reopened != NULL) {
        bool has_failed = blames && culprit == NULL && reopened->history.isolation_limit == 1;
        suspect(queue, reopened, 1);
        if (has_failed) {
            count_failure(queue, reopened, cause_of(reason), now_ms);
        } else {
            put_back(queue, reopened, now_ms, wait_ms);
        }
    }
    delivery_reconsider(queue);
    heap_remove(&queue->leases, &consumer->node);
    DL_DELETE(queue->consumers, consumer);
    queue->consumer_count--;
    delivery_reconsider(queue); /* the others' shares have grown */
    if (consumer->has_tentative) {
        tentative_await_worker(consumer, now_ms);
    } else {
        rows_forget_consumer(consumer);
        free(consumer);
    }
}
