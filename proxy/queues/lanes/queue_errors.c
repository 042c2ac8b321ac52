/*
 * What a worker is told while its queue is refused or down. docs/queues.md says what each client
 * makes of it.
 *
 * A queue that is down comes back by itself, so its error is one that clients report and outlive. A
 * refusal needs an operator, so its error is one that they raise. KIP-848 has room for the cause in
 * the heartbeat, which a raised error from a Fetch would forestall.
 */
#include "proxy/queues/lanes/lanes_internal.h"

int16_t lanes_fetch_error(const struct lane_assignment *assignment)
{
    enum runner_trouble trouble = runner_trouble(assignment->worker.handle->queue, NULL);
    if (trouble == RUNNER_TROUBLE_NONE) {
        return ERROR_NONE;
    }
    const struct lane_member *member =
        CONTAINER_OF(assignment->coordinator, struct lane_member, coordinator);
    return trouble == RUNNER_TROUBLE_REFUSED && member->protocol != NULL
               ? ERROR_POLICY_VIOLATION
               : ERROR_UNKNOWN_SERVER_ERROR;
}

struct slice lanes_refusal(const struct lane_member *member, struct arena *arena)
{
    struct slice refusal = SLICE_NULL;
    for (const struct lane_subscription *sub = member->subscriptions;
         sub != NULL && refusal.data == NULL; sub = sub->next) {
        if (sub->assignment != NULL && sub->assignment->state == LANE_ASSIGNMENT_ACTIVE) {
            refusal = queue_handle_refusal(sub->assignment->worker.handle, arena);
        }
    }
    return refusal;
}
