/* ShareGroupHeartbeat. The broker is asked about the subscription with the member's own rights. */
#include "base/wire/share_group_heartbeat.h"
#include "proxy/queues/share/liveness.h"
#include "proxy/queues/share/share_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    REVIEW_MS = 14000, /* every third heartbeat looks for new partitions */
};

struct share_heartbeat_req {
    struct share_request_base base;
    struct share_heartbeat_request request;
    struct share_heartbeat_response response;
    struct topic_ref *asked; /* the subscription, when the broker is to be asked about it */
    size_t asked_count;
    struct topic_index found; /* and what it said */
};

static struct share_heartbeat_req *heartbeat_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct share_heartbeat_req, base.req);
}

static void refuse(struct share_heartbeat_req *heartbeat, enum kafka_error error, const char *cause)
{
    heartbeat->base.req.error_code = (int16_t)error;
    heartbeat->response.error_message = slice_of(cause);
}

static bool needs_review(const struct share_member *member)
{
    uint64_t now_ms = member_now_ms(&member->common);
    bool is_due = now_ms - member->reviewed_ms >= REVIEW_MS;
    for (size_t i = 0; i < member->topic_count; i++) {
        is_due |= member->topics[i].partition_count == 0;
    }
    return is_due;
}

static void list_subscription(struct share_heartbeat_req *heartbeat,
                              const struct share_member *member)
{
    struct arena *arena = &heartbeat->base.req.arena;
    heartbeat->asked_count = member->topic_count;
    heartbeat->asked = arena_array(arena, heartbeat->asked_count, sizeof *heartbeat->asked);
    for (size_t i = 0; i < heartbeat->asked_count; i++) {
        heartbeat->asked[i].name = arena_slice(arena, slice_of(member->topics[i].name));
    }
}

static void admit(struct share_heartbeat_req *heartbeat, struct share_member *member)
{
    if (member == NULL ||
        (heartbeat->found.topics != NULL &&
         !share_member_subscribe(member, heartbeat->found.topics, heartbeat->found.count))) {
        metric_add(heartbeat->base.share->groups.refusals, 1);
        refuse(heartbeat, ERROR_GROUP_MAX_SIZE_REACHED,
               "holdfast has its limit of 65,536 share consumers, or of 262,144 subscriptions");
        if (member != NULL) {
            share_member_leave(member);
        }
        return;
    }
    heartbeat->response.heartbeat_interval_ms =
        liveness_note_heartbeat(member, heartbeat->base.req.conn);
    heartbeat->response.member_epoch = member->epoch;
    if (heartbeat->request.topics != NULL || heartbeat->request.member_epoch != member->epoch) {
        heartbeat->response.assignment =
            share_member_assignment(member, &heartbeat->base.req.arena);
    }
}

/* Java's consumer shows the message of this error, and puts its own in place of that of
 * UNSUPPORTED_VERSION. */
static void refuse_without_id(struct share_heartbeat_req *heartbeat, struct slice topic)
{
    const struct queue_request *req = &heartbeat->base.req;
    refuse(heartbeat, ERROR_INVALID_REQUEST, SHARE_NEEDS_TOPIC_IDS);
    log_warn(req->frontend->env->log, "refused a share consumer",
             log_text("cause", SHARE_NEEDS_TOPIC_IDS),
             log_slice("group", heartbeat->request.group_id), log_slice("topic", topic),
             log_slice("client", req->header->client_id));
}

/* If one of the member's queues is refused, the member is told why, and is a member no more. */
static bool refuse_for_queue(struct share_heartbeat_req *heartbeat, struct share_member *member)
{
    for (const struct share_session *s = member->sessions; s != NULL; s = s->next) {
        for (const struct session_topic *topic = s->topics; topic != NULL; topic = topic->next) {
            struct slice refusal = topic->acquired != NULL
                                       ? queue_handle_refusal(topic->acquired->worker.handle,
                                                              &heartbeat->base.req.arena)
                                       : SLICE_NULL;
            if (refusal.data != NULL) {
                refuse(heartbeat, ERROR_INVALID_REQUEST, (const char *)refusal.data);
                share_member_leave(member);
                return true;
            }
        }
    }
    return false;
}

static const char *find_mistake(const struct share_heartbeat_request *request)
{
    if (!share_member_id_is_usable(request->member_id)) {
        return "a member id must have 1 to 255 bytes, and no NUL";
    }
    if (request->member_epoch < SHARE_MEMBER_LEAVES) {
        return "the member's epoch is below -1";
    }
    if (request->member_epoch == SHARE_MEMBER_JOINS && request->topic_count == 0) {
        return "a member that joins must name its topics";
    }
    if (request->topic_count > SHARE_TOPICS_MAX) {
        return "a member subscribes to more than 256 topics";
    }
    for (size_t i = 0; i < request->topic_count; i++) {
        if (request->topics[i].name.size > TOPIC_NAME_BYTES_MAX) {
            return "a topic's name is longer than 249 bytes";
        }
    }
    return NULL;
}

static queue_request_fn on_admitted, after_dispatch, serve_heartbeat, respond;
static void on_topics(void *context, const struct metadata_response *topics);

