/*
 * Acquiring and acknowledging: which consumer gets which record, and what a failure costs the
 * record.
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
    SUSPECT_PARTS = 16,
    /* Two usual auto-commit intervals. A consumer that takes longer to drain is not waited for. */
    DRAIN_PATIENCE_MS = 10000,
    FAIRNESS_TURN = 8, /* one delivery in so many goes to a lower priority, so that none starves */
};

static void count_up(uint32_t *count)
{
    *count += *count < UINT32_MAX;
}

struct queue_consumer *queue_join(struct queue *queue, struct queue_lease_shape shape, void *owner)
{
    CHECK(shape.max_leases > 0 && owner != NULL);
    struct queue_consumer *consumer = mem_alloc(sizeof *consumer);
    consumer->queue = queue;
    consumer->owner = owner;
    consumer->shape = shape;
    DL_APPEND(queue->consumers, consumer);
    queue->consumer_count++;
    return consumer;
}

bool queue_has_work(const struct queue *queue)
{
    const size_t *counts = queue->counts;
    return !queue->is_paused &&
           counts[ENTRY_FRESH] + counts[ENTRY_RETRY] + counts[ENTRY_SUSPECT] > 0;
}

bool queue_take_new_work(struct queue *queue)
{
    bool has_new_work = queue->has_new_work;
    queue->has_new_work = false;
    return has_new_work && queue_has_work(queue);
}

static void reconsider_refusals(struct queue *queue)
{
    queue->has_new_work |= queue->has_refused;
    queue->has_refused = false;
}

/* The upper half of the room is kept for consumers with less than an even share of it, so that a
 * slow worker with a large window cannot starve the rest. */
static bool has_room(const struct queue_consumer *consumer)
{
    const struct queue *queue = consumer->queue;
    size_t held = queue->bytes[ENTRY_HELD];
    size_t limit = queue->config.limits.held_bytes;
    return held < limit &&
           (held < limit / 2 || consumer->bytes <= limit / 2 / queue->consumer_count);
}

static struct queue_entry *first_wanted(struct queue_entry *list, struct queue_filter *filter,
                                        struct queue_entry **skipped)
{
    struct queue_entry *entry = *skipped != NULL ? (*skipped)->next : list;
    while (entry != NULL && !filter->wants(filter->context, entry->record)) {
        if (filter->skips_left == 0) {
            return NULL;
        }
        filter->skips_left--;
        *skipped = entry;
        entry = entry->next;
    }
    return entry;
}

static struct queue_entry *first_at(const struct queue *queue, struct queue_filter *filter,
                                    size_t level)
{
    if (filter == NULL) {
        return queue->retries[level] != NULL ? queue->retries[level] : queue->fresh[level];
    }
    struct queue_entry *retry =
        first_wanted(queue->retries[level], filter, &filter->retries[level]);
    return retry != NULL ? retry : first_wanted(queue->fresh[level], filter, &filter->fresh[level]);
}

static bool is_fairness_turn(const struct queue *queue)
{
    return queue->totals[QUEUE_TOTAL_DELIVERIES] % FAIRNESS_TURN == FAIRNESS_TURN - 1;
}

static struct queue_entry *next_by_priority(const struct queue *queue, struct queue_filter *filter)
{
    size_t top = queue->top_priority;
    struct queue_entry *first = first_at(queue, filter, top);
    while (first == NULL && top > 0) {
        first = first_at(queue, filter, --top);
    }
    for (size_t step = 1; top > 0 && is_fairness_turn(queue) && step <= PRIORITY_LEVELS; step++) {
        size_t level = (queue->fairness_level + step) % PRIORITY_LEVELS;
        if (level < top && first_at(queue, filter, level) != NULL) {
            return first_at(queue, filter, level);
        }
    }
    return first;
}

