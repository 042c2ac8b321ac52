/* The consumer group protocol of KIP-848, in which one heartbeat joins, assigns and leaves. */
#include "base/wire/consumer_group_heartbeat.h"
#include "base/wire/consumer_protocol.h"
#include "proxy/queues/lanes/lanes_internal.h"

enum {
    HEARTBEAT_INTERVAL_MS = 2000, /* also the longest that a worker waits for a new lane */
    SESSION_MS = 45000,           /* as a broker's default */
};

struct consumer_heartbeat_req {
    struct lanes_request base;
    struct consumer_group_heartbeat_request request;
    struct consumer_group_heartbeat_response response;
    struct subscription to_review;
};

static void fill_response(struct consumer_heartbeat_req *heartbeat,
                          const struct lane_member *member)
{
    struct arena *arena = &heartbeat->base.req.arena;
    /* From version 1 the client has chosen its id. librdkafka would read an echo of it on into the
     * epoch that follows, whose first byte is zero only at a broker. */
    if (heartbeat->base.req.header->version == 0 || heartbeat->request.member_id.size == 0) {
        heartbeat->response.member_id = arena_slice(arena, slice_of(member->common.id));
    }
    heartbeat->response.member_epoch = member->epoch;
    if (member->epoch != heartbeat->request.member_epoch) {
        heartbeat->response.assignment = member_assignment(member, arena);
    }
}

/* A heartbeat that leaves bears no mark, so it is taken for ours only on a connection that has used
 * lanes. */
static bool may_be_ours(const struct consumer_group_heartbeat_request *request,
                        struct request_ctx *ctx)
{
    if (request->member_epoch < MEMBER_EPOCH_JOIN) {
        const struct conn_state *conn = *request_ctx_connection_state(ctx);
        return conn != NULL && conn->has_dispatched;
    }
    return request->member_epoch >= MEMBER_EPOCH_MARK || request->subscription.topics != NULL;
}

static queue_request_fn route_join, serve_join, serve_heartbeat, review_or_respond,
    dispatch_reviewed, serve_leave, respond_or_pass, respond;
static void join_group(struct consumer_heartbeat_req *heartbeat, struct join_attempt *attempt);
static void heartbeat_member(struct consumer_heartbeat_req *heartbeat, struct lane_member *member);