void share_heartbeat(struct share *share, struct request_ctx *ctx)
{
    struct share_heartbeat_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!share_group_heartbeat_request_decode(&r, request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    /* Until it is known who runs the group, the broker's members carry on and nobody joins. */
    enum served_by served_by = share_served_by(share, ctx, request.group_id);
    bool was_ours = request.member_epoch >= SHARE_MEMBER_EPOCH_FIRST &&
                    request.member_epoch <= SHARE_MEMBER_EPOCH_LAST;
    if (!was_ours &&
        (served_by == SERVED_BY_BROKER ||
         (served_by == SERVED_BY_UNKNOWN && request.member_epoch != SHARE_MEMBER_JOINS))) {
        share_relay(ctx);
        return;
    }
    struct share_heartbeat_req *heartbeat = share_request_new(share, ctx, sizeof *heartbeat);
    heartbeat->request = request;
    if (served_by == SERVED_BY_HOLDFAST) {
        heartbeat->base.req.creates_group = true;
        queue_request_admit(&heartbeat->base.req, request.group_id, on_admitted);
        return;
    }
    if (served_by == SERVED_BY_BROKER) {
        refuse(heartbeat, ERROR_UNKNOWN_MEMBER_ID, "the cluster now runs this group: join again");
    } else {
        refuse(heartbeat, ERROR_COORDINATOR_LOAD_IN_PROGRESS, "holdfast has yet to read its store");
    }
    respond(&heartbeat->base.req);
}

static void on_admitted(struct queue_request *req)
{
    struct share_heartbeat_req *heartbeat = heartbeat_of(req);
    const char *mistake = find_mistake(&heartbeat->request);
    if (req->error_code == ERROR_NONE && mistake != NULL) {
        refuse(heartbeat, ERROR_INVALID_REQUEST, mistake);
    }
    if (heartbeat->request.topics != NULL &&
        heartbeat->request.member_epoch != SHARE_MEMBER_LEAVES) {
        heartbeat->asked = heartbeat->request.topics;
        heartbeat->asked_count = heartbeat->request.topic_count;
        after_dispatch(req);
    } else {
        queue_request_dispatch(req, serve_heartbeat, after_dispatch);
    }
}

static void after_dispatch(struct queue_request *req)
{
    struct share_heartbeat_req *heartbeat = heartbeat_of(req);
    if (req->error_code == ERROR_NONE && heartbeat->asked != NULL) {
        probe_topics(req->ctx, heartbeat->asked, heartbeat->asked_count, on_topics, heartbeat);
    } else {
        respond(req);
    }
}

static void on_topics(void *context, const struct metadata_response *topics)
{
    struct share_heartbeat_req *heartbeat = context;
    if (topics == NULL) {
        queue_request_abort(&heartbeat->base.req,
                            "the broker did not describe a share consumer's topics");
        return;
    }
    heartbeat->found = topic_index_of(topics, false, &heartbeat->base.req.arena);
    for (size_t i = 0; i < topics->topic_count; i++) {
        const struct metadata_topic *topic = &topics->topics[i];
        if (topic->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
            refuse(heartbeat, ERROR_TOPIC_AUTHORIZATION_FAILED, NULL);
        } else if (topic->error_code == ERROR_NONE && uuid_is_zero(topic->topic_id)) {
            refuse_without_id(heartbeat, topic->name);
        }
    }
    queue_request_dispatch(&heartbeat->base.req, serve_heartbeat, respond);
}

static void serve_heartbeat(struct queue_request *req)
{
    struct share_heartbeat_req *heartbeat = heartbeat_of(req);
    const struct share_heartbeat_request *request = &heartbeat->request;
    struct share_groups *groups = &heartbeat->base.share->groups;
    struct share_member *member = share_member_find(groups, request->group_id, request->member_id);
    if (request->member_epoch == SHARE_MEMBER_JOINS) {
        admit(heartbeat, share_member_get(groups, req, request->group_id, request->member_id));
    } else if (member == NULL || member->epoch == 0) {
        refuse(heartbeat, ERROR_UNKNOWN_MEMBER_ID, "the group has no such member: join again");
    } else if (request->member_epoch == SHARE_MEMBER_LEAVES) {
        share_member_leave(member);
        heartbeat->response.member_epoch = SHARE_MEMBER_LEAVES;
    } else if (request->member_epoch != member->epoch &&
               request->member_epoch != member->epoch - 1) {
        refuse(heartbeat, ERROR_FENCED_MEMBER_EPOCH,
               "the member's epoch is not its last: join again");
    } else if (heartbeat->found.topics == NULL && needs_review(member)) {
        list_subscription(heartbeat, member);
    } else if (!refuse_for_queue(heartbeat, member)) {
        admit(heartbeat, member);
    }
    queue_request_return(req);
}

static void respond(struct queue_request *req)
{
    struct share_heartbeat_response *response = &heartbeat_of(req)->response;
    response->error_code = req->error_code;
    response->member_id = heartbeat_of(req)->request.member_id;
    if (response->heartbeat_interval_ms == 0) {
        response->heartbeat_interval_ms = SHARE_HEARTBEAT_INTERVAL_MS;
    }
    share_group_heartbeat_response_encode(response, req->header->version, &req->response);
    queue_request_respond(req);
}
