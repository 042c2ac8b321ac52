#include "proxy/queues/share/acquired.h"

#include <utlist.h>

/* A share consumer is told its lease, and acknowledges or renews within it. */
static const struct queue_lease_shape lease_shape = {.grace_ms = 0, .max_leases = 1};

struct acquired *acquired_new(struct share_queue *supply, const char *label,
                              struct member_inflight *workload)
{
    struct acquired *hand = mem_alloc(sizeof *hand);
    *hand = (struct acquired){.supply = supply, .label = label, .references = 1};
    hand->portion.workload = workload;
    DL_APPEND(supply->hands, hand);
    acquired_join(hand);
    return hand;
}

void acquired_release(struct acquired *hand)
{
    if (--hand->references > 0) {
        return;
    }
    CHECK(hand->holdings.count == 0);
    if (hand->holder != NULL) {
        runner_leave(hand->holder, QUEUE_RECALLED);
    }
    DL_DELETE(hand->supply->hands, hand);
    share_queue_release(hand->supply);
    free(hand);
}

static void on_expired(void *context)
{
    acquired_empty(context, QUEUE_EXPIRED);
}

void acquired_join(struct acquired *hand)
{
    if (hand->holder == NULL && runner_is_ready(hand->supply->queue)) {
        hand->holder = runner_join(hand->supply->queue, lease_shape, on_expired, hand);
        runner_name(hand->holder, hand->label);
    }
}

void acquired_empty(struct acquired *hand, enum queue_leave_reason parting)
{
    if (hand->holder != NULL) {
        runner_leave(hand->holder, queue_inflight_parting(&hand->portion, parting));
        hand->holder = NULL;
    }
    queue_inflight_remove(&hand->portion, hand->holdings.count);
    acquired_index_clear(&hand->holdings);
    hand->abandoned_count = 0;
    acquired_join(hand);
}

int32_t acquired_partition_of(const struct acquired *hand, const struct record *record)
{
    int32_t count = runner_partition_count(hand->supply->queue);
    return record->partition >= count && count > 0 ? record->partition % count : record->partition;
}

bool acquired_take(struct acquired *hand, const void *taker, struct queue_filter *sieve,
                   size_t max_bytes, struct queue_delivery *out)
{
    if (hand->holder == NULL || hand->abandoned_count > 0 ||
        !queue_inflight_may_grow(&hand->portion) ||
        !runner_acquire_through(hand->holder, sieve, max_bytes, out)) {
        return false;
    }
    acquired_index_add(&hand->holdings, acquired_partition_of(hand, out->record),
                       out->record->offset, (struct holding){out->entry, taker});
    queue_inflight_add(&hand->portion, runner_is_on_trial(hand->holder));
    return true;
}

void acquired_settle(struct acquired *hand, int32_t partition, int64_t offset,
                     enum queue_ack_type verb)
{
    const struct holding *holding = acquired_index_find(&hand->holdings, partition, offset);
    runner_settle(hand->holder, holding->entry, verb);
    if (verb != QUEUE_RENEW) {
        hand->abandoned_count -= holding->taker == NULL;
        queue_inflight_remove(&hand->portion, 1);
        acquired_index_remove(&hand->holdings, partition, offset);
    }
}

void acquired_abandon(struct acquired *hand, struct holding *holding,
                      enum queue_leave_reason parting)
{
    if (hand->abandoned_count++ == 0 || parting > hand->parting) {
        hand->parting = parting;
    }
    holding->taker = NULL;
}

void acquired_tidy(struct acquired *hand)
{
    if (hand->abandoned_count > 0 && hand->abandoned_count == hand->holdings.count) {
        acquired_empty(hand, hand->parting);
    }
}
