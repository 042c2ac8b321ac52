/*
 * A queue's `rate_limit` and `max_in_flight`.
 *
 * Each millisecond earns the rate's `records` as credit, and a delivery costs its `period_ms`. The
 * credit stops at a tenth of a second's worth, or one delivery, so an idle time earns no burst.
 */
#include "shadow/queue/table_internal.h"

enum {
    BURST_MS = 100
};

bool throttle_is_full(const struct queue *queue)
{
    uint64_t most = queue->config.rule.max_in_flight;
    return most > 0 && queue->counts[ENTRY_HELD] >= most;
}

bool throttle_exceeds_share(const struct queue_consumer *consumer)
{
    const struct queue *queue = consumer->queue;
    uint64_t most = queue->config.rule.max_in_flight;
    return most > 0 && consumer->count > (most - 1) / queue->consumer_count;
}

uint64_t throttle_advance(struct queue *queue, uint64_t now_ms)
{
    struct queue_rate rate = queue->config.rule.rate_limit;
    struct throttle *t = &queue->throttle;
    bool was_spent = t->is_spent;
    uint64_t most = rate.period_ms + rate.records * BURST_MS;
    uint64_t elapsed_ms = now_ms > t->credited_ms ? now_ms - t->credited_ms : 0;
    t->credit += (elapsed_ms < rate.period_ms ? elapsed_ms : rate.period_ms) * rate.records;
    t->credit = t->credit < most ? t->credit : most;
    t->credited_ms += elapsed_ms;
    t->is_spent = t->credit < rate.period_ms;
    queue->has_new_work |= was_spent && !t->is_spent;
    return t->is_spent ? t->credited_ms + (rate.period_ms - t->credit - 1) / rate.records + 1
                       : QUEUE_NEVER;
}

void throttle_note_delivery(struct queue *queue)
{
    struct throttle *t = &queue->throttle;
    uint64_t cost = queue->config.rule.rate_limit.period_ms;
    t->credit -= cost < t->credit ? cost : t->credit;
    t->is_spent = t->credit < cost;
}
