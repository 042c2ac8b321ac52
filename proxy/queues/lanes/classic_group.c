/*
 * The classic group protocol. A join is answered at once, naming a leader that does not exist, so
 * every member behaves as a follower and waits for no other. A lane is replaced by asking its one
 * member to rejoin. Generations are not checked: the member's id and its lane's offsets say more.
 */
#include "base/wire/consumer_protocol.h"
#include "base/wire/heartbeat.h"
#include "base/wire/join_group.h"
#include "base/wire/leave_group.h"
#include "base/wire/sync_group.h"
#include "proxy/queues/lanes/lanes_internal.h"

#define LEADER_ID "holdfast"

enum {
    SESSION_MS_MIN = 1000,
    SESSION_MS_MAX = 30 * 60 * 1000, /* as a broker's default limit */
    PROTOCOL_NAME_BYTES_MAX = 255,
};

static bool is_ours(struct slice member_id)
{
    return slice_ends_with(member_id, slice_of(MEMBER_ID_MARK));
}

/* JoinGroup. */

struct join_req {
    struct lanes_request base;
    struct join_group_request request;
    struct subscription subscription;
    struct join_group_response response;
};

static struct lane_member *member_for(struct join_req *join)
{
    const struct join_group_request *request = &join->request;
    struct lane_groups *groups = &join->base.lanes->groups;
    struct join_attempt attempt = {
        .group_id = request->group_id,
        .instance_id = request->group_instance_id,
    };
    struct lane_member *member = NULL;
    if (request->member_id.size > 0) {
        member = lane_member_identify(groups, &join->base.req, request->group_id,
                                      request->member_id, request->group_instance_id);
        if (member == NULL) {
            return NULL;
        }
        lane_member_yield(member, &join->subscription.owned);
    } else {
        lane_member_end_long_job(join->base.req.conn, request->group_id);
    }
    if (names_are_ordinary(&join->base)) {
        join->base.req.error_code =
            ERROR_UNKNOWN_MEMBER_ID; /* it then joins afresh, at the broker */
    }
    if (join->base.req.error_code != ERROR_NONE || !join_check(&join->base, &attempt)) {
        if (member != NULL) {
            lane_member_free(member, QUEUE_RECALLED);
        }
        return NULL;
    }
    if (member == NULL) {
        struct lane_member *former =
            lane_member_find_static(groups, request->group_id, attempt.instance_id);
        if (former != NULL) {
            lane_member_free(former, QUEUE_DIED);
        }
        member = lane_member_new(groups, &join->base.req, request->group_id, SLICE_NULL,
                                 attempt.instance_id);
    }
    member->session_ms = (uint64_t)request->session_timeout_ms;
    member->max_poll_ms = (uint64_t)request->rebalance_timeout_ms;
    member->library =
        client_library_of(slice_of(join->base.req.peer->software), request->protocols[0].name);
    free(member->protocol);
    member->protocol = slice_to_string(request->protocols[0].name);
    return join_subscribe(&join->base, &attempt, member, &join->subscription.owned) ? member : NULL;
}

static queue_request_fn route_join, serve_join, respond_to_join;

