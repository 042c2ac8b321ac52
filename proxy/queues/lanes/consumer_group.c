/* The consumer group protocol of KIP-848, in which one heartbeat joins, assigns and leaves. */
#include "proxy/queues/lanes/lanes_internal.h"

enum {
    HEARTBEAT_INTERVAL_MS = 2000, /* also the longest that a worker waits for a new lane */
    SESSION_MS = 45000,           /* as a broker's default */
};

struct consumer_heartbeat_req {
    struct lane_call c;
    struct consumer_group_heartbeat_request request;
    struct consumer_group_heartbeat_response response;
    struct subscription to_review;
};

static void tell(struct consumer_heartbeat_req *b, const struct member *member)
{
    struct arena *arena = &b->c.call.arena;
    /* From version 1 the client has chosen its id. librdkafka would read an echo of it on into the
     * epoch that follows, whose first byte is zero only at a broker. */
    if (b->c.call.header->version == 0 || b->request.member_id.size == 0) {
        b->response.member_id = arena_slice(arena, slice_of(member->id));
    }
    b->response.member_epoch = member->epoch;
    if (member->epoch != b->request.member_epoch) {
        b->response.assignment = member_assignment(member, arena);
    }
}

static void answer(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    /* Clients show the message of only some errors under this protocol. */
    b->response.error_code = call->error_code;
    if (call->error_code == ERROR_INVALID_TOPIC_EXCEPTION) {
        b->response.error_code = ERROR_INVALID_REQUEST;
    }
    b->response.heartbeat_interval_ms = HEARTBEAT_INTERVAL_MS;
    consumer_group_heartbeat_response_encode(&b->response, call->header->version, &call->answer);
    queue_request_answer(call);
}

/* Joining. */

static void enter(struct consumer_heartbeat_req *b, struct join *entrance)
{
    struct lane_groups *roster = &b->c.lanes->roster;
    struct member *former = lane_groups_member(roster, entrance->group_id, entrance->member_id);
    if (former != NULL) {
        member_free(former, QUEUE_LEFT);
    }
    if (!join_check(&b->c, entrance)) {
        return;
    }
    former = lane_groups_instance(roster, entrance->group_id, entrance->instance_id);
    if (former != NULL && former->coordinator.caller != NULL) {
        b->c.call.error_code = ERROR_UNRELEASED_INSTANCE_ID;
        entrance->cause = "another worker with this group.instance.id is still connected";
        return;
    }
    if (former != NULL) {
        member_free(former, QUEUE_DIED);
    }
    struct member *member = member_new(roster, &b->c.call, entrance->group_id, entrance->member_id,
                                       entrance->instance_id);
    member->session_ms = SESSION_MS;
    if (join_lane_subscription(&b->c, entrance, member, &b->request.subscription.owned)) {
        tell(b, member);
    }
}

static void serve_join(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    if (join_awaits_lanes(&b->c)) {
        return;
    }
    struct join entrance = {
        .group_id = b->request.group_id,
        .member_id = b->request.member_id,
        .instance_id = b->request.instance_id,
        .has_pattern = b->request.subscribed_topic_regex.size > 0,
    };
    enter(b, &entrance);
    b->response.error_message = slice_of(entrance.cause);
    queue_request_return(call);
}

static void route_newcomer(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    bool is_pattern_only = b->c.queue_count == 0 && b->request.subscribed_topic_regex.size > 0;
    if (topic_authz_are_ordinary(&b->c) || is_pattern_only) {
        queue_request_pass(call);
        return;
    }
    if (b->request.member_epoch != MEMBER_EPOCH_JOIN) {
        call->error_code = ERROR_FENCED_MEMBER_EPOCH; /* the broker's member, which must rejoin */
    }
    call->founds = true;
    queue_request_visit_group(call, b->request.group_id, serve_join, answer);
}

/* Staying. */

