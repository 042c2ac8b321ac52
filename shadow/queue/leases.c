/*
 * Holders: who gets which record, for how long, and what a failure costs it.
 *
 * When a worker dies with several records, any one of them may be the cause, so none is charged.
 * They become suspects instead, each with a limit on its company: up to 16 are retried alone, and
 * more in 16 parts. Retrying thousands one by one would take a commit interval each, and most
 * deaths are nobody's fault. A poison record keeps killing, its company shrinks to nothing, and
 * from then on its failures count.
 */
#include <utlist.h>

#include "base/mem.h"
#include "shadow/queue/table_internal.h"

enum {
    SUSPECT_PARTS = 16,
    /* Two usual auto-commit intervals. Hands that take longer to empty are not waited for. */
    DRAIN_PATIENCE_MS = 10000,
    EXPIRY_REMINDER_MS = 1000,
    COURTESY_TURN = 8, /* one delivery in so many goes to a lower priority, so that none starves */
};

static void count_up(uint32_t *count)
{
    *count += *count < UINT32_MAX;
}

static void schedule_expiry(struct queue_consumer *holder)
{
    struct queue *queue = holder->queue;
    size_t leases =
        holder->peak < holder->shape.max_leases ? holder->peak : holder->shape.max_leases;
    heap_set(&queue->leases, &holder->node,
             holder->lease_start_ms + holder->shape.grace_ms +
                 queue->config.rule.lease_ms * leases);
}

static void restart_lease(struct queue_consumer *holder, uint64_t now_ms)
{
    holder->lease_start_ms = now_ms;
    holder->peak = holder->count;
    holder->is_excused = false;
    if (holder->count > 0) {
        schedule_expiry(holder);
    } else {
        heap_remove(&holder->queue->leases, &holder->node);
    }
}

struct queue_consumer *queue_join(struct queue *queue, struct queue_lease_shape shape, void *owner)
{
    CHECK(shape.max_leases > 0 && owner != NULL);
    struct queue_consumer *holder = mem_alloc(sizeof *holder);
    holder->queue = queue;
    holder->owner = owner;
    holder->shape = shape;
    DL_APPEND(queue->holders, holder);
    queue->consumer_count++;
    return holder;
}

bool queue_has_work(const struct queue *queue)
{
    const size_t *counts = queue->counts;
    return !queue->is_paused &&
           counts[PLACE_FRESH] + counts[PLACE_RETRY] + counts[PLACE_SUSPECT] > 0;
}

bool queue_take_news(struct queue *queue)
{
    bool has_news = queue->has_news;
    queue->has_news = false;
    return has_news && queue_has_work(queue);
}

static void reconsider_refusals(struct queue *queue)
{
    queue->has_news |= queue->has_refused;
    queue->has_refused = false;
}

/* The upper half of the room is kept for holders with less than an even share of it, so that a
 * slow worker with a large window cannot starve the rest. */
static bool has_room(const struct queue_consumer *holder)
{
    const struct queue *queue = holder->queue;
    size_t held = queue->bytes[PLACE_HELD];
    size_t limit = queue->config.limits.held_bytes;
    return held < limit && (held < limit / 2 || holder->bytes <= limit / 2 / queue->consumer_count);
}

static struct queue_entry *first_wanted(struct queue_entry *list, struct queue_filter *sieve,
                                        struct queue_entry **skipped)
{
    struct queue_entry *entry = *skipped != NULL ? (*skipped)->next : list;
    while (entry != NULL && !sieve->wants(sieve->context, entry->record)) {
        if (sieve->skips_left == 0) {
            return NULL;
        }
        sieve->skips_left--;
        *skipped = entry;
        entry = entry->next;
    }
    return entry;
}

static struct queue_entry *first_at(const struct queue *queue, struct queue_filter *sieve,
                                    size_t level)
{
    if (sieve == NULL) {
        return queue->retries[level] != NULL ? queue->retries[level] : queue->fresh[level];
    }
    struct queue_entry *retry = first_wanted(queue->retries[level], sieve, &sieve->retries[level]);
    return retry != NULL ? retry : first_wanted(queue->fresh[level], sieve, &sieve->fresh[level]);
}

static bool is_courtesy_turn(const struct queue *queue)
{
    return queue->totals[QUEUE_TOTAL_DELIVERIES] % COURTESY_TURN == COURTESY_TURN - 1;
}