bool lanes_join(struct lanes *lanes, struct request_ctx *ctx)
{
    struct join_group_request request;
    struct subscription subscription;
    struct reader r = request_ctx_reader(ctx);
    if (!join_group_request_decode(&r, request_ctx_request(ctx)->header.version,
                                   request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    if (!slice_is(request.protocol_type, CONSUMER_PROTOCOL_TYPE) || request.protocol_count == 0) {
        return false;
    }
    r = reader_of(request.protocols[0].metadata, false);
    if (!subscription_decode(&r, request_ctx_arena(ctx), &subscription)) {
        return false; /* these bytes are the clients' own affair */
    }
    struct join_req *join = lanes_request_new(lanes, ctx, sizeof *join);
    join->request = request;
    join->subscription = subscription;
    join->response.generation_id = -1;
    if (is_ours(request.member_id)) {
        request_ctx_set_worker_id(ctx, queue_request_worker_id(request.member_id));
    }
    queue_topics_resolve(&join->base, subscription.topics, subscription.topic_count, RESOLVE_FRESH,
                         route_join);
    return true;
}

static void route_join(struct queue_request *req)
{
    struct join_req *join = CONTAINER_OF(req, struct join_req, base.req);
    const struct join_group_request *request = &join->request;
    if (names_are_ordinary(&join->base) && !is_ours(request->member_id)) {
        queue_request_pass(req);
        return;
    }
    if (request->session_timeout_ms < SESSION_MS_MIN ||
        request->session_timeout_ms > SESSION_MS_MAX) {
        req->error_code = ERROR_INVALID_SESSION_TIMEOUT;
    } else if (request->protocols[0].name.size > PROTOCOL_NAME_BYTES_MAX) {
        req->error_code = ERROR_INCONSISTENT_GROUP_PROTOCOL;
    }
    req->creates_group = true;
    queue_request_dispatch_group(req, request->group_id, serve_join, respond_to_join);
}

static void serve_join(struct queue_request *req)
{
    struct join_req *join = CONTAINER_OF(req, struct join_req, base.req);
    if (join_awaits_lanes(&join->base)) {
        return;
    }
    struct lane_member *member = member_for(join);
    if (member != NULL) {
        lane_member_advance_epoch(member);
        join->response = (struct join_group_response){
            .generation_id = member->epoch - MEMBER_EPOCH_MARK,
            .protocol_type = join->request.protocol_type,
            .protocol_name = join->request.protocols[0].name,
            .leader = slice_of(LEADER_ID),
            .member_id = arena_slice(&req->arena, slice_of(member->common.id)),
        };
    }
    queue_request_return(req);
}

static void respond_to_join(struct queue_request *req)
{
    struct join_req *join = CONTAINER_OF(req, struct join_req, base.req);
    join->response.error_code = lanes_join_error(req);
    join_group_response_encode(&join->response, req->header->version, &req->response);
    queue_request_respond(req);
}

/* SyncGroup and Heartbeat. */

struct classic_heartbeat_req {
    struct lanes_request base;
    struct heartbeat_request request;
    struct sync_group_response sync;
    struct subscription to_review;
};

static struct lane_member *find_and_refresh(struct classic_heartbeat_req *heartbeat)
{
    struct lane_member *member = lane_member_identify(
        &heartbeat->base.lanes->groups, &heartbeat->base.req, heartbeat->request.group_id,
        heartbeat->request.member_id, heartbeat->request.group_instance_id);
    if (member != NULL) {
        lane_member_refresh(member, heartbeat->base.req.conn);
    }
    return member;
}

static bool handle_heartbeat(struct lanes *lanes, struct request_ctx *ctx, queue_request_fn *serve,
                             queue_request_fn *respond)
{
    struct heartbeat_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!heartbeat_request_decode(&r, request_ctx_request(ctx)->header.version, &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    if (!is_ours(request.member_id)) {
        return false;
    }
    struct classic_heartbeat_req *heartbeat = lanes_request_new(lanes, ctx, sizeof *heartbeat);
    heartbeat->request = request;
    queue_request_set_member(&heartbeat->base.req, request.member_id, request.generation_id);
    queue_request_dispatch_group(&heartbeat->base.req, request.group_id, serve, respond);
    return true;
}

static queue_request_fn serve_sync, respond_to_sync;

bool lanes_sync(struct lanes *lanes, struct request_ctx *ctx)
{
    return handle_heartbeat(lanes, ctx, serve_sync, respond_to_sync);
}

static void serve_sync(struct queue_request *req)
{
    struct classic_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct classic_heartbeat_req, base.req);
    struct lane_member *member = find_and_refresh(heartbeat);
    if (member != NULL) {
        heartbeat->sync = (struct sync_group_response){
            .protocol_type = slice_of(CONSUMER_PROTOCOL_TYPE),
            .protocol_name = arena_slice(&req->arena, slice_of(member->protocol)),
            .assignment = member_assignment_bytes(member, &req->arena),
        };
    }
    queue_request_return(req);
}

static void respond_to_sync(struct queue_request *req)
{
    struct classic_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct classic_heartbeat_req, base.req);
    heartbeat->sync.error_code = error_for_member(req->error_code);
    sync_group_response_encode(&heartbeat->sync, req->header->version, &req->response);
    queue_request_respond(req);
}

static queue_request_fn serve_heartbeat, review_or_respond, dispatch_reviewed, respond_to_heartbeat;

bool lanes_heartbeat(struct lanes *lanes, struct request_ctx *ctx)
{
    return handle_heartbeat(lanes, ctx, serve_heartbeat, review_or_respond);
}

static void serve_heartbeat(struct queue_request *req)
{
    struct classic_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct classic_heartbeat_req, base.req);
    struct lane_member *member = find_and_refresh(heartbeat);
    bool is_reviewed = heartbeat->base.names != NULL;
    if (member != NULL && (!is_reviewed || join_review(&heartbeat->base, member))) {
        lane_member_note_heartbeat(member);
        if (!lane_member_is_settled(member)) {
            req->error_code = ERROR_REBALANCE_IN_PROGRESS;
        } else if (!is_reviewed && lane_member_is_due_for_review(member)) {
            heartbeat->to_review = member_subscription(member, &req->arena);
        }
    }
    queue_request_return(req);
}

