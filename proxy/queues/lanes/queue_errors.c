/*
 * What a worker is told while its queue is refused or down. docs/queues.md says what each client
 * makes of it.
 *
 * A queue that is down comes back by itself, so its error is one that clients report and outlive. A
 * refusal needs an operator, so its error is one that they raise. KIP-848 has room for the cause in
 * the heartbeat, which a raised error from a Fetch would forestall.
 */
#include "proxy/queues/lanes/lanes_internal.h"

/* A worker without an owner has no lane to fetch from. A join has no error that most clients both
 * show and outlive. */
int16_t lanes_join_error(const struct queue_request *req)
{
    if (req->error_code == ERROR_COORDINATOR_LOAD_IN_PROGRESS && queue_request_lacks_owner(req) &&
        client_library_of(slice_of(req->peer->software), SLICE_NULL).outlives_join_error) {
        return ERROR_UNKNOWN_SERVER_ERROR;
    }
    return req->error_code;
}

int16_t lanes_fetch_error(const struct lane_assignment *assignment)
{
    enum runner_trouble trouble = runner_trouble(assignment->worker.handle->queue, NULL);
    if (trouble == RUNNER_TROUBLE_NONE) {
        return ERROR_NONE;
    }
    const struct lane_member *member =
        CONTAINER_OF(assignment->coordinator, struct lane_member, coordinator);
    if (trouble == RUNNER_TROUBLE_REFUSED && member->protocol != NULL) {
        return ERROR_POLICY_VIOLATION;
    }
    return member->library.stops_on_fetch_error ? ERROR_KAFKA_STORAGE_ERROR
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