static struct queue_entry *next_by_priority(const struct queue *queue, struct queue_filter *sieve)
{
    size_t top = queue->top_priority;
    struct queue_entry *first = first_at(queue, sieve, top);
    while (first == NULL && top > 0) {
        first = first_at(queue, sieve, --top);
    }
    for (size_t step = 1; top > 0 && is_courtesy_turn(queue) && step <= PRIORITY_LEVELS; step++) {
        size_t level = (queue->courtesy_level + step) % PRIORITY_LEVELS;
        if (level < top && first_at(queue, sieve, level) != NULL) {
            return first_at(queue, sieve, level);
        }
    }
    return first;
}

static struct queue_entry *choose(const struct queue_consumer *holder, struct queue_filter *sieve,
                                  uint64_t now_ms)
{
    struct queue_entry *suspect = holder->queue->suspects;
    suspect = sieve != NULL ? first_wanted(suspect, sieve, &sieve->suspects) : suspect;
    if (holder->company > 0) {
        bool fits = suspect != NULL && holder->count < holder->company &&
                    holder->count < suspect->history.company;
        return fits ? suspect : NULL;
    }
    if (suspect != NULL && holder->count == 0) {
        return suspect;
    }
    /* A busy worker's hands are never empty unless they are left to drain, whichever sieve it
     * holds out: a share consumer has one for each broker. */
    if (holder->queue->suspects != NULL && holder->count > 0 &&
        now_ms - holder->oldest_since_ms < DRAIN_PATIENCE_MS) {
        return NULL;
    }
    return next_by_priority(holder->queue, sieve);
}

static void hand_over(struct queue_consumer *holder, struct queue_entry *entry, uint64_t now_ms)
{
    struct queue *queue = holder->queue;
    uint32_t company = entry->history.company;
    look_ahead(entry, sizeof *entry);
    look_ahead(entry->record, entry->record->size);
    table_lift(queue, entry);
    entry->holder = holder;
    table_put(queue, entry, PLACE_HELD);
    count_up(&entry->history.deliveries);
    table_touch(queue, entry);
    if (is_courtesy_turn(queue)) {
        queue->courtesy_level = entry->priority;
    }
    table_count(queue, QUEUE_TOTAL_DELIVERIES, 1);

    if (company > 0 && (holder->company == 0 || company < holder->company)) {
        holder->company = company;
    }
    if (company > 0 && queue->suspects == NULL) {
        reconsider_refusals(queue);
    }
    holder->bytes += entry->record->size;
    if (++holder->count == 1) {
        holder->oldest_since_ms = now_ms;
        restart_lease(holder, now_ms);
    } else if (holder->count > holder->peak && ++holder->peak <= holder->shape.max_leases) {
        schedule_expiry(holder);
    }
}

bool queue_acquire(struct queue_consumer *holder, struct queue_filter *sieve, size_t max_bytes,
                   uint64_t now_ms, struct queue_delivery *out)
{
    struct queue_entry *entry = NULL;
    if (!holder->queue->is_paused && has_room(holder)) {
        do {
            entry = choose(holder, sieve, now_ms);
        } while (entry != NULL && table_expire(holder->queue, entry));
    }
    if (entry == NULL) {
        holder->queue->has_refused |= queue_has_work(holder->queue);
        return false;
    }
    if (entry->record->size > max_bytes) {
        return false;
    }
    hand_over(holder, entry, now_ms);
    *out = (struct queue_delivery){entry, entry->record, entry->history.deliveries};
    return true;
}

bool queue_is_on_trial(const struct queue_consumer *holder)
{
    return holder->company == 1;
}

size_t queue_holdings(const struct queue_consumer *holder, struct queue_delivery *out, size_t most)
{
    struct queue_entry *entry = holder->entries;
    for (size_t i = 0; i < most && entry != NULL; i++, entry = entry->next) {
        out[i] = (struct queue_delivery){entry, entry->record, entry->history.deliveries};
    }
    return holder->count;
}