bool lanes_consumer_heartbeat(struct lanes *lanes, struct request_ctx *ctx)
{
    struct consumer_group_heartbeat_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!consumer_group_heartbeat_request_decode(&r, request_ctx_request(ctx)->header.version,
                                                 request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    if (!may_be_ours(&request, ctx)) {
        return false;
    }
    struct consumer_heartbeat_req *heartbeat = lanes_request_new(lanes, ctx, sizeof *heartbeat);
    heartbeat->request = request;
    heartbeat->base.req.is_impatient = true;
    queue_request_set_member(&heartbeat->base.req, request.member_id, request.member_epoch);
    const struct subscription *s = &request.subscription;
    if (request.member_epoch < MEMBER_EPOCH_JOIN) {
        queue_request_dispatch_group(&heartbeat->base.req, request.group_id, serve_leave,
                                     respond_or_pass);
    } else if (request.member_epoch < MEMBER_EPOCH_MARK) {
        queue_topics_resolve(&heartbeat->base, s->topics, s->topic_count, RESOLVE_FRESH,
                             route_join);
    } else if (s->topics != NULL) {
        queue_topics_resolve(&heartbeat->base, s->topics, s->topic_count, RESOLVE_FRESH,
                             dispatch_reviewed);
    } else {
        queue_request_dispatch_group(&heartbeat->base.req, request.group_id, serve_heartbeat,
                                     review_or_respond);
    }
    return true;
}

static void route_join(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    bool is_pattern_only =
        heartbeat->base.queue_count == 0 && heartbeat->request.subscribed_topic_regex.size > 0;
    if (names_are_ordinary(&heartbeat->base) || is_pattern_only) {
        queue_request_pass(req);
        return;
    }
    if (heartbeat->request.member_epoch != MEMBER_EPOCH_JOIN) {
        req->error_code = ERROR_FENCED_MEMBER_EPOCH; /* the broker's member, which must rejoin */
    }
    req->creates_group = true;
    queue_request_dispatch_group(req, heartbeat->request.group_id, serve_join, respond);
}

static void serve_join(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    if (join_awaits_lanes(&heartbeat->base)) {
        return;
    }
    struct join_attempt attempt = {
        .group_id = heartbeat->request.group_id,
        .member_id = heartbeat->request.member_id,
        .instance_id = heartbeat->request.instance_id,
        .has_pattern = heartbeat->request.subscribed_topic_regex.size > 0,
    };
    join_group(heartbeat, &attempt);
    heartbeat->response.error_message = slice_of(attempt.cause);
    queue_request_return(req);
}

static void join_group(struct consumer_heartbeat_req *heartbeat, struct join_attempt *attempt)
{
    struct lane_groups *groups = &heartbeat->base.lanes->groups;
    lane_member_end_long_job(heartbeat->base.req.conn, attempt->group_id);
    struct lane_member *former = lane_member_find(groups, attempt->group_id, attempt->member_id);
    if (former != NULL) {
        lane_member_free(former, QUEUE_LEFT);
    }
    if (!join_check(&heartbeat->base, attempt)) {
        return;
    }
    former = lane_member_find_static(groups, attempt->group_id, attempt->instance_id);
    if (former != NULL && former->coordinator.conn != NULL && !former->has_left) {
        heartbeat->base.req.error_code = ERROR_UNRELEASED_INSTANCE_ID;
        attempt->cause = "another worker with this group.instance.id is still connected";
        return;
    }
    if (former != NULL) {
        lane_member_free(former, QUEUE_DIED);
    }
    struct lane_member *member = lane_member_new(groups, &heartbeat->base.req, attempt->group_id,
                                                 attempt->member_id, attempt->instance_id);
    member->session_ms = SESSION_MS;
    member->max_poll_ms = (uint64_t)heartbeat->request.rebalance_timeout_ms;
    member->library = client_library_of(slice_of(heartbeat->base.req.peer->software), SLICE_NULL);
    if (join_subscribe(&heartbeat->base, attempt, member, &heartbeat->request.subscription.owned)) {
        fill_response(heartbeat, member);
    }
}

static void serve_heartbeat(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    struct lane_member *member =
        lane_member_identify(&heartbeat->base.lanes->groups, req, heartbeat->request.group_id,
                             heartbeat->request.member_id, heartbeat->request.instance_id);
    if (member != NULL) {
        heartbeat_member(heartbeat, member);
    }
    queue_request_return(req);
}

static void heartbeat_member(struct consumer_heartbeat_req *heartbeat, struct lane_member *member)
{
    struct queue_request *req = &heartbeat->base.req;
    lane_member_refresh(member, req->conn);
    heartbeat->response.error_message = lanes_refusal(member, &req->arena);
    if (heartbeat->response.error_message.data != NULL) {
        lane_member_free(member, QUEUE_RECALLED);
        req->error_code = ERROR_INVALID_REQUEST;
    } else if (heartbeat->request.subscribed_topic_regex.size > 0) {
        lane_member_free(member, QUEUE_RECALLED);
        req->error_code = ERROR_UNKNOWN_MEMBER_ID; /* its next join gets the cause */
    } else if (heartbeat->base.names == NULL && lane_member_is_due_for_review(member)) {
        heartbeat->to_review = member_subscription(member, &req->arena);
    } else if (heartbeat->base.names == NULL || join_review(&heartbeat->base, member)) {
        lane_member_note_heartbeat(member);
        /* If lanes have run out, it gets one with a later heartbeat. */
        (void)lane_member_reconcile(member, &heartbeat->request.subscription.owned);
        fill_response(heartbeat, member);
    }
}

static void review_or_respond(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    if (heartbeat->to_review.topics != NULL) {
        queue_topics_resolve(&heartbeat->base, heartbeat->to_review.topics,
                             heartbeat->to_review.topic_count, RESOLVE_FRESH, dispatch_reviewed);
    } else {
        respond(req);
    }
}

static void dispatch_reviewed(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    queue_request_dispatch_group(req, heartbeat->request.group_id, serve_heartbeat, respond);
}

static void serve_leave(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    struct lane_member *member =
        lane_member_identify(&heartbeat->base.lanes->groups, req, heartbeat->request.group_id,
                             heartbeat->request.member_id, SLICE_NULL);
    if (member != NULL) {
        lane_member_leave(member, req->conn);
        heartbeat->response.member_epoch = heartbeat->request.member_epoch;
    }
    queue_request_return(req);
}

static void respond_or_pass(struct queue_request *req)
{
    if (req->error_code == ERROR_NONE) {
        respond(req);
    } else {
        queue_request_pass(req);
    }
}

static void respond(struct queue_request *req)
{
    struct consumer_heartbeat_req *heartbeat =
        CONTAINER_OF(req, struct consumer_heartbeat_req, base.req);
    /* Clients show the message of only some errors under this protocol. */
    heartbeat->response.error_code = req->error_code;
    if (req->error_code == ERROR_INVALID_TOPIC_EXCEPTION) {
        heartbeat->response.error_code = ERROR_INVALID_REQUEST;
    }
    heartbeat->response.heartbeat_interval_ms = HEARTBEAT_INTERVAL_MS;
    consumer_group_heartbeat_response_encode(&heartbeat->response, req->header->version,
                                             &req->response);
    queue_request_respond(req);
}
