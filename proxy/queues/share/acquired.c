#include "proxy/queues/share/acquired.h"

#include <utlist.h>

/* A share consumer is told its lease, and acknowledges or renews within it. */
static const struct queue_lease_shape lease_shape = {.grace_ms = 0, .max_leases = 1};

struct acquired *acquired_new(struct share_queue *handle, const char *label,
                              struct member_inflight *inflight)
{
    struct acquired *acquired = mem_alloc(sizeof *acquired);
    *acquired = (struct acquired){.handle = handle, .label = label, .references = 1};
    acquired->inflight.member = inflight;
    DL_APPEND(handle->hands, acquired);
    acquired_join(acquired);
    return acquired;
}

void acquired_release(struct acquired *acquired)
{
    if (--acquired->references > 0) {
        return;
    }
    CHECK(acquired->index.count == 0);
    if (acquired->holder != NULL) {
        runner_leave(acquired->holder, QUEUE_RECALLED);
    }
    DL_DELETE(acquired->handle->hands, acquired);
    share_queue_release(acquired->handle);
    free(acquired);
}

static void on_expired(void *context)
{
    acquired_return_all(context, QUEUE_EXPIRED);
}

void acquired_join(struct acquired *acquired)
{
    if (acquired->holder == NULL && runner_is_ready(acquired->handle->queue)) {
        acquired->holder = runner_join(acquired->handle->queue, lease_shape, on_expired, acquired);
        runner_name(acquired->holder, acquired->label);
    }
}

void acquired_return_all(struct acquired *acquired, enum queue_leave_reason reason)
{
    if (acquired->holder != NULL) {
        runner_leave(acquired->holder, queue_inflight_leave_reason(&acquired->inflight, reason));
        acquired->holder = NULL;
    }
    queue_inflight_remove(&acquired->inflight, acquired->index.count);
    acquired_index_clear(&acquired->index);
    acquired->abandoned_count = 0;
    acquired_join(acquired);
}

int32_t acquired_partition_of(const struct acquired *acquired, const struct record *record)
{
    int32_t count = runner_partition_count(acquired->handle->queue);
    return record->partition >= count && count > 0 ? record->partition % count : record->partition;
}

bool acquired_take(struct acquired *acquired, const void *session_topic,
                   struct queue_filter *filter, size_t max_bytes, struct queue_delivery *out)
{
    if (acquired->holder == NULL || acquired->abandoned_count > 0 ||
        !queue_inflight_may_grow(&acquired->inflight) ||
        !runner_acquire_through(acquired->holder, filter, max_bytes, out)) {
        return false;
    }
    acquired_index_add(&acquired->index, acquired_partition_of(acquired, out->record),
                       out->record->offset, (struct acquired_record){out->entry, session_topic});
    queue_inflight_add(&acquired->inflight, runner_is_on_trial(acquired->holder));
    return true;
}

void acquired_acknowledge(struct acquired *acquired, int32_t partition, int64_t offset,
                          enum queue_ack_type ack_type)
{
    const struct acquired_record *acquired_record =
        acquired_index_find(&acquired->index, partition, offset);
    runner_settle(acquired->holder, acquired_record->entry, ack_type);
    if (ack_type != QUEUE_RENEW) {
        acquired->abandoned_count -= acquired_record->session_topic == NULL;
        queue_inflight_remove(&acquired->inflight, 1);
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
        acquired_return_all(acquired, acquired->reason);
    }
}
