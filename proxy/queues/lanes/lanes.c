#include "base/wire/produce.h"
#include "proxy/queues/lanes/lanes_internal.h"

enum screen {
    SCREEN_NONE,
    SCREEN_MARKS,   /* it cannot be ours unless its bytes hold the suffix or an id of ours */
    SCREEN_MEMBERS, /* nor while the front end has no members */
};

static const struct route {
    lanes_handler *handler;
    enum screen screen;
} routes[API_KEY_COUNT] = {
    [API_METADATA] = {lanes_metadata, SCREEN_MARKS},
    [API_DESCRIBE_TOPIC_PARTITIONS] = {lanes_describe_partitions, SCREEN_MARKS},
    [API_CREATE_TOPICS] = {lanes_topic_admin, SCREEN_MARKS},
    [API_CREATE_PARTITIONS] = {lanes_topic_admin, SCREEN_MARKS},
    [API_DESCRIBE_CONFIGS] = {lanes_topic_admin, SCREEN_MARKS},
    [API_ALTER_CONFIGS] = {lanes_topic_admin, SCREEN_MARKS},
    [API_INCREMENTAL_ALTER_CONFIGS] = {lanes_topic_admin, SCREEN_MARKS},
    [API_JOIN_GROUP] = {lanes_join, SCREEN_MARKS},
    [API_SYNC_GROUP] = {lanes_sync, SCREEN_MARKS},
    [API_HEARTBEAT] = {lanes_heartbeat, SCREEN_MARKS},
    [API_LEAVE_GROUP] = {lanes_leave, SCREEN_NONE},
    [API_CONSUMER_GROUP_HEARTBEAT] = {lanes_consumer_heartbeat, SCREEN_NONE},
    [API_FETCH] = {lanes_fetch, SCREEN_MARKS},
    [API_OFFSET_COMMIT] = {lanes_commit, SCREEN_MARKS},
    [API_TXN_OFFSET_COMMIT] = {lanes_txn_commit, SCREEN_MARKS},
    [API_OFFSET_FETCH] = {lanes_offset_fetch, SCREEN_MARKS},
    [API_LIST_OFFSETS] = {lanes_list_offsets, SCREEN_MARKS},
    [API_DESCRIBE_GROUPS] = {lanes_describe_groups, SCREEN_MEMBERS},
    [API_CONSUMER_GROUP_DESCRIBE] = {lanes_describe_consumers, SCREEN_MEMBERS},
    [API_LIST_GROUPS] = {lanes_list_groups, SCREEN_MEMBERS},
};

struct lanes *lanes_new(struct frontend_ctx *frontend)
{
    const struct settings *settings = settings_acquire(frontend->env->settings);
    struct lanes *lanes = NULL;
    if (settings->queues.lane_suffix != NULL) {
        lanes = mem_alloc(sizeof *lanes);
        lanes->frontend = frontend;
        lanes->suffix = mem_string(settings->queues.lane_suffix);
        lanes->lane_count = settings->queues.lane_count;
        lanes->topic_ids = topic_ids_new();
        lane_groups_init(&lanes->groups, frontend, lanes->lane_count);
    }
    settings_release(settings);
    return lanes;
}

void lanes_start(struct lanes *lanes)
{
    shown_lanes_start(lanes->groups.assignments.shown);
}

void lanes_free(struct lanes *lanes)
{
    if (lanes != NULL) {
        lane_groups_fini(&lanes->groups);
        topic_ids_free(lanes->topic_ids);
        free(lanes->suffix);
        free(lanes);
    }
}

void lanes_evict(struct lanes *lanes, struct slice group_id)
{
    for (struct group *group; (group = group_find(&lanes->groups.table, group_id)) != NULL;) {
        lane_member_free(lane_member_of(group->members), QUEUE_RECALLED);
    }
    former_lanes_forget_group(&lanes->groups.assignments.former, group_id);
}

static bool holds(struct slice body, const char *text)
{
    return body.size > 0 && memmem(body.data, body.size, text, strlen(text)) != NULL;
}

bool lanes_take(struct lanes *lanes, struct request_ctx *ctx)
{
    const struct request *request = request_ctx_request(ctx);
    const struct route *route = &routes[request->header.api_key];
    if (route->handler == NULL) {
        return false;
    }
    /* MEMBER_ID_MARK contains the other mark. */
    if (route->screen == SCREEN_MARKS && !holds(request->body, lanes->suffix) &&
        !holds(request->body, QUEUE_TOPIC_ID_MARK)) {
        return false;
    }
    if (route->screen == SCREEN_MEMBERS && lanes->groups.table.member_count == 0) {
        return false;
    }
    return route->handler(lanes, ctx);
}

void *lanes_request_new(struct lanes *lanes, struct request_ctx *ctx, size_t size)
{
    struct lanes_request *lanes_req = arena_array(request_ctx_arena(ctx), 1, size);
    queue_request_init(&lanes_req->req, lanes->frontend, ctx);
    lanes_req->lanes = lanes;
    return lanes_req;
}

/* A worker's lanes all have one owner, so the first that it may read stands for the rest. */
void lanes_route(struct lanes_request *lanes_req, const struct topic_list *list,
                 struct route_key key, queue_request_fn *next)
{
    for (size_t i = 0; i < list->topic_count; i++) {
        const struct topic_entry *topic = &list->topics[i];
        if (topic->partition_count > 0 && topic->partitions[0].error_code == ERROR_NONE) {
            key.kind = ROUTE_KEY_LANE;
            key.id = lanes_req->names[i].id;
            key.lane = topic->partitions[0].index;
            queue_request_route(&lanes_req->req, key, next);
            return;
        }
    }
    next(&lanes_req->req);
}

void lanes_report(const struct lanes_request *lanes_req, const char *cause, struct slice group,
                  struct slice topic)
{
    metric_add(lanes_req->lanes->groups.refusals, 1);
    log_warn(lanes_req->lanes->frontend->env->log, "refused a worker's request",
             log_text("cause", cause), log_slice("group", group), log_slice("topic", topic),
             log_slice("client", lanes_req->req.header->client_id),
             log_text("address", lanes_req->req.peer->address));
}

static bool refuse_produce(void *context, struct produce_outcome *outcome)
{
    static const char cause[] =
        "a queue topic is only read: produce to the name without its suffix";
    struct lanes *lanes = context;
    if (outcome->error_code != ERROR_UNKNOWN_TOPIC_OR_PARTITION &&
        outcome->error_code != ERROR_UNKNOWN_TOPIC_ID) {
        return false;
    }
    /* A real topic is also unknown for a moment when it is new, but has no id of ours. */
    struct arena arena = {0};
    struct uuid id =
        outcome->topic.data != NULL ? queue_topic_id(outcome->topic) : outcome->topic_id;
    struct slice name = topic_ids_name(lanes->topic_ids, id, &arena);
    if (name.data != NULL) {
        outcome->error_code = ERROR_INVALID_TOPIC_EXCEPTION;
        outcome->error_message = slice_of(cause);
        metric_add(lanes->groups.refusals, 1);
        log_warn(lanes->frontend->env->log, "refused a write", log_text("cause", cause),
                 log_slice("topic", name));
    }
    arena_fini(&arena);
    return outcome->error_code == ERROR_INVALID_TOPIC_EXCEPTION;
}

bool lanes_amend_produce(struct lanes *lanes, int16_t version, struct slice body,
                         struct buffer *out)
{
    struct reader r = api_reader(API_PRODUCE, version, body);
    return produce_response_amend(&r, version, refuse_produce, lanes, out);
}
