#include "proxy/queues/share/acks.h"

/* A client reports a gap where it was told of a record and found none. That record exists, so it
 * is to be delivered again. */
static const enum queue_ack_type ack_types[] = {
    [ACKNOWLEDGE_GAP] = QUEUE_RELEASE,     [ACKNOWLEDGE_ACCEPT] = QUEUE_ACCEPT,
    [ACKNOWLEDGE_RELEASE] = QUEUE_RELEASE, [ACKNOWLEDGE_REJECT] = QUEUE_REJECT,
    [ACKNOWLEDGE_RENEW] = QUEUE_RENEW,
};

static uint64_t count_offsets(const struct acknowledgement_batch *batch)
{
    return (uint64_t)(batch->last_offset - batch->first_offset) + 1;
}

const char *acks_find_mistake(const struct share_partition *partition, bool may_renew,
                              size_t *budget)
{
    int64_t previous = -1;
    for (size_t i = 0; i < partition->batch_count; i++) {
        const struct acknowledgement_batch *batch = &partition->acknowledgement_batches[i];
        struct slice types = batch->acknowledge_types;
        if (batch->first_offset <= previous || batch->last_offset < batch->first_offset) {
            return "ranges of offsets must rise, and not overlap";
        }
        if (types.size != 1 && types.size != count_offsets(batch)) {
            return "a range needs one type of acknowledgement, or one for each offset";
        }
        if (count_offsets(batch) > *budget) {
            return "a request acknowledges more than 1,048,576 offsets";
        }
        for (size_t k = 0; k < types.size; k++) {
            if (types.data[k] > (may_renew ? ACKNOWLEDGE_RENEW : ACKNOWLEDGE_REJECT)) {
                return "a type of acknowledgement is unknown, or a renewal lacks IsRenewAck";
            }
        }
        *budget -= count_offsets(batch);
        previous = batch->last_offset;
    }
    return NULL;
}

static struct offset_range range_of(const struct share_partition *partition, size_t index)
{
    const struct acknowledgement_batch *batch = &partition->acknowledgement_batches[index];
    return (struct offset_range){partition->partition_index, batch->first_offset,
                                 count_offsets(batch)};
}

/* Offsets of one type go together. */
static bool apply(struct acquired *acquired, struct offset_range range, struct slice types)
{
    if (types.size == 1) {
        return acquired_acknowledge(acquired, range, ack_types[types.data[0]]);
    }
    bool ok = true;
    for (size_t first = 0, end = 0; first < types.size; first = end) {
        while (end < types.size && types.data[end] == types.data[first]) {
            end++;
        }
        const struct offset_range part = {range.partition, range.first + (int64_t)first,
                                          end - first};
        ok &= acquired_acknowledge(acquired, part, ack_types[types.data[first]]);
    }
    return ok;
}

enum acks_outcome acks_apply(const struct share_partition *partition, struct acquired *acquired)
{
    bool ok = acquired != NULL;
    for (size_t i = 0; ok && i < partition->batch_count; i++) {
        ok = acquired_knows(acquired, range_of(partition, i));
    }
    if (!ok) {
        return ACKS_REFUSED;
    }
    for (size_t i = 0; i < partition->batch_count; i++) {
        ok &= apply(acquired, range_of(partition, i),
                    partition->acknowledgement_batches[i].acknowledge_types);
    }
    return ok ? ACKS_APPLIED : ACKS_PARTLY_APPLIED;
}
