/* assignment_internal: what assignment.c shares with acknowledge.c and long_job.c. */
#pragma once

#include "proxy/queues/lanes/assignment.h"

enum {
    LEASE_GRACE_MS = AUTO_COMMIT_INTERVAL_MS
};

/* The settings of the assignment's queue, as they are now. */
struct lane_rule {
    size_t prefetch;
    uint64_t lease_ms;
    enum queue_ack_mode ack_mode;
};

struct lane_rule lane_assignment_rule(const struct lane_assignment *assignment);
uint64_t lane_assignment_now_ms(const struct lane_assignment *assignment);

/* Its window may have opened. */
void lane_assignment_offer(struct lane_assignment *assignment);
void lane_assignment_schedule_probe(struct lane_assignment *assignment);

/* Lets its worker accept what it holds now, even after the lane has lost those records. */
void lane_assignment_allow_late_commit(struct lane_assignment *assignment);
/* Confirms the consumer's tentative accept once it has outlived the lease. */
void lane_assignment_watch_tentative(struct lane_assignment *assignment, int64_t offset,
                                     uint64_t sent_ms);
