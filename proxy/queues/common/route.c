/* Sends a call to the instance that owns its group or its lane. queue_request.h has the contract.
 */
#include "base/hash.h"
#include "proxy/fleet/forward_request.h"
#include "proxy/queues/common/queue_request.h"

struct placing {
    struct forward_request trip;
    struct queue_request *call;
    queue_request_fn *next;
};

enum fleet_route frontend_ctx_find_group(const struct frontend_ctx *doorway, struct slice group)
{
    return doorway->fleet != NULL ? fleet_find_group(doorway->fleet, group, NULL)
                                  : FLEET_ROUTE_HERE;
}

void queue_request_speak_for(struct queue_request *call, struct slice member_id, int32_t generation)
{
    if (call->doorway->fleet != NULL && member_id.size > 0) {
        call->speaker = hash_bytes(member_id.data, member_id.size) + (uint32_t)generation;
    }
}

/* A call that stays without an owner finds no member, so its client is told to join again. A failed
 * commit needs just that, or the worker's next one could turn its release into an accept. */
static void keep(const struct placing *placing, enum forward_request_end end)
{
    struct queue_request *call = placing->call;
    bool is_ours =
        end == FORWARD_REQUEST_HERE ||
        (end == FORWARD_REQUEST_NOWHERE && placing->trip.pursuit.quarry.kind == ROUTE_KEY_LANE);
    if (!is_ours && request_ctx_is_stood_in(call->exchange)) {
        request_ctx_disown(call->exchange);
        queue_request_abort(call, "this instance is not the owner");
        return;
    }
    if (!is_ours && call->header->api_key == API_OFFSET_COMMIT) {
        call->caller->stranded = call->speaker;
    }
    if (end == FORWARD_REQUEST_FAILED && (call->founds || call->needs_owner)) {
        call->error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    }
    placing->next(call);
}

static void on_end(struct forward_request *trip, enum forward_request_end end, struct slice text)
{
    const struct placing *placing = CONTAINER_OF(trip, struct placing, trip);
    struct queue_request *call = placing->call;
    if (end == FORWARD_REQUEST_ANSWERED) {
        call->caller->has_visited = true;
        queue_request_answer_with(call, text);
    } else if (end == FORWARD_REQUEST_PASSED) {
        queue_request_pass(call);
    } else if (end == FORWARD_REQUEST_ABORTED) {
        struct failure failure;
        failure_set(&failure, "at the group's owner: %.*s", SLICE_ARGS(text));
        queue_request_abort(call, failure.cause);
    } else {
        keep(placing, end);
    }
}

static bool is_plainly_here(struct fleet *fleet, const struct route_key *quarry)
{
    return !quarry->is_doubtful &&
           (quarry->kind == ROUTE_KEY_GROUP
                ? fleet_find_group(fleet, quarry->group, NULL)
                : fleet_find_lane(fleet, quarry->id, quarry->lane, NULL)) == FLEET_ROUTE_HERE;
}

void queue_request_place(struct queue_request *call, struct route_key quarry,
                         queue_request_fn *next)
{
    struct fleet *fleet = call->doorway->fleet;
    struct conn_state *caller = call->caller;
    caller->stranded = call->founds ? 0 : caller->stranded;
    bool is_stranded = call->speaker != 0 && call->speaker == caller->stranded;
    if (fleet == NULL || call->error_code != ERROR_NONE || is_stranded ||
        is_plainly_here(fleet, &quarry)) {
        next(call);
        return;
    }
    struct request_ctx *e = call->exchange;
    caller->couriers = caller->couriers != NULL ? caller->couriers : peer_clients_new();
    quarry.stays |=
        request_ctx_is_stood_in(e); /* only a client's own instance looks for the owner */
    quarry.is_impatient = call->is_impatient;
    quarry.founds = call->founds && !quarry.stays;
    struct placing *placing = arena_array(request_ctx_arena(e), 1, sizeof *placing);
    *placing = (struct placing){{e, request_ctx_request(e)->body, .done = on_end}, call, next};
    forward_request_begin(&placing->trip, fleet, caller->couriers, quarry);
}