static void take_back(struct queue_consumer *holder, struct queue_entry *entry)
{
    table_lift(holder->queue, entry);
    entry->holder = NULL;
    holder->bytes -= entry->record->size;
    if (--holder->count == 0) {
        holder->company = 0;
    }
    reconsider_refusals(holder->queue);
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

static void charge(struct queue *queue, struct queue_entry *entry, enum queue_cause cause,
                   uint64_t now_ms)
{
    count_up(&entry->history.failures);
    table_count(queue, QUEUE_TOTAL_FAILURES, 1);
    table_touch(queue, entry);
    if (cause == QUEUE_CAUSE_REJECTED ||
        entry->history.failures >= queue->config.rule.max_deliveries) {
        table_condemn(queue, entry, cause);
        return;
    }
    uint64_t delay_ms = backoff_ms(queue, entry->history.failures);
    if (delay_ms > 0) {
        table_put_waiting(queue, entry, now_ms, delay_ms);
    } else {
        table_put_due(queue, entry);
    }
}

void queue_settle(struct queue_consumer *holder, struct queue_entry *entry,
                  enum queue_ack_type verb, uint64_t now_ms)
{
    struct queue *queue = holder->queue;
    CHECK(entry->holder == holder);
    if (verb == QUEUE_RENEW) {
        restart_lease(holder, now_ms);
        return;
    }
    look_ahead(entry, sizeof *entry);
    look_ahead(entry->record, entry->record->size);
    bool was_oldest = holder->entries == entry;
    take_back(holder, entry);
    if (was_oldest) {
        holder->oldest_since_ms = now_ms;
        restart_lease(holder, now_ms);
    }
    if (verb == QUEUE_ACCEPT) {
        table_count(queue, QUEUE_TOTAL_ACCEPTED, 1);
        table_remove(queue, entry);
        return;
    }
    entry->history.company = 0; /* its worker lived to tell */
    charge(queue, entry, verb == QUEUE_REJECT ? QUEUE_CAUSE_REJECTED : QUEUE_CAUSE_RELEASED,
           now_ms);
}

static void suspect(struct queue *queue, struct queue_entry *entry, size_t company)
{
    entry->history.company = (uint32_t)company;
    table_touch(queue, entry);
}

/* Clients that cannot send a verb fail a record by leaving, but so does every deployment. So a
 * goodbye is charged only to a record that was already being tried alone. */
static void blame_goodbye(struct queue_consumer *holder, uint64_t now_ms)
{
    struct queue_entry *oldest = holder->entries;
    bool was_on_trial = oldest->history.company == 1;
    suspect(holder->queue, oldest, 1);
    if (was_on_trial) {
        take_back(holder, oldest);
        charge(holder->queue, oldest, QUEUE_CAUSE_WORKER_LEFT, now_ms);
    }
}

static void blame_death(struct queue_consumer *holder, enum queue_cause cause, uint64_t now_ms)
{
    struct queue_entry *entry;
    DL_FOREACH (holder->entries, entry) {
        suspect(holder->queue, entry, (holder->count + SUSPECT_PARTS - 1) / SUSPECT_PARTS);
    }
    if (holder->count == 1) {
        entry = holder->entries;
        take_back(holder, entry);
        charge(holder->queue, entry, cause, now_ms);
    }
}

void queue_leave(struct queue_consumer *holder, enum queue_leave_reason parting, uint64_t now_ms)
{
    struct queue *queue = holder->queue;
    if (holder->count > 0 && parting == QUEUE_EXPIRED) {
        blame_death(holder, QUEUE_CAUSE_LEASE_EXPIRED, now_ms);
    } else if (holder->count > 0 && parting == QUEUE_DIED && !holder->is_excused) {
        blame_death(holder, QUEUE_CAUSE_WORKER_DIED, now_ms);
    } else if (holder->count > 0 && parting == QUEUE_LEFT && !holder->is_excused) {
        blame_goodbye(holder, now_ms);
    }
    while (holder->entries != NULL) {
        struct queue_entry *entry = holder->entries;
        take_back(holder, entry);
        table_put_due(queue, entry);
    }
    reconsider_refusals(queue);
    heap_remove(&queue->leases, &holder->node);
    DL_DELETE(queue->holders, holder);
    queue->consumer_count--;
    free(holder);
}

void *queue_take_expired(struct queue *queue, uint64_t now_ms)
{
    if (heap_first_key(&queue->leases) > now_ms) {
        return NULL;
    }
    struct heap_node *node = heap_first(&queue->leases);
    heap_set(&queue->leases, node, now_ms + EXPIRY_REMINDER_MS);
    return CONTAINER_OF(node, struct queue_consumer, node)->owner;
}

uint64_t queue_next_expiry(const struct queue *queue)
{
    return heap_first_key(&queue->leases);
}

void queue_excuse(struct queue *queue, uint64_t now_ms)
{
    struct queue_consumer *holder;
    DL_FOREACH (queue->holders, holder) {
        if (holder->count > 0) {
            holder->lease_start_ms = now_ms;
            holder->is_excused = true;
            schedule_expiry(holder);
        }
    }
}
