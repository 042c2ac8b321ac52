/*
 * The records that wait on a lane behind a long job.
 *
 * The worker has them in its memory already. To give them to another is safe only if it has not
 * started them and never will, or a job that succeeds would run twice. That is known in two cases:
 *
 * - It has left its group at max.poll.interval.ms. Kafka would repeat these records too.
 * - It commits its position on a timer, so they have not been polled, and its library drops them
 *   when the lane is revoked. It is asked to rejoin just after the timer has fired. aiokafka does
 * so at once, with an exact position, and keeps its lane. librdkafka does so only after the job.
 *
 * Unless the position is exact the oldest record stays, because that may be the one that is
 * running.
 */
#include "proxy/queues/lanes/assignment_internal.h"

enum {
    LONG_JOB_MS = 2 * AUTO_COMMIT_INTERVAL_MS,
    REVOKE_MS = 1500, /* a worker that is not inside a job has rejoined by then */
};

uint64_t lane_assignment_busy_ms(const struct lane_assignment *assignment, uint64_t now_ms)
{
    if (assignment->tentative.offset != 0) {
        return now_ms - assignment->tentative.sent_ms + 1;
    }
    const struct delivery *oldest = lane_seek(&assignment->lane, 0);
    return oldest != NULL ? now_ms - oldest->sent_ms + 1 : 0;
}

static void give_back(void *context, const struct delivery *delivery, enum queue_ack_type ack_type)
{
    struct lane_assignment *assignment = context;
    assignment->transactions.has_given_back = true;
    runner_acknowledge(assignment->worker.consumer, delivery->held.entry, ack_type);
    queue_inflight_remove(&assignment->worker.inflight, delivery->count);
}

static void give_back_all_but_the_oldest(struct lane_assignment *assignment)
{
    lane_give_back(&assignment->lane, lane_ack_point(&assignment->lane) + 1, give_back, assignment);
}

void lane_assignment_abandon(struct lane_assignment *assignment)
{
    if (assignment->state != LANE_ASSIGNMENT_ENDED) {
        lane_assignment_recall(assignment, NULL);
        lane_assignment_allow_late_commit(assignment);
        give_back_all_but_the_oldest(assignment);
    }
}

static bool holds_up_others(const struct lane_assignment *assignment, uint64_t now_ms)
{
    const struct delivery *oldest = lane_seek(&assignment->lane, 0);
    bool is_exact =
        auto_commit_is_certain(&assignment->auto_commit) && !assignment->library.commits_after_jobs;
    bool has_spare = is_exact
                         ? oldest != NULL
                         : assignment->library.drops_revoked_records && assignment->lane.held > 1;
    return has_spare && assignment->prefetch.fixed == 0 &&
           assignment->worker.handle->fetches.idle != NULL &&
           now_ms - assignment->settled_ms >= LONG_JOB_MS &&
           now_ms - oldest->sent_ms >= LONG_JOB_MS &&
           auto_commit_is_current(&assignment->auto_commit, now_ms);
}

void lane_assignment_note_heartbeat(struct lane_assignment *assignment)
{
    if (assignment->state == LANE_ASSIGNMENT_ENDED) {
        return;
    }
    uint64_t now_ms = lane_assignment_now_ms(assignment);
    if (assignment->state == LANE_ASSIGNMENT_ACTIVE && holds_up_others(assignment, now_ms)) {
        lane_assignment_recall(assignment, "records wait behind a long job while a worker is idle");
        assignment->long_job = auto_commit_is_certain(&assignment->auto_commit) ? LONG_JOB_REJOINING
                                                                                : LONG_JOB_REVOKED;
        assignment->recalled_ms = now_ms;
    } else if (assignment->long_job == LONG_JOB_REVOKED &&
               now_ms - assignment->recalled_ms >= REVOKE_MS) {
        give_back_all_but_the_oldest(assignment);
        assignment->long_job = LONG_JOB_RUNNING;
    }
}

bool lane_assignment_outlasts_rejoin(struct lane_assignment *assignment)
{
    if (assignment->state != LANE_ASSIGNMENT_RECALLED ||
        assignment->long_job != LONG_JOB_REJOINING) {
        return false;
    }
    lane_give_back(&assignment->lane, 0, give_back, assignment);
    assignment->state = LANE_ASSIGNMENT_ACTIVE;
    assignment->long_job = LONG_JOB_RUNNING;
    return true;
}
