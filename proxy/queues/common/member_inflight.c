#include "proxy/queues/common/member_inflight.h"

bool queue_inflight_may_grow(const struct queue_inflight *inflight)
{
    const struct member_inflight *member = inflight->member;
    return !member->is_closing && (member->isolated == NULL || member->isolated == inflight);
}

void queue_inflight_restart_lease(struct queue_inflight *inflight)
{
    inflight->finished_mark = inflight->member->finished;
    inflight->is_overdue = false;
}

void queue_inflight_add(struct queue_inflight *inflight, size_t count, bool is_isolated)
{
    if (inflight->held == 0) {
        queue_inflight_restart_lease(inflight);
    }
    inflight->held += count;
    inflight->member->held += count;
    if (is_isolated) {
        inflight->member->isolated = inflight;
    }
}

void queue_inflight_remove(struct queue_inflight *inflight, size_t count)
{
    struct member_inflight *member = inflight->member;
    CHECK(count <= inflight->held);
    inflight->held -= count;
    inflight->finished_mark += count;
    member->held -= count;
    member->finished += count;
    if (inflight->held == 0 && member->isolated == inflight) {
        member->isolated = NULL;
    }
}

/* Records that other lanes hold, or have held since this one's lease began. */
static uint64_t count_elsewhere(const struct queue_inflight *inflight)
{
    const struct member_inflight *member = inflight->member;
    return (member->held - inflight->held) + (member->finished - inflight->finished_mark);
}

bool queue_inflight_has_expired(struct queue_inflight *inflight, uint64_t lease_ms, size_t most,
                                uint64_t now_ms)
{
    if (!inflight->is_overdue) {
        inflight->is_overdue = true;
        inflight->overdue_since_ms = now_ms;
    }
    uint64_t count = count_elsewhere(inflight);
    return now_ms - inflight->overdue_since_ms >= lease_ms * (count < most ? count : most);
}

enum queue_leave_reason queue_inflight_leave_reason(const struct queue_inflight *inflight,
                                                    enum queue_leave_reason reason)
{
    bool would_be_blamed = inflight->held == 1 && (reason == QUEUE_DIED || reason == QUEUE_EXPIRED);
    bool was_not_alone = inflight->member->isolated != inflight && count_elsewhere(inflight) > 0;
    /* After QUEUE_LEFT the record is isolated, with nothing counted against it yet. */
    return would_be_blamed && was_not_alone ? QUEUE_LEFT : reason;
}