static void stay(struct consumer_heartbeat_req *b, struct member *member)
{
    struct queue_request *call = &b->c.call;
    member_heard(member, call->caller);
    if (b->request.subscribed_topic_regex.size > 0) {
        member_free(member, QUEUE_RECALLED);
        call->error_code = ERROR_UNKNOWN_MEMBER_ID; /* its next join gets the cause */
    } else if (b->c.names == NULL && member_is_due_for_review(member)) {
        b->to_review = member_subscription(member, &call->arena);
    } else if (b->c.names == NULL || join_review(&b->c, member)) {
        /* If lanes have run out, it gets one with a later heartbeat. */
        (void)member_reconcile(member, &b->request.subscription.owned);
        tell(b, member);
    }
}

static void serve_heartbeat(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    struct member *member = lane_groups_identify(&b->c.lanes->roster, call, b->request.group_id,
                                                 b->request.member_id, b->request.instance_id);
    if (member != NULL) {
        stay(b, member);
    }
    queue_request_return(call);
}

static void visit_with_names(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    queue_request_visit_group(call, b->request.group_id, serve_heartbeat, answer);
}

static void review_or_answer(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    if (b->to_review.topics != NULL) {
        topic_authz_resolve(&b->c, b->to_review.topics, b->to_review.topic_count, TOPIC_AUTHZ_FRESH,
                            visit_with_names);
    } else {
        answer(call);
    }
}

/* Leaving. */

static void serve_leave(struct queue_request *call)
{
    struct consumer_heartbeat_req *b = CONTAINER_OF(call, struct consumer_heartbeat_req, c.call);
    struct member *member = lane_groups_identify(&b->c.lanes->roster, call, b->request.group_id,
                                                 b->request.member_id, SLICE_NULL);
    if (member != NULL) {
        member_free(member, QUEUE_LEFT);
        b->response.member_epoch = b->request.member_epoch;
    }
    queue_request_return(call);
}

static void answer_or_pass(struct queue_request *call)
{
    if (call->error_code == ERROR_NONE) {
        answer(call);
    } else {
        queue_request_pass(call);
    }
}

/* A goodbye bears no mark, so it is taken for ours only on a connection that has been here. */
static bool may_be_ours(const struct consumer_group_heartbeat_request *request,
                        struct request_ctx *e)
{
    if (request->member_epoch < MEMBER_EPOCH_JOIN) {
        const struct conn_state *caller = *request_ctx_connection_state(e);
        return caller != NULL && caller->has_visited;
    }
    return request->member_epoch >= MEMBER_EPOCH_MARK || request->subscription.topics != NULL;
}

bool lanes_consumer_heartbeat(struct lanes *lanes, struct request_ctx *e)
{
    struct consumer_group_heartbeat_request request;
    struct reader r = request_ctx_reader(e);
    if (!consumer_group_heartbeat_request_decode(&r, request_ctx_request(e)->header.version,
                                                 request_ctx_arena(e), &request)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    if (!may_be_ours(&request, e)) {
        return false;
    }
    struct consumer_heartbeat_req *b = lane_call_new(lanes, e, sizeof *b);
    b->request = request;
    b->c.call.is_impatient = true;
    queue_request_speak_for(&b->c.call, request.member_id, request.member_epoch);
    const struct subscription *s = &request.subscription;
    if (request.member_epoch < MEMBER_EPOCH_JOIN) {
        queue_request_visit_group(&b->c.call, request.group_id, serve_leave, answer_or_pass);
    } else if (request.member_epoch < MEMBER_EPOCH_MARK) {
        topic_authz_resolve(&b->c, s->topics, s->topic_count, TOPIC_AUTHZ_FRESH, route_newcomer);
    } else if (s->topics != NULL) {
        topic_authz_resolve(&b->c, s->topics, s->topic_count, TOPIC_AUTHZ_FRESH, visit_with_names);
    } else {
        queue_request_visit_group(&b->c.call, request.group_id, serve_heartbeat, review_or_answer);
    }
    return true;
}