static void review_or_respond(struct queue_request *req)
{
    struct classic_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct classic_heartbeat_req, base.req);
    if (heartbeat->to_review.topics != NULL) {
        queue_topics_resolve(&heartbeat->base, heartbeat->to_review.topics,
                             heartbeat->to_review.topic_count, RESOLVE_FRESH, dispatch_reviewed);
    } else {
        respond_to_heartbeat(req);
    }
}

static void dispatch_reviewed(struct queue_request *req)
{
    queue_request_dispatch(req, serve_heartbeat, respond_to_heartbeat);
}

static void respond_to_heartbeat(struct queue_request *req)
{
    heartbeat_response_encode(error_for_member(req->error_code), req->header->version,
                              &req->response);
    queue_request_respond(req);
}

/* LeaveGroup. */

struct leave_req {
    struct lanes_request base;
    struct leave_group message;
    bool is_ours;
};

/* An admin client may name a static member by its instance id alone. */
static struct lane_member *find_leaving_member(struct leave_req *leave,
                                               const struct leaving_member *entry)
{
    const struct lane_groups *groups = &leave->base.lanes->groups;
    struct lane_member *instance =
        lane_member_find_static(groups, leave->message.group_id, entry->group_instance_id);
    if (instance != NULL && entry->member_id.size == 0) {
        return instance;
    }
    return lane_member_identify(groups, &leave->base.req, leave->message.group_id, entry->member_id,
                                entry->group_instance_id);
}

static queue_request_fn serve_leave, respond_to_leave;

bool lanes_leave(struct lanes *lanes, struct request_ctx *ctx)
{
    struct leave_group message;
    struct reader r = request_ctx_reader(ctx);
    if (!leave_group_request_decode(&r, request_ctx_request(ctx)->header.version,
                                    request_ctx_arena(ctx), &message)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    bool has_mark = false;
    for (size_t i = 0; i < message.member_count; i++) {
        has_mark |= is_ours(message.members[i].member_id);
    }
    /* Instance ids bear no mark, nor do the ids of KIP-848, so only the group table can tell. */
    enum fleet_route place = frontend_ctx_find_group(lanes->frontend, message.group_id);
    if (!has_mark && place != FLEET_ROUTE_THERE &&
        (place != FLEET_ROUTE_HERE || lanes->groups.table.member_count == 0)) {
        return false;
    }
    struct leave_req *leave = lanes_request_new(lanes, ctx, sizeof *leave);
    leave->message = message;
    leave->is_ours = has_mark;
    queue_request_dispatch_group(&leave->base.req, message.group_id, serve_leave, respond_to_leave);
    return true;
}

static void serve_leave(struct queue_request *req)
{
    struct leave_req *leave = CONTAINER_OF(req, struct leave_req, base.req);
    for (size_t i = 0; i < leave->message.member_count; i++) {
        struct leaving_member *entry = &leave->message.members[i];
        struct lane_member *member = find_leaving_member(leave, entry);
        if (member != NULL) {
            leave->is_ours = true;
            lane_member_leave(member, req->conn);
        }
        entry->error_code = req->error_code;
        req->error_code = ERROR_NONE;
    }
    queue_request_return(req);
}

static void respond_to_leave(struct queue_request *req)
{
    struct leave_req *leave = CONTAINER_OF(req, struct leave_req, base.req);
    if (!leave->is_ours) {
        queue_request_pass(req);
        return;
    }
    leave->message.error_code = req->error_code;
    leave_group_response_encode(&leave->message, req->header->version, &req->response);
    queue_request_respond(req);
}
