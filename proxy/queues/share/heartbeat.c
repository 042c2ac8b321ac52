/* ShareGroupHeartbeat. The broker is asked about the subscription with the member's own rights. */
#include "proxy/queues/share/share_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    HEARTBEAT_INTERVAL_MS = 5000,
    REVIEW_MS = 14000, /* every third heartbeat looks for new partitions */
};

struct share_heartbeat_req {
    struct share_call c;
    struct share_heartbeat_request request;
    struct share_heartbeat_response response;
    struct topic_ref *asked; /* the subscription, when the broker is to be asked about it */
    size_t asked_count;
    struct topic_index found; /* and what it said */
};

static struct share_heartbeat_req *beating_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct share_heartbeat_req, c.call);
}

static void refuse(struct share_heartbeat_req *b, enum kafka_error error, const char *cause)
{
    b->c.call.error_code = (int16_t)error;
    b->response.error_message = slice_of(cause);
}

static bool needs_review(const struct share_member *sharer)
{
    uint64_t now_ms = runner_now_ms(sharer->team->teams->supplies.runner);
    bool is_due = now_ms - sharer->reviewed_ms >= REVIEW_MS;
    for (size_t i = 0; i < sharer->topic_count; i++) {
        is_due |= sharer->topics[i].partition_count == 0;
    }
    return is_due;
}

static void list_subscription(struct share_heartbeat_req *b, const struct share_member *sharer)
{
    struct arena *arena = &b->c.call.arena;
    b->asked_count = sharer->topic_count;
    b->asked = arena_array(arena, b->asked_count, sizeof *b->asked);
    for (size_t i = 0; i < b->asked_count; i++) {
        b->asked[i].name = arena_slice(arena, slice_of(sharer->topics[i].name));
    }
}

static void admit(struct share_heartbeat_req *b, struct share_member *sharer)
{
    if (sharer == NULL || (b->found.topics != NULL &&
                           !share_member_subscribe(sharer, b->found.topics, b->found.count))) {
        metric_add(b->c.share->teams.refusals, 1);
        refuse(b, ERROR_GROUP_MAX_SIZE_REACHED,
               "holdfast has its limit of 65,536 share consumers, or of 262,144 subscriptions");
        if (sharer != NULL) {
            share_member_resign(sharer);
        }
        return;
    }
    share_member_heard(sharer);
    b->response.member_epoch = sharer->epoch;
    if (b->request.topics != NULL || b->request.member_epoch != sharer->epoch) {
        b->response.assignment = share_member_assignment(sharer, &b->c.call.arena);
    }
}

static void serve_heartbeat(struct queue_request *call)
{
    struct share_heartbeat_req *b = beating_of(call);
    const struct share_heartbeat_request *request = &b->request;
    struct share_groups *teams = &b->c.share->teams;
    struct share_member *sharer =
        share_groups_find_share_member(teams, request->group_id, request->member_id);
    if (request->member_epoch == SHARE_MEMBER_JOINS) {
        admit(b, share_member_get(teams, call, request->group_id, request->member_id));
    } else if (sharer == NULL || sharer->epoch == 0) {
        refuse(b, ERROR_UNKNOWN_MEMBER_ID, "the group has no such member: join again");
    } else if (request->member_epoch == SHARE_MEMBER_LEAVES) {
        share_member_resign(sharer);
        b->response.member_epoch = SHARE_MEMBER_LEAVES;
    } else if (request->member_epoch != sharer->epoch &&
               request->member_epoch != sharer->epoch - 1) {
        refuse(b, ERROR_FENCED_MEMBER_EPOCH, "the member's epoch is not its last: join again");
    } else if (b->found.topics == NULL && needs_review(sharer)) {
        list_subscription(b, sharer);
    } else {
        admit(b, sharer);
    }
    queue_request_return(call);
}

static void answer(struct queue_request *call)
{
    struct share_heartbeat_response *response = &beating_of(call)->response;
    response->error_code = call->error_code;
    response->member_id = beating_of(call)->request.member_id;
    response->heartbeat_interval_ms = HEARTBEAT_INTERVAL_MS;
    share_group_heartbeat_response_encode(response, call->header->version, &call->answer);
    queue_request_answer(call);
}

