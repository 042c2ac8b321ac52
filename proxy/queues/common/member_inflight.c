#include "proxy/queues/common/member_inflight.h"

bool queue_inflight_may_grow(const struct queue_inflight *portion)
{
    const struct member_inflight *workload = portion->workload;
    return !workload->is_shut && (workload->on_trial == NULL || workload->on_trial == portion);
}

void queue_inflight_restart_lease(struct queue_inflight *portion)
{
    portion->finished_mark = portion->workload->finished;
    portion->is_overdue = false;
}

void queue_inflight_add(struct queue_inflight *portion, bool is_on_trial)
{
    if (portion->held++ == 0) {
        queue_inflight_restart_lease(portion);
    }
    portion->workload->held++;
    if (is_on_trial) {
        portion->workload->on_trial = portion;
    }
}

void queue_inflight_remove(struct queue_inflight *portion, size_t count)
{
    struct member_inflight *workload = portion->workload;
    CHECK(count <= portion->held);
    portion->held -= count;
    portion->finished_mark += count;
    workload->held -= count;
    workload->finished += count;
    if (portion->held == 0 && workload->on_trial == portion) {
        workload->on_trial = NULL;
    }
}

/* Records that other lanes hold, or have held since this one's lease began. */
static uint64_t count_elsewhere(const struct queue_inflight *portion)
{
    const struct member_inflight *workload = portion->workload;
    return (workload->held - portion->held) + (workload->finished - portion->finished_mark);
}

bool queue_inflight_has_expired(struct queue_inflight *portion, uint64_t lease_ms, size_t most,
                                uint64_t now_ms)
{
    if (!portion->is_overdue) {
        portion->is_overdue = true;
        portion->overdue_since_ms = now_ms;
    }
    uint64_t count = count_elsewhere(portion);
    return now_ms - portion->overdue_since_ms >= lease_ms * (count < most ? count : most);
}

enum queue_leave_reason queue_inflight_parting(const struct queue_inflight *portion,
                                               enum queue_leave_reason parting)
{
    bool would_be_blamed =
        portion->held == 1 && (parting == QUEUE_DIED || parting == QUEUE_EXPIRED);
    bool had_company = portion->workload->on_trial != portion && count_elsewhere(portion) > 0;
    /* After a goodbye the record is tried alone, with nothing counted against it yet. */
    return would_be_blamed && had_company ? QUEUE_LEFT : parting;
}
