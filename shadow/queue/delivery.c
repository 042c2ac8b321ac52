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
    return !queue->is_paused && outage_allows_delivery(queue) && !queue->throttle.is_spent &&
           !throttle_is_full(queue) &&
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
 * slow worker with a large window cannot starve the rest. Pinned batches may take the lower half.
 */
static bool has_room(const struct queue_consumer *consumer)
{
    const struct queue *queue = consumer->queue;
    size_t limit = queue->config.limits.held_bytes;
    size_t pinned = pinned_batches_excess_bytes(&queue->pinned);
    size_t held = queue->bytes[ENTRY_HELD] + (pinned < limit / 2 ? pinned : limit / 2);
    return held < limit && !throttle_exceeds_share(consumer) &&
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

static bool is_wanted(const struct queue_filter *filter, const struct queue_entry *entry)
{
    return entry != NULL && filter->wants(filter->context, entry->record);
}

/* The list has long runs of each partition, of which a share consumer wants one broker's. The
 * partitions that have nothing are dropped from the filter. */
static struct queue_entry *first_wanted_fresh(const struct queue *queue,
                                              struct queue_filter *filter, size_t level)
{
    if (filter->partitions == NULL || queue->top_priority > 0 ||
        table_partition(queue, QUEUE_REDRIVE)->fresh_count > 0) {
        return first_wanted(queue->fresh[level], filter, &filter->fresh[level]);
    }
    if (is_wanted(filter, queue->fresh[level])) {
        return queue->fresh[level];
    }
    for (; filter->partition_count > 0; filter->partitions++, filter->partition_count--) {
        int32_t index = filter->partitions[0];
        bool exists = index >= 0 && index < queue->partition_count;
        if (exists && is_wanted(filter, table_partition(queue, index)->first_fresh)) {
            return table_partition(queue, index)->first_fresh;
        }
    }
    return NULL;
}

static struct queue_entry *first_at(const struct queue *queue, struct queue_filter *filter,
                                    size_t level)
{
    if (filter == NULL) {
        return queue->retries[level] != NULL ? queue->retries[level] : queue->fresh[level];
    }
    struct queue_entry *retry =
        first_wanted(queue->retries[level], filter, &filter->retries[level]);
    return retry != NULL ? retry : first_wanted_fresh(queue, filter, level);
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
    struct queue_entry *probe = outage_far_probe(consumer->queue);
    if (probe != NULL && (filter == NULL || filter->wants(filter->context, probe->record))) {
        return probe;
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
    look_ahead(entry->record, sizeof *entry->record);
    outage_note_delivery(queue, entry, now_ms);
    throttle_note_delivery(queue);
    struct queue_consumer *before = key_order_pinned_by(entry);
    if (before != NULL && before != consumer) {
        tentative_forget(before);
    }
    table_unlink(queue, entry);
    entry->consumer = consumer;
    entry->delivery = (uint32_t)queue->totals[QUEUE_TOTAL_DELIVERIES];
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
    if (queue_has_work(consumer->queue) && has_room(consumer)) {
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
    consumer->queue->has_new_work |= throttle_is_full(consumer->queue);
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
        count_up(&entry->history.failures);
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
    table_count(queue, QUEUE_TOTAL_ACCEPTED, 1);
    outage_note_success(queue, entry->delivery, entry->streak != 0, now_ms);
}

/* The worker said so, and so the record did not crash it. */
static void count_reported_failure(struct queue *queue, struct queue_entry *entry,
                                   enum queue_cause cause, uint64_t now_ms)
{
    entry->history.isolation_limit = 0;
    count_failure(queue, entry, cause, now_ms);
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
    look_ahead(entry->record, sizeof *entry->record);
    bool was_oldest = consumer->entries == entry;
    remove_inflight(consumer, entry);
    if (was_oldest) {
        consumer->oldest_since_ms = now_ms;
        lease_restart(consumer, now_ms);
    }
    if (ack_type != QUEUE_RETURN) {
        queue_confirm(consumer, now_ms);
    }
    if (entry->page == NULL) {
        table_remove(queue, entry);
    } else if (ack_type == QUEUE_ACCEPT) {
        count_accept(queue, entry, now_ms);
        table_remove(queue, entry);
    } else if (ack_type == QUEUE_ACCEPT_TENTATIVE) {
        table_count(queue, QUEUE_TOTAL_ACCEPTED, 1);
        tentative_remember(consumer, entry);
        table_remove(queue, entry);
    } else if (ack_type == QUEUE_RETURN) {
        entry->history.deliveries--;
        table_touch(queue, entry);
        table_put_due(queue, entry);
    } else {
        count_reported_failure(
            queue, entry, ack_type == QUEUE_REJECT ? QUEUE_CAUSE_REJECTED : QUEUE_CAUSE_RELEASED,
            now_ms);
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
    if (entry->state == ENTRY_WRITING) {
        return false;
    }
    count_up(&entry->history.deliveries); /* it has had one, even if that was returned */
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
        suspect(consumer->queue, entry, (consumer->count + SUSPECT_PARTS - 1) / SUSPECT_PARTS);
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
    reconsider_refusals(queue);
    heap_remove(&queue->leases, &consumer->node);
    DL_DELETE(queue->consumers, consumer);
    queue->consumer_count--;
    reconsider_refusals(queue); /* the others' shares have grown */
    if (consumer->has_tentative) {
        tentative_await_worker(consumer, now_ms);
    } else {
        rows_forget_consumer(consumer);
        free(consumer);
    }
}
