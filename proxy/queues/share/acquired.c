#include "proxy/queues/share/acquired.h"

#include <utlist.h>

/* A share consumer is told its lease, and acknowledges or renews within it. */
static const struct queue_lease_shape lease_shape = {.grace_ms = 0, .max_leases = 1};

struct hand *hand_new(struct supply *supply, const char *label, struct workload *workload)
{
    struct hand *hand = mem_alloc(sizeof *hand);
    *hand = (struct hand){.supply = supply, .label = label, .references = 1};
    hand->portion.workload = workload;
    DL_APPEND(supply->hands, hand);
    hand_join(hand);
    return hand;
}

void hand_release(struct hand *hand)
{
    if (--hand->references > 0) {
        return;
    }
    CHECK(hand->holdings.count == 0);
    if (hand->holder != NULL) {
        runner_leave(hand->holder, QUEUE_RECALLED);
    }
    DL_DELETE(hand->supply->hands, hand);
    supply_release(hand->supply);
    free(hand);
}

static void on_expired(void *context)
{
    hand_empty(context, QUEUE_EXPIRED);
}

void hand_join(struct hand *hand)
{
    if (hand->holder == NULL && runner_is_ready(hand->supply->queue)) {
        hand->holder = runner_join(hand->supply->queue, lease_shape, on_expired, hand);
        runner_name(hand->holder, hand->label);
    }
}

void hand_empty(struct hand *hand, enum queue_leave_reason parting)
{
    if (hand->holder != NULL) {
        runner_leave(hand->holder, portion_parting(&hand->portion, parting));
        hand->holder = NULL;
    }
    portion_remove(&hand->portion, hand->holdings.count);
    holdings_clear(&hand->holdings);
    hand->abandoned_count = 0;
    hand_join(hand);
}

int32_t hand_partition_of(const struct hand *hand, const struct record *record)
{
    int32_t count = runner_partition_count(hand->supply->queue);
    return record->partition >= count && count > 0 ? record->partition % count : record->partition;
}

bool hand_take(struct hand *hand, const void *taker, struct queue_filter *sieve, size_t max_bytes,
               struct queue_delivery *out)
{
    if (hand->holder == NULL || hand->abandoned_count > 0 || !portion_may_grow(&hand->portion) ||
        !runner_acquire_through(hand->holder, sieve, max_bytes, out)) {
        return false;
    }
    holdings_add(&hand->holdings, hand_partition_of(hand, out->record), out->record->offset,
                 (struct holding){out->entry, taker});
    portion_add(&hand->portion, runner_is_on_trial(hand->holder));
    return true;
}

void hand_settle(struct hand *hand, int32_t partition, int64_t offset, enum queue_ack_type verb)
{
    const struct holding *holding = holdings_find(&hand->holdings, partition, offset);
    runner_settle(hand->holder, holding->entry, verb);
    if (verb != QUEUE_RENEW) {
        hand->abandoned_count -= holding->taker == NULL;
        portion_remove(&hand->portion, 1);
        holdings_remove(&hand->holdings, partition, offset);
    }
}

void hand_abandon(struct hand *hand, struct holding *holding, enum queue_leave_reason parting)
{
    if (hand->abandoned_count++ == 0 || parting > hand->parting) {
        hand->parting = parting;
    }
    holding->taker = NULL;
}

void hand_tidy(struct hand *hand)
{
    if (hand->abandoned_count > 0 && hand->abandoned_count == hand->holdings.count) {
        hand_empty(hand, hand->parting);
    }
}
