#include "proxy/queues/share/acquired.h"

#include "proxy/queues/share/delayed_share_fetch.h"

struct acquired *acquired_new(struct queue_handles *handles, struct member *member,
                              const char *topic)
{
    struct acquired *acquired = mem_alloc(sizeof *acquired);
    acquired->references = 1;
    queue_worker_init(&acquired->worker, handles, member, topic);
    runner_use_group_config(acquired->worker.handle->queue);
    queue_worker_join(&acquired->worker);
    return acquired;
}

void acquired_release(struct acquired *acquired)
{
    if (--acquired->references > 0) {
        return;
    }
    CHECK(acquired->index.count == 0);
    queue_worker_leave(&acquired->worker, QUEUE_RECALLED);
    queue_worker_fini(&acquired->worker);
    free(acquired);
}

static void return_all(struct acquired *acquired, enum queue_leave_reason reason)
{
    queue_worker_leave(&acquired->worker, reason);
    queue_inflight_remove(&acquired->worker.inflight, acquired->index.count);
    acquired_index_clear(&acquired->index);
    acquired->abandoned_count = 0;
    queue_worker_join(&acquired->worker);
}

static void on_lease_expired(void *worker)
{
    return_all(CONTAINER_OF(worker, struct acquired, worker), QUEUE_EXPIRED);
}

static void on_down(struct queue_worker *worker)
{
    return_all(CONTAINER_OF(worker, struct acquired, worker), QUEUE_RECALLED);
}

const struct queue_handle_ops acquired_queue_ops = {
    /* A share consumer is told its lease, and acknowledges or renews within it. */
    .lease_shape = {.grace_ms = 0, .max_leases = 1},
    .on_lease_expired = on_lease_expired,
    .on_ready = queue_worker_join,
    .on_down = on_down,
    .fetch = &delayed_share_fetch_ops,
};

int32_t acquired_partition_of(const struct acquired *acquired, const struct record *record)
{
    int32_t count = runner_partition_count(acquired->worker.handle->queue);
    return record->partition >= count && count > 0 ? record->partition % count : record->partition;
}

bool acquired_take(struct acquired *acquired, const void *session_topic,
                   struct queue_filter *filter, size_t max_bytes, struct queue_delivery *out)
{
    if (acquired->worker.consumer == NULL || acquired->abandoned_count > 0 ||
        !queue_inflight_may_grow(&acquired->worker.inflight) ||
        !runner_acquire_filtered(acquired->worker.consumer, filter, max_bytes, out)) {
        return false;
    }
    acquired_index_add(&acquired->index, acquired_partition_of(acquired, out->record),
                       out->record->offset, (struct acquired_record){out->entry, session_topic});
    queue_inflight_add(&acquired->worker.inflight, runner_is_isolated(acquired->worker.consumer));
    return true;
}

void acquired_acknowledge(struct acquired *acquired, int32_t partition, int64_t offset,
                          enum queue_ack_type ack_type)
{
    const struct acquired_record *acquired_record =
        acquired_index_find(&acquired->index, partition, offset);
    runner_acknowledge(acquired->worker.consumer, acquired_record->entry, ack_type);
    if (ack_type != QUEUE_RENEW) {
        acquired->abandoned_count -= acquired_record->session_topic == NULL;
        queue_inflight_remove(&acquired->worker.inflight, 1);
        acquired_index_remove(&acquired->index, partition, offset);
    }
}

void acquired_abandon(struct acquired *acquired, struct acquired_record *acquired_record,
                      enum queue_leave_reason reason)
{
    if (acquired->abandoned_count++ == 0 || reason > acquired->reason) {
        acquired->reason = reason;
    }
    acquired_record->session_topic = NULL;
}

void acquired_return_abandoned(struct acquired *acquired)
{
    if (acquired->abandoned_count > 0 && acquired->abandoned_count == acquired->index.count) {
        return_all(acquired, acquired->reason);
    }
}
