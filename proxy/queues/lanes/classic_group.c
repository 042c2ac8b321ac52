/*
 * The classic group protocol. A join is answered at once, naming a leader that does not exist, so
 * every member behaves as a follower and waits for no other. A lane is replaced by asking its one
 * member to rejoin. Generations are not checked: the member's id and its lane's offsets say more.
 */
#include "base/wire/classic_group.h"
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

struct joining {
    struct lane_call c;
    struct join_group_request request;
    struct subscription subscription;
    struct join_group_response response;
};

static struct member *member_for(struct joining *j)
{
    const struct join_group_request *request = &j->request;
    struct lane_groups *roster = &j->c.lanes->roster;
    struct join entrance = {
        .group_id = request->group_id,
        .instance_id = request->group_instance_id,
    };
    struct member *member = NULL;
    if (request->member_id.size > 0) {
        member = lane_groups_identify(roster, &j->c.call, request->group_id, request->member_id,
                                      request->group_instance_id);
        if (member == NULL) {
            return NULL;
        }
        member_yield(member, &j->subscription.owned);
    }
    if (topic_authz_are_ordinary(&j->c)) {
        j->c.call.error_code = ERROR_UNKNOWN_MEMBER_ID; /* it then joins afresh, at the broker */
    }
    if (j->c.call.error_code != ERROR_NONE || !join_check(&j->c, &entrance)) {
        if (member != NULL) {
            member_free(member, QUEUE_RECALLED);
        }
        return NULL;
    }
    if (member == NULL) {
        struct member *former =
            lane_groups_instance(roster, request->group_id, entrance.instance_id);
        if (former != NULL) {
            member_free(former, QUEUE_DIED);
        }
        member =
            member_new(roster, &j->c.call, request->group_id, SLICE_NULL, entrance.instance_id);
    }
    member->session_ms = (uint64_t)request->session_timeout_ms;
    free(member->protocol);
    member->protocol = slice_to_string(request->protocols[0].name);
    return join_lane_subscription(&j->c, &entrance, member, &j->subscription.owned) ? member : NULL;
}

static void serve_join(struct queue_request *call)
{
    struct joining *j = CONTAINER_OF(call, struct joining, c.call);
    if (join_awaits_lanes(&j->c)) {
        return;
    }
    struct member *member = member_for(j);
    if (member != NULL) {
        member_advance_epoch(member);
        j->response = (struct join_group_response){
            .generation_id = member->epoch - MEMBER_EPOCH_MARK,
            .protocol_type = j->request.protocol_type,
            .protocol_name = j->request.protocols[0].name,
            .leader = slice_of(LEADER_ID),
            .member_id = arena_slice(&call->arena, slice_of(member->id)),
        };
    }
    queue_request_return(call);
}

static void answer_join(struct queue_request *call)
{
    struct joining *j = CONTAINER_OF(call, struct joining, c.call);
    j->response.error_code = call->error_code;
    join_group_response_encode(&j->response, call->header->version, &call->answer);
    queue_request_answer(call);
}

static void route_join(struct queue_request *call)
{
    struct joining *j = CONTAINER_OF(call, struct joining, c.call);
    const struct join_group_request *request = &j->request;
    if (topic_authz_are_ordinary(&j->c) && !is_ours(request->member_id)) {
        queue_request_pass(call);
        return;
    }
    if (request->session_timeout_ms < SESSION_MS_MIN ||
        request->session_timeout_ms > SESSION_MS_MAX) {
        call->error_code = ERROR_INVALID_SESSION_TIMEOUT;
    } else if (request->protocols[0].name.size > PROTOCOL_NAME_BYTES_MAX) {
        call->error_code = ERROR_INCONSISTENT_GROUP_PROTOCOL;
    }
    call->founds = true;
    queue_request_visit_group(call, request->group_id, serve_join, answer_join);
}