static struct queue_entry *choose(const struct queue_consumer *consumer,
                                  struct queue_filter *filter, uint64_t now_ms)
{
    struct queue_entry *suspect = consumer->queue->suspects;
    suspect = filter != NULL ? first_wanted(suspect, filter, &filter->suspects) : suspect;
    if (consumer->isolation_limit > 0) {
        bool fits = suspect != NULL && consumer->count < consumer->isolation_limit &&
                    consumer->count < suspect->history.isolation_limit;
        return fits ? suspect : NULL;
    }
    if (suspect != NULL && consumer->count == 0) {
        return suspect;
    }
    /* A busy consumer always has records in flight unless it is left to drain, whichever filter it
     * passes: a share consumer has one filter for each broker. */
    if (consumer->queue->suspects != NULL && consumer->count > 0 &&
        now_ms - consumer->oldest_since_ms < DRAIN_PATIENCE_MS) {
        return NULL;
    }
    return next_by_priority(consumer->queue, filter);
}

static void deliver(struct queue_consumer *consumer, struct queue_entry *entry, uint64_t now_ms)
{
    struct queue *queue = consumer->queue;
    uint32_t isolation_limit = entry->history.isolation_limit;
    look_ahead(entry, sizeof *entry);
    look_ahead(entry->record, entry->record->size);
    table_unlink(queue, entry);
    entry->consumer = consumer;
    table_link(queue, entry, ENTRY_HELD);
    count_up(&entry->history.deliveries);
    table_touch(queue, entry);
    if (is_fairness_turn(queue)) {
        queue->fairness_level = entry->priority;
    }
    table_count(queue, QUEUE_TOTAL_DELIVERIES, 1);

    if (isolation_limit > 0 &&
        (consumer->isolation_limit == 0 || isolation_limit < consumer->isolation_limit)) {
        consumer->isolation_limit = isolation_limit;
    }
    if (isolation_limit > 0 && queue->suspects == NULL) {
        reconsider_refusals(queue);
    }
    consumer->bytes += entry->record->size;
    if (++consumer->count == 1) {
        consumer->oldest_since_ms = now_ms;
        lease_restart(consumer, now_ms);
    } else if (consumer->count > consumer->peak && ++consumer->peak <= consumer->shape.max_leases) {
        lease_schedule_expiry(consumer);
    }
}

bool queue_acquire(struct queue_consumer *consumer, struct queue_filter *filter, size_t max_bytes,
                   uint64_t now_ms, struct queue_delivery *out)
{
    struct queue_entry *entry = NULL;
    if (!consumer->queue->is_paused && has_room(consumer)) {
        do {
            entry = choose(consumer, filter, now_ms);
        } while (entry != NULL && table_expire(consumer->queue, entry));
    }
    if (entry == NULL) {
        consumer->queue->has_refused |= queue_has_work(consumer->queue);
        return false;
    }
    if (entry->record->size > max_bytes) {
        return false;
    }
    deliver(consumer, entry, now_ms);
    *out = (struct queue_delivery){entry, entry->record, entry->history.deliveries};
    return true;
}

bool queue_is_isolated(const struct queue_consumer *consumer)
{
    return consumer->isolation_limit == 1;
}

size_t queue_inflight(const struct queue_consumer *consumer, struct queue_delivery *out,
                      size_t most)
{
    struct queue_entry *entry = consumer->entries;
    for (size_t i = 0; i < most && entry != NULL; i++, entry = entry->next) {
        out[i] = (struct queue_delivery){entry, entry->record, entry->history.deliveries};
    }
    return consumer->count;
}

