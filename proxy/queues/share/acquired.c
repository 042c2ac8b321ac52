#include "proxy/queues/share/acquired.h"

#include <utlist.h>

#include "proxy/queues/share/delayed_share_fetch.h"

enum {
    LEASES_MAX = 8 /* a consumer acknowledges a batch only when it has run all of its jobs */
};

static uint64_t now_ms(const struct acquired *acquired)
{
    return runner_recent_ms(acquired->worker.handle->handles->frontend->runner);
}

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
    lost_records_clear(&acquired->lost);
    free(acquired);
}

static void return_all(struct acquired *acquired, enum queue_leave_reason reason)
{
    queue_worker_leave(&acquired->worker, reason);
    queue_inflight_remove(&acquired->worker.inflight, acquired->index.count);
    acquired_index_clear(&acquired->index);
    acquired->abandoned_count = 0;
    acquired->batch_limit = (struct batch_limit){0};
    queue_worker_join(&acquired->worker);
}

void acquired_take_back(struct acquired *acquired, enum queue_leave_reason reason)
{
    lost_records_take(&acquired->lost, &acquired->index);
    return_all(acquired, reason);
}

static void on_lease_expired(void *worker)
{
    acquired_take_back(CONTAINER_OF(worker, struct acquired, worker), QUEUE_EXPIRED);
}

static void on_down(struct queue_worker *worker)
{
    struct acquired *acquired = CONTAINER_OF(worker, struct acquired, worker);
    lost_records_clear(&acquired->lost);
    return_all(acquired, QUEUE_RECALLED);
}

const struct queue_handle_ops acquired_queue_ops = {
    .lease_shape = {.grace_ms = 0, .max_leases = LEASES_MAX},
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

static bool has_idle_peer(const struct acquired *acquired)
{
    const struct queue_worker *peer;
    DL_FOREACH (acquired->worker.handle->workers, peer) {
        if (peer != &acquired->worker && peer->inflight.member->held == 0) {
            return true;
        }
    }
    return false;
}

/* A client may go on fetching in the background while its application runs a job. What it got then
 * would wait behind that job, so it is left to an idle consumer if there is one. */
size_t acquired_room(const struct acquired *acquired)
{
    size_t held = acquired->index.count;
    if (acquired->prefetch > 0) {
        return held < acquired->prefetch ? acquired->prefetch - held : 0;
    }
    size_t limit = batch_limit_records(&acquired->batch_limit);
    return held >= limit && has_idle_peer(acquired) ? 0 : limit;
}

void acquired_note_sent(struct acquired *acquired)
{
    batch_limit_sent(&acquired->batch_limit, acquired->index.count, now_ms(acquired));
}

bool acquired_take(struct acquired *acquired, const void *session_topic,
                   struct queue_filter *filter, struct queue_room room, struct queue_delivery *out)
{
    if (acquired->worker.consumer == NULL || acquired->abandoned_count > 0 ||
        !queue_inflight_may_grow(&acquired->worker.inflight) ||
        !runner_acquire(acquired->worker.consumer, filter, room, out)) {
        return false;
    }
    const struct offset_range range = {acquired_partition_of(acquired, out->record),
                                       out->record->offset, record_run_count(out->record)};
    acquired_index_add(&acquired->index, range,
                       (struct acquired_record){out->entry, session_topic});
    queue_inflight_add(&acquired->worker.inflight, range.count,
                       runner_is_isolated(acquired->worker.consumer));
    return true;
}

bool acquired_knows(struct acquired *acquired, struct offset_range range)
{
    if (acquired_index_count(&acquired->index, range) == range.count) {
        return true;
    }
    for (uint64_t i = 0; i < range.count; i++) {
        int64_t offset = range.first + (int64_t)i;
        if (acquired_index_find(&acquired->index, range.partition, offset) == NULL &&
            lost_records_find(&acquired->lost, range.partition, offset) == NULL) {
            return false;
        }
    }
    return true;
}

/* A record that was lost has been released already. */
static bool acknowledge_lost(struct acquired *acquired, int32_t partition, int64_t offset,
                             enum queue_ack_type ack_type)
{
    const struct lost_record *lost = lost_records_find(&acquired->lost, partition, offset);
    return ack_type == QUEUE_ACCEPT ? runner_accept_late(acquired->worker.handle->queue, lost->id)
                                    : ack_type == QUEUE_RELEASE;
}

/* Makes one delivery of the range's first record, and of as many of the next as share its run. */
static struct queue_delivery single_out(struct acquired *acquired, struct acquired_record held,
                                        struct offset_range range)
{
    struct runner_consumer *consumer = acquired->worker.consumer;
    int64_t first = queue_delivery_of(held.entry).record->offset;
    if (first < range.first) {
        const struct offset_range before = {range.partition, first,
                                            (uint64_t)(range.first - first)};
        struct queue_delivery front = runner_split(consumer, held.entry, (uint32_t)before.count);
        acquired_index_remove(&acquired->index, before);
        acquired_index_add(&acquired->index, before,
                           (struct acquired_record){front.entry, held.session_topic});
    }
    struct queue_delivery rest = queue_delivery_of(held.entry);
    return range.count > rest.record->following
               ? rest
               : runner_split(consumer, held.entry, (uint32_t)range.count);
}

/* Returns how many of the range's records that has covered. */
static uint64_t acknowledge_held(struct acquired *acquired, struct acquired_record held,
                                 struct offset_range range, enum queue_ack_type ack_type)
{
    if (ack_type == QUEUE_RENEW) {
        runner_acknowledge(acquired->worker.consumer, held.entry, ack_type);
        return 1;
    }
    struct queue_delivery delivery = single_out(acquired, held, range);
    range.count = record_run_count(delivery.record);
    runner_acknowledge(acquired->worker.consumer, delivery.entry, ack_type);
    acquired->abandoned_count -= held.session_topic == NULL ? range.count : 0;
    queue_inflight_remove(&acquired->worker.inflight, range.count);
    acquired_index_remove(&acquired->index, range);
    batch_limit_settled(&acquired->batch_limit, range.count, now_ms(acquired));
    return range.count;
}

bool acquired_acknowledge(struct acquired *acquired, struct offset_range range,
                          enum queue_ack_type ack_type)
{
    bool ok = true;
    while (range.count > 0) {
        const struct acquired_record *held =
            acquired_index_find(&acquired->index, range.partition, range.first);
        uint64_t count = held != NULL ? acknowledge_held(acquired, *held, range, ack_type) : 1;
        ok &= held != NULL || acknowledge_lost(acquired, range.partition, range.first, ack_type);
        range.first += (int64_t)count;
        range.count -= count;
    }
    return ok;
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