/* Java's consumer shows the message of this error, and puts its own in place of that of
 * UNSUPPORTED_VERSION. */
static void refuse_without_id(struct share_heartbeat_req *b, struct slice topic)
{
    const struct queue_request *call = &b->c.call;
    refuse(b, ERROR_INVALID_REQUEST, SHARE_NEEDS_TOPIC_IDS);
    log_warn(call->doorway->env->log, "refused a share consumer",
             log_text("cause", SHARE_NEEDS_TOPIC_IDS), log_slice("group", b->request.group_id),
             log_slice("topic", topic), log_slice("client", call->header->client_id));
}

static void on_topics(void *context, const struct metadata_response *topics)
{
    struct share_heartbeat_req *b = context;
    if (topics == NULL) {
        queue_request_abort(&b->c.call, "the broker did not describe a share consumer's topics");
        return;
    }
    b->found = topic_index_of(topics, false, &b->c.call.arena);
    for (size_t i = 0; i < topics->topic_count; i++) {
        const struct metadata_topic *topic = &topics->topics[i];
        if (topic->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
            refuse(b, ERROR_TOPIC_AUTHORIZATION_FAILED, NULL);
        } else if (topic->error_code == ERROR_NONE && uuid_is_zero(topic->topic_id)) {
            refuse_without_id(b, topic->name);
        }
    }
    queue_request_visit(&b->c.call, serve_heartbeat, answer);
}

static void after_visit(struct queue_request *call)
{
    struct share_heartbeat_req *b = beating_of(call);
    if (call->error_code == ERROR_NONE && b->asked != NULL) {
        probe_topics(call->exchange, b->asked, b->asked_count, on_topics, b);
    } else {
        answer(call);
    }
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

static void on_admitted(struct queue_request *call)
{
    struct share_heartbeat_req *b = beating_of(call);
    const char *mistake = find_mistake(&b->request);
    if (call->error_code == ERROR_NONE && mistake != NULL) {
        refuse(b, ERROR_INVALID_REQUEST, mistake);
    }
    if (b->request.topics != NULL && b->request.member_epoch != SHARE_MEMBER_LEAVES) {
        b->asked = b->request.topics;
        b->asked_count = b->request.topic_count;
        after_visit(call);
    } else {
        queue_request_visit(call, serve_heartbeat, after_visit);
    }
}

void share_heartbeat(struct share *share, struct request_ctx *e)
{
    struct share_heartbeat_request request;
    struct reader r = request_ctx_reader(e);
    if (!share_group_heartbeat_request_decode(&r, request_ctx_arena(e), &request)) {
        request_ctx_abort_malformed(e, &r);
        return;
    }
    /* Until the keeper is known, the broker's members carry on and nobody joins. */
    enum served_by keeper = share_keeper(share, e, request.group_id);
    bool was_ours = request.member_epoch >= SHARE_MEMBER_EPOCH_FIRST &&
                    request.member_epoch <= SHARE_MEMBER_EPOCH_LAST;
    if (!was_ours && (keeper == SERVED_BY_BROKER || (keeper == SERVED_BY_UNKNOWN &&
                                                     request.member_epoch != SHARE_MEMBER_JOINS))) {
        share_relay(e);
        return;
    }
    struct share_heartbeat_req *b = share_call_new(share, e, sizeof *b);
    b->request = request;
    if (keeper == SERVED_BY_HOLDFAST) {
        b->c.call.founds = true;
        queue_request_admit(&b->c.call, request.group_id, on_admitted);
        return;
    }
    if (keeper == SERVED_BY_BROKER) {
        refuse(b, ERROR_UNKNOWN_MEMBER_ID, "the cluster now runs this group: join again");
    } else {
        refuse(b, ERROR_COORDINATOR_LOAD_IN_PROGRESS, "holdfast has yet to read its store");
    }
    answer(&b->c.call);
}
