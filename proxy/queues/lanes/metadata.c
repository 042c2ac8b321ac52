/*
 * Describes queue topics to clients that ask for them by name or id. A listing of all topics
 * leaves them out, or a subscription to `orders.*` would enrol as a worker by accident.
 */
#include "base/wire/describe_topic_partitions.h"
#include "proxy/queues/lanes/lanes_internal.h"

struct metadata_req {
    struct lanes_request base;
    struct metadata_request request;
    size_t forwarded_count;
    struct metadata_partition *lanes; /* the same for every queue topic */
    struct resolved_name **ours;      /* each once, by id */
    size_t our_count;
    size_t described_count;
};

static int by_id(const void *left, const void *right)
{
    const struct resolved_name *a = *(struct resolved_name *const *)left;
    const struct resolved_name *b = *(struct resolved_name *const *)right;
    return memcmp(a->id.bytes, b->id.bytes, sizeof a->id.bytes);
}

/* The broker can say as well as we can that an id is unknown, and creates nothing for it. */
static bool is_ours(const struct resolved_name *name)
{
    return name->kind == NAME_QUEUE || (name->kind == NAME_ABSENT && !name->was_given_by_id);
}

static void gather(struct metadata_req *query)
{
    struct lanes_request *lanes_req = &query->base;
    size_t count = 0;
    query->ours = arena_array(&lanes_req->req.arena, lanes_req->name_count, sizeof *query->ours);
    for (size_t i = 0; i < lanes_req->name_count; i++) {
        if (is_ours(&lanes_req->names[i])) {
            query->ours[count++] = &lanes_req->names[i];
        }
    }
    qsort(query->ours, count, sizeof *query->ours, by_id);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || by_id(&query->ours[i], &query->ours[query->our_count - 1]) != 0) {
            query->ours[query->our_count++] = query->ours[i];
        }
    }
}

static struct metadata_partition *lay_out_lanes(struct lanes_request *lanes_req)
{
    size_t broker_count = lanes_req->layout.broker_count;
    struct arena *arena = &lanes_req->req.arena;
    struct metadata_partition *lanes =
        arena_array(arena, lanes_req->lanes->lane_count, sizeof *lanes);
    for (size_t i = 0; i < lanes_req->lanes->lane_count; i++) {
        if (i < broker_count) {
            lanes[i].leader_id = lanes_req->node_ids[i];
            lanes[i].leader_epoch = -1; /* so that clients do not validate their positions */
            lanes[i].replica_nodes = int32_list_of(arena, &lanes_req->node_ids[i], 1);
            lanes[i].isr_nodes = lanes[i].replica_nodes;
        } else {
            lanes[i] = lanes[i % broker_count];
        }
        lanes[i].partition_index = (int32_t)i;
    }
    return lanes;
}

static size_t count_shown(const struct lanes_request *lanes_req, const struct resolved_name *name)
{
    struct slice software = slice_of(lanes_req->req.peer->software);
    return client_library_of(software, SLICE_NULL).is_shown_few_lanes
               ? shown_lanes_count(lanes_req->lanes->groups.assignments.shown, name->topic)
               : lanes_req->lanes->lane_count;
}

static struct metadata_topic describe(struct metadata_req *query, const struct resolved_name *name)
{
    struct lanes_request *lanes_req = &query->base;
    struct metadata_topic topic = {
        .name = name->text,
        .topic_authorized_operations = OPERATIONS_OMITTED,
    };
    if (name->kind != NAME_QUEUE) {
        topic.error_code = name->error_code;
    } else if (!lanes_req->req.frontend->is_open || lanes_req->layout.broker_count == 0) {
        topic.error_code = ERROR_LEADER_NOT_AVAILABLE;
    } else if (++query->described_count > QUEUE_TOPICS_MAX) {
        topic.error_code = ERROR_INVALID_TOPIC_EXCEPTION;
        lanes_report(lanes_req, "a request names more than 256 queue topics", SLICE_NULL,
                     name->text);
    } else {
        query->lanes = query->lanes != NULL ? query->lanes : lay_out_lanes(lanes_req);
        topic.topic_id = name->id;
        topic.partitions = query->lanes;
        topic.partition_count = count_shown(lanes_req, name);
        if (query->request.include_topic_authorized_operations) {
            topic.topic_authorized_operations =
                name->operations & (1 << ACL_READ | 1 << ACL_DESCRIBE);
        }
    }
    return topic;
}