static void remove_inflight(struct queue_consumer *consumer, struct queue_entry *entry)
{
    table_unlink(consumer->queue, entry);
    entry->consumer = NULL;
    consumer->bytes -= entry->record->size;
    if (--consumer->count == 0) {
        consumer->isolation_limit = 0;
    }
    reconsider_refusals(consumer->queue);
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

static void count_failure(struct queue *queue, struct queue_entry *entry, enum queue_cause cause,
                          uint64_t now_ms)
{
    count_up(&entry->history.failures);
    table_count(queue, QUEUE_TOTAL_FAILURES, 1);
    table_touch(queue, entry);
    if (cause == QUEUE_CAUSE_REJECTED ||
        entry->history.failures >= queue->config.rule.max_deliveries) {
        table_dead_letter(queue, entry, cause);
        return;
    }
    uint64_t delay_ms = backoff_ms(queue, entry->history.failures);
    if (delay_ms > 0) {
        table_put_waiting(queue, entry, now_ms, delay_ms);
    } else {
        table_put_due(queue, entry);
    }
}

void queue_acknowledge(struct queue_consumer *consumer, struct queue_entry *entry,
                       enum queue_ack_type ack_type, uint64_t now_ms)
{
    struct queue *queue = consumer->queue;
    CHECK(entry->consumer == consumer);
    if (ack_type == QUEUE_RENEW) {
        lease_restart(consumer, now_ms);
        return;
    }
    look_ahead(entry, sizeof *entry);
    look_ahead(entry->record, entry->record->size);
    bool was_oldest = consumer->entries == entry;
    remove_inflight(consumer, entry);
    if (was_oldest) {
        consumer->oldest_since_ms = now_ms;
        lease_restart(consumer, now_ms);
    }
    if (ack_type == QUEUE_ACCEPT) {
        table_count(queue, QUEUE_TOTAL_ACCEPTED, 1);
        table_remove(queue, entry);
        return;
    }
    entry->history.isolation_limit =
        0; /* the worker acknowledged it, so it did not crash the worker */
    count_failure(queue, entry,
                  ack_type == QUEUE_REJECT ? QUEUE_CAUSE_REJECTED : QUEUE_CAUSE_RELEASED, now_ms);
}

static void suspect(struct queue *queue, struct queue_entry *entry, size_t isolation_limit)
{
    entry->history.isolation_limit = (uint32_t)isolation_limit;
    table_touch(queue, entry);
}

/* Clients that cannot acknowledge a failure fail a record by leaving, but workers also leave at
 * every deployment. So a clean leave counts as a failure only of a record that was already
 * isolated. */
static void isolate_after_leave(struct queue_consumer *consumer, uint64_t now_ms)
{
    struct queue_entry *oldest = consumer->entries;
    bool was_isolated = oldest->history.isolation_limit == 1;
    suspect(consumer->queue, oldest, 1);
    if (was_isolated) {
        remove_inflight(consumer, oldest);
        count_failure(consumer->queue, oldest, QUEUE_CAUSE_WORKER_LEFT, now_ms);
    }
}

static void isolate_after_death(struct queue_consumer *consumer, enum queue_cause cause,
                                uint64_t now_ms)
{
    struct queue_entry *entry;
    DL_FOREACH (consumer->entries, entry) {
        suspect(consumer->queue, entry, (consumer->count + SUSPECT_PARTS - 1) / SUSPECT_PARTS);
    }
    if (consumer->count == 1) {
        entry = consumer->entries;
        remove_inflight(consumer, entry);
        count_failure(consumer->queue, entry, cause, now_ms);
    }
}

void queue_leave(struct queue_consumer *consumer, enum queue_leave_reason reason, uint64_t now_ms)
{
    struct queue *queue = consumer->queue;
    if (consumer->count > 0 && reason == QUEUE_EXPIRED) {
        isolate_after_death(consumer, QUEUE_CAUSE_LEASE_EXPIRED, now_ms);
    } else if (consumer->count > 0 && reason == QUEUE_DIED && !consumer->is_excused) {
        isolate_after_death(consumer, QUEUE_CAUSE_WORKER_DIED, now_ms);
    } else if (consumer->count > 0 && reason == QUEUE_LEFT && !consumer->is_excused) {
        isolate_after_leave(consumer, now_ms);
    }
    while (consumer->entries != NULL) {
        struct queue_entry *entry = consumer->entries;
        remove_inflight(consumer, entry);
        table_put_due(queue, entry);
    }
    reconsider_refusals(queue);
    heap_remove(&queue->leases, &consumer->node);
    DL_DELETE(queue->consumers, consumer);
    queue->consumer_count--;
    free(consumer);
}
