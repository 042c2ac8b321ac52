/*
 * Tells a worker where to fetch from. Its committed offset, and the earliest and the latest, are
 * all the lane's ack point: from any later offset it would skip records, and then accept them.
 */
#include "base/wire/list_offsets.h"
#include "base/wire/offset_fetch.h"
#include "proxy/queues/lanes/lanes_internal.h"

struct locating {
    struct lane_call c;
    struct offset_fetch message; /* of which ListOffsets uses the list */
};

static int64_t position(const struct locating *l, const struct name *name, int32_t lane)
{
    const struct lane_assignment *grant =
        lane_assignment_find(&l->c.lanes->roster.grants, name->id, lane);
    struct slice group = l->message.group_id;
    struct fleet *fleet = l->c.call.doorway->fleet;
    if (grant == NULL && group.data == NULL && fleet != NULL &&
        fleet_find_lane(fleet, name->id, lane, NULL) == FLEET_ROUTE_THERE) {
        return 0; /* which the lane's owner takes for its ack point */
    }
    if (grant == NULL || (group.data != NULL && !slice_is(group, lane_assignment_group(grant)))) {
        return LANE_ASSIGNMENT_DEAD_OFFSET;
    }
    return lane_ack_point(&grant->lane);
}

static void serve_positions(struct queue_request *call)
{
    struct locating *l = CONTAINER_OF(call, struct locating, c.call);
    for (size_t i = 0; i < l->message.list.topic_count; i++) {
        struct topic_entry *topic = &l->message.list.topics[i];
        for (size_t j = 0; j < topic->partition_count; j++) {
            struct partition_entry *p = &topic->partitions[j];
            if (p->error_code == ERROR_NONE) {
                p->offset = position(l, &l->c.names[i], p->index);
            }
        }
    }
    queue_request_return(call);
}

static void answer_offset_fetch(struct queue_request *call)
{
    struct locating *l = CONTAINER_OF(call, struct locating, c.call);
    l->message.error_code = call->error_code;
    topic_list_fail(&l->message.list, call->error_code);
    offset_fetch_response_encode(&l->message, call->header->version, &call->answer);
    queue_request_answer(call);
}

static void route_offset_fetch(struct queue_request *call)
{
    struct locating *l = CONTAINER_OF(call, struct locating, c.call);
    if (topic_authz_are_queues(&l->c)) {
        call->needs_owner = true;
        queue_request_visit_group(call, l->message.group_id, serve_positions, answer_offset_fetch);
    } else {
        queue_request_pass(call);
    }
}

bool lanes_offset_fetch(struct lanes *lanes, struct request_ctx *e)
{
    struct offset_fetch message;
    struct reader r = request_ctx_reader(e);
    if (!offset_fetch_request_decode(&r, request_ctx_request(e)->header.version,
                                     request_ctx_arena(e), &message)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    struct locating *l = lane_call_new(lanes, e, sizeof *l);
    l->message = message;
    topic_authz_resolve_list(&l->c, &l->message.list, TOPIC_AUTHZ_UNTIL_ORDINARY,
                             route_offset_fetch);
    return true;
}

static void answer_list_offsets(struct queue_request *call)
{
    struct locating *l = CONTAINER_OF(call, struct locating, c.call);
    topic_list_fail(&l->message.list, call->error_code);
    list_offsets_response_encode(&l->message.list, call->header->version, &call->answer);
    queue_request_answer(call);
}

static void visit_for_offsets(struct queue_request *call)
{
    if (call->error_code == ERROR_COORDINATOR_LOAD_IN_PROGRESS) {
        call->error_code = ERROR_NOT_LEADER_OR_FOLLOWER;
    }
    queue_request_visit(call, serve_positions, answer_list_offsets);
}

static void route_list_offsets(struct queue_request *call)
{
    struct locating *l = CONTAINER_OF(call, struct locating, c.call);
    if (!topic_authz_are_queues(&l->c)) {
        queue_request_pass(call);
        return;
    }
    /* Some clients ask about all lanes, of whichever owner. */
    struct route_key quarry = {.is_doubtful = true};
    /* DESCRIBE is enough here, as at a broker: monitoring tools often have no more. */
    for (size_t i = 0; i < l->message.list.topic_count; i++) {
        struct topic_entry *topic = &l->message.list.topics[i];
        quarry.stays |= topic->partition_count > 1;
        for (size_t j = 0; l->c.names[i].kind == NAME_QUEUE && j < topic->partition_count; j++) {
            topic->partitions[j].error_code = ERROR_NONE;
        }
    }
    if (!call->doorway->is_open) {
        call->error_code = ERROR_NOT_LEADER_OR_FOLLOWER;
    }
    call->needs_owner = true;
    lanes_place(&l->c, &l->message.list, quarry, visit_for_offsets);
}

bool lanes_list_offsets(struct lanes *lanes, struct request_ctx *e)
{
    struct topic_list list;
    struct reader r = request_ctx_reader(e);
    if (!list_offsets_request_decode(&r, request_ctx_request(e)->header.version,
                                     request_ctx_arena(e), &list)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    struct locating *l = lane_call_new(lanes, e, sizeof *l);
    l->message.list = list;
    topic_authz_resolve_list(&l->c, &l->message.list, TOPIC_AUTHZ_UNTIL_ORDINARY,
                             route_list_offsets);
    return true;
}