static queue_request_fn forward_metadata;
static void on_metadata(void *context, const struct slice *body);

bool lanes_metadata(struct lanes *lanes, struct request_ctx *ctx)
{
    struct metadata_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!metadata_request_decode(&r, request_ctx_request(ctx)->header.version,
                                 request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct metadata_req *query = lanes_request_new(lanes, ctx, sizeof *query);
    query->request = request;
    queue_topics_resolve(&query->base, request.topics, request.topic_count, RESOLVE_FRESH,
                         forward_metadata);
    return true;
}

/* Our names are left out, or the broker would auto-create them, and the real topics would win. */
static void forward_metadata(struct queue_request *req)
{
    struct metadata_req *query = CONTAINER_OF(req, struct metadata_req, base.req);
    gather(query);
    if (query->our_count == 0) {
        queue_request_pass(req);
        return;
    }
    for (size_t i = 0; i < query->base.name_count; i++) {
        if (!is_ours(&query->base.names[i])) {
            query->request.topics[query->forwarded_count++] = query->request.topics[i];
        }
    }
    query->request.topic_count = query->forwarded_count;
    struct buffer body = {0};
    metadata_request_encode(&query->request, req->header->version, &body);
    request_ctx_forward(req->ctx, buffer_slice(&body), on_metadata, query);
    buffer_fini(&body);
}

static void on_metadata(void *context, const struct slice *body)
{
    struct metadata_req *query = context;
    struct queue_request *req = &query->base.req;
    struct metadata_response response;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return;
    }
    if (!metadata_response_decode(&r, req->header->version, &req->arena, &response)) {
        queue_request_abort(req, r.error);
        return;
    }
    /* Version 0 takes a request for no topics as one for all. */
    size_t count = query->forwarded_count > 0 ? response.topic_count : 0;
    struct metadata_topic *topics =
        arena_array(&req->arena, count + query->our_count, sizeof *topics);
    memcpy(topics, response.topics, count * sizeof *topics);
    for (size_t i = 0; i < query->our_count; i++) {
        topics[count++] = describe(query, query->ours[i]);
    }
    response.topics = topics;
    response.topic_count = count;
    metadata_response_encode(&response, req->header->version, &req->response);
    queue_request_respond(req);
}

static bool replace_topic(void *context, struct metadata_topic *topic)
{
    struct metadata_req *query = context;
    const struct resolved_name *key = &(struct resolved_name){.id = queue_topic_id(topic->name)};
    struct resolved_name **found =
        bsearch(&key, query->ours, query->our_count, sizeof *query->ours, by_id);
    if (found != NULL) {
        *topic = describe(query, *found);
    }
    return found != NULL;
}

static queue_request_fn forward_partitions;
static void on_partitions(void *context, const struct slice *body);

bool lanes_describe_partitions(struct lanes *lanes, struct request_ctx *ctx)
{
    struct topic_ref *topics = NULL;
    size_t count = 0;
    struct reader r = request_ctx_reader(ctx);
    if (!describe_topic_partitions_request_decode(&r, request_ctx_arena(ctx), &topics, &count)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct metadata_req *query = lanes_request_new(lanes, ctx, sizeof *query);
    query->request.include_topic_authorized_operations = true;
    queue_topics_resolve(&query->base, topics, count, RESOLVE_FRESH, forward_partitions);
    return true;
}

/* This request creates nothing, so it goes as it is, and the broker keeps its paging right. */
static void forward_partitions(struct queue_request *req)
{
    struct metadata_req *query = CONTAINER_OF(req, struct metadata_req, base.req);
    if (query->base.queue_count == 0) {
        queue_request_pass(req);
        return;
    }
    gather(query);
    request_ctx_forward(req->ctx, request_ctx_request(req->ctx)->body, on_partitions, query);
}

static void on_partitions(void *context, const struct slice *body)
{
    struct metadata_req *query = context;
    struct queue_request *req = &query->base.req;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return;
    }
    if (describe_topic_partitions_response_amend(&r, replace_topic, query, &req->response)) {
        queue_request_respond(req);
    } else {
        queue_request_abort(req, r.error);
    }
}