bool lanes_join(struct lanes *lanes, struct request_ctx *e)
{
    struct join_group_request request;
    struct subscription subscription;
    struct reader r = request_ctx_reader(e);
    if (!join_group_request_decode(&r, request_ctx_request(e)->header.version, request_ctx_arena(e),
                                   &request)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    if (!slice_is(request.protocol_type, CONSUMER_PROTOCOL_TYPE) || request.protocol_count == 0) {
        return false;
    }
    r = reader_of(request.protocols[0].metadata, false);
    if (!subscription_decode(&r, request_ctx_arena(e), &subscription)) {
        return false; /* these bytes are the clients' own affair */
    }
    struct joining *j = lane_call_new(lanes, e, sizeof *j);
    j->request = request;
    j->subscription = subscription;
    j->response.generation_id = -1;
    topic_authz_resolve(&j->c, subscription.topics, subscription.topic_count, TOPIC_AUTHZ_FRESH,
                        route_join);
    return true;
}

/* SyncGroup and Heartbeat. */

struct classic_heartbeat_req {
    struct lane_call c;
    struct heartbeat_request request;
    struct sync_group_response sync;
    struct subscription to_review;
};

static struct member *hear(struct classic_heartbeat_req *b)
{
    struct member *member =
        lane_groups_identify(&b->c.lanes->roster, &b->c.call, b->request.group_id,
                             b->request.member_id, b->request.group_instance_id);
    if (member != NULL) {
        member_heard(member, b->c.call.caller);
    }
    return member;
}

static bool take_beat(struct lanes *lanes, struct request_ctx *e, queue_request_fn *serve,
                      queue_request_fn *answer)
{
    struct heartbeat_request request;
    struct reader r = request_ctx_reader(e);
    if (!heartbeat_request_decode(&r, request_ctx_request(e)->header.version, &request)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    if (!is_ours(request.member_id)) {
        return false;
    }
    struct classic_heartbeat_req *b = lane_call_new(lanes, e, sizeof *b);
    b->request = request;
    queue_request_speak_for(&b->c.call, request.member_id, request.generation_id);
    queue_request_visit_group(&b->c.call, request.group_id, serve, answer);
    return true;
}

static void serve_sync(struct queue_request *call)
{
    struct classic_heartbeat_req *b = CONTAINER_OF(call, struct classic_heartbeat_req, c.call);
    struct member *member = hear(b);
    if (member != NULL) {
        b->sync = (struct sync_group_response){
            .protocol_type = slice_of(CONSUMER_PROTOCOL_TYPE),
            .protocol_name = arena_slice(&call->arena, slice_of(member->protocol)),
            .assignment = member_assignment_bytes(member, &call->arena),
        };
    }
    queue_request_return(call);
}

static void answer_sync(struct queue_request *call)
{
    struct classic_heartbeat_req *b = CONTAINER_OF(call, struct classic_heartbeat_req, c.call);
    b->sync.error_code = error_for_member(call->error_code);
    sync_group_response_encode(&b->sync, call->header->version, &call->answer);
    queue_request_answer(call);
}

bool lanes_sync(struct lanes *lanes, struct request_ctx *e)
{
    return take_beat(lanes, e, serve_sync, answer_sync);
}

static void serve_heartbeat(struct queue_request *call)
{
    struct classic_heartbeat_req *b = CONTAINER_OF(call, struct classic_heartbeat_req, c.call);
    struct member *member = hear(b);
    bool is_reviewed = b->c.names != NULL;
    if (member != NULL && (!is_reviewed || join_review(&b->c, member))) {
        if (!member_is_settled(member)) {
            call->error_code = ERROR_REBALANCE_IN_PROGRESS;
        } else if (!is_reviewed && member_is_due_for_review(member)) {
            b->to_review = member_subscription(member, &call->arena);
        }
    }
    queue_request_return(call);
}

static void answer_heartbeat(struct queue_request *call)
{
    heartbeat_response_encode(error_for_member(call->error_code), call->header->version,
                              &call->answer);
    queue_request_answer(call);
}

static void revisit(struct queue_request *call)
{
    queue_request_visit(call, serve_heartbeat, answer_heartbeat);
}

static void review_or_answer(struct queue_request *call)
{
    struct classic_heartbeat_req *b = CONTAINER_OF(call, struct classic_heartbeat_req, c.call);
    if (b->to_review.topics != NULL) {
        topic_authz_resolve(&b->c, b->to_review.topics, b->to_review.topic_count, TOPIC_AUTHZ_FRESH,
                            revisit);
    } else {
        answer_heartbeat(call);
    }
}

bool lanes_heartbeat(struct lanes *lanes, struct request_ctx *e)
{
    return take_beat(lanes, e, serve_heartbeat, review_or_answer);
}

/* LeaveGroup. */

struct leaving {
    struct lane_call c;
    struct leave_group message;
    bool is_ours;
};

/* An admin client may name a static member by its instance id alone. */
static struct member *leaver(struct leaving *l, const struct leaving_member *entry)
{
    const struct lane_groups *roster = &l->c.lanes->roster;
    struct member *instance =
        lane_groups_instance(roster, l->message.group_id, entry->group_instance_id);
    if (instance != NULL && entry->member_id.size == 0) {
        return instance;
    }
    return lane_groups_identify(roster, &l->c.call, l->message.group_id, entry->member_id,
                                entry->group_instance_id);
}

static void serve_leave(struct queue_request *call)
{
    struct leaving *l = CONTAINER_OF(call, struct leaving, c.call);
    for (size_t i = 0; i < l->message.member_count; i++) {
        struct leaving_member *entry = &l->message.members[i];
        struct member *member = leaver(l, entry);
        if (member != NULL) {
            l->is_ours = true;
            member_free(member, QUEUE_LEFT);
        }
        entry->error_code = call->error_code;
        call->error_code = ERROR_NONE;
    }
    queue_request_return(call);
}

static void answer_leave(struct queue_request *call)
{
    struct leaving *l = CONTAINER_OF(call, struct leaving, c.call);
    if (!l->is_ours) {
        queue_request_pass(call);
        return;
    }
    l->message.error_code = call->error_code;
    leave_group_response_encode(&l->message, call->header->version, &call->answer);
    queue_request_answer(call);
}

bool lanes_leave(struct lanes *lanes, struct request_ctx *e)
{
    struct leave_group message;
    struct reader r = request_ctx_reader(e);
    if (!leave_group_request_decode(&r, request_ctx_request(e)->header.version,
                                    request_ctx_arena(e), &message)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    bool has_mark = false;
    for (size_t i = 0; i < message.member_count; i++) {
        has_mark |= is_ours(message.members[i].member_id);
    }
    /* Instance ids bear no mark, nor do the ids of KIP-848, so only the roster can tell. */
    enum fleet_route place = frontend_ctx_find_group(lanes->doorway, message.group_id);
    if (!has_mark && place != FLEET_ROUTE_THERE &&
        (place != FLEET_ROUTE_HERE || lanes->roster.member_count == 0)) {
        return false;
    }
    struct leaving *l = lane_call_new(lanes, e, sizeof *l);
    l->message = message;
    l->is_ours = has_mark;
    queue_request_visit_group(&l->c.call, message.group_id, serve_leave, answer_leave);
    return true;
}
