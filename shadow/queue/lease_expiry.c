/*
 * When a consumer's lease expires. One lease covers all of a consumer's in-flight records: types.h
 * has its length. The engine only reports the expiry. The front end then has the consumer leave,
 * and delivery.c decides what that costs its records.
 */
#include <utlist.h>

#include "shadow/queue/table_internal.h"

enum {
    EXPIRY_REMINDER_MS = 1000
};

void lease_schedule_expiry(struct queue_consumer *consumer)
{
    struct queue *queue = consumer->queue;
    size_t most = queue->config.limits.has_fixed_lease ? 1 : consumer->shape.max_leases;
    size_t leases = consumer->peak < most ? consumer->peak : most;
    heap_set(&queue->leases, &consumer->node,
             consumer->lease_start_ms + consumer->shape.grace_ms +
                 queue->config.rule.lease_ms * leases);
}

void lease_restart(struct queue_consumer *consumer, uint64_t now_ms)
{
    consumer->lease_start_ms = now_ms;
    consumer->peak = consumer->count;
    consumer->is_excused = false;
    if (consumer->count > 0) {
        lease_schedule_expiry(consumer);
    } else {
        heap_remove(&consumer->queue->leases, &consumer->node);
    }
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

void queue_excuse_stall(struct queue *queue, uint64_t now_ms)
{
    struct queue_consumer *consumer;
    DL_FOREACH (queue->consumers, consumer) {
        if (consumer->count > 0) {
            consumer->lease_start_ms = now_ms;
            consumer->is_excused = true;
            lease_schedule_expiry(consumer);
        }
    }
}
