/* Which consumer gets which record. */
#include <utlist.h>

#include "base/bounds.h"
#include "base/mem.h"
#include "shadow/queue/table_internal.h"

enum {
    /* Two usual auto-commit intervals. A consumer that takes longer to drain is not waited for. */
    DRAIN_PATIENCE_MS = 10000,
    FAIRNESS_TURN = 8, /* one delivery in so many goes to a lower priority, so that none starves */
};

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

void delivery_reconsider(struct queue *queue)
{
    queue->has_new_work |= queue->has_refused;
    queue->has_refused = false;
}

/* The upper half of the room is kept for consumers with less than an even share of it, so that a
 * slow worker with a large window cannot starve the rest. Pinned batches may take the lower half.
 */
static size_t room_bytes(const struct queue_consumer *consumer)
{
    const struct queue *queue = consumer->queue;
    size_t limit = queue->config.limits.held_bytes;
    size_t pinned = pinned_batches_excess_bytes(&queue->pinned);
    size_t held = table_held_bytes(queue) + (pinned < limit / 2 ? pinned : limit / 2);
    size_t share = limit / 2 / queue->consumer_count;
    if (held >= limit || throttle_exceeds_share(consumer)) {
        return 0;
    }
    size_t common = held < limit / 2 ? limit / 2 - held : 0;
    size_t own = consumer->bytes <= share ? smaller(share - consumer->bytes + 1, limit - held) : 0;
    return common > own ? common : own;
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
        runs_split_at(consumer->queue, probe->page->partition, entry_end(probe) - 1);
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
    history_count_up(&entry->history.deliveries);
    table_touch(queue, entry);
    if (is_fairness_turn(queue)) {
        queue->fairness_level = entry->priority;
    }
    table_count(queue, QUEUE_TOTAL_DELIVERIES, entry_count(entry));

    if (isolation_limit > 0 &&
        (consumer->isolation_limit == 0 || isolation_limit < consumer->isolation_limit)) {
        consumer->isolation_limit = isolation_limit;
    }
    if (isolation_limit > 0 && queue->suspects == NULL) {
        delivery_reconsider(queue);
    }
    consumer->bytes += entry->record->size;
    consumer->count += entry_count(entry);
    if (consumer->count == entry_count(entry)) {
        consumer->oldest_since_ms = now_ms;
        lease_restart(consumer, now_ms);
    } else if (consumer->count > consumer->peak) {
        bool lengthens = consumer->peak < consumer->shape.max_leases;
        consumer->peak = consumer->count;
        if (lengthens) {
            lease_schedule_expiry(consumer);
        }
    }
}

/* Each of these decides anew for every record. */
static bool delivers_runs(const struct queue *queue)
{
    const struct queue_rule *rule = &queue->config.rule;
    return runs_are_allowed(queue) && !queue->outage.is_on && queue->top_priority == 0 &&
           rule->max_in_flight == 0 && rule->rate_limit.records == 0;
}

/* The queue's own room may be passed by one record. */
static size_t count_to_deliver(const struct queue *queue, const struct record *run,
                               struct queue_room room, size_t queue_bytes)
{
    if (!room.takes_one && record_run_first_size(run) > room.bytes) {
        return 0;
    }
    size_t count = run->following > 0 && room.records > 1 && delivers_runs(queue)
                       ? record_run_count_within(run, smaller(room.bytes, queue_bytes))
                       : 1;
    return smaller(count > 0 ? count : 1, room.records);
}

bool queue_acquire(struct queue_consumer *consumer, struct queue_filter *filter,
                   struct queue_room room, uint64_t now_ms, struct queue_delivery *out)
{
    struct queue_entry *entry = NULL;
    size_t queue_bytes = queue_has_work(consumer->queue) ? room_bytes(consumer) : 0;
    if (queue_bytes > 0) {
        do {
            entry = choose(consumer, filter, now_ms);
        } while (entry != NULL && table_expire(consumer->queue, entry));
    }
    if (entry == NULL) {
        consumer->queue->has_refused |= queue_has_work(consumer->queue);
        return false;
    }
    size_t count = count_to_deliver(consumer->queue, entry->record, room, queue_bytes);
    if (count == 0) {
        return false;
    }
    entry = runs_take(consumer->queue, entry, (uint32_t)count);
    deliver(consumer, entry, now_ms);
    *out = queue_delivery_of(entry);
    return true;
}

struct queue_delivery queue_split(struct queue_consumer *consumer, struct queue_entry *entry,
                                  uint32_t count)
{
    CHECK(entry->consumer == consumer && count <= entry->following);
    return queue_delivery_of(runs_take(consumer->queue, entry, count));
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
        out[i] = queue_delivery_of(entry);
    }
    return consumer->count;
}
