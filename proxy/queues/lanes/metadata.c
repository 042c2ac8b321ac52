/*
 * Describes queue topics to clients that ask for them by name or id. A listing of all topics
 * leaves them out, or a subscription to `orders.*` would enrol as a worker by accident.
 */
#include "base/wire/describe_partitions.h"
#include "proxy/queues/lanes/lanes_internal.h"

struct metadata_req {
    struct lane_call c;
    struct metadata_request request;
    size_t forwarded_count;
    struct metadata_partition *lanes; /* the same for every queue topic */
    struct name **ours;               /* each once, by id */
    size_t our_count;
    size_t described_count;
};

static int by_id(const void *left, const void *right)
{
    const struct name *a = *(struct name *const *)left;
    const struct name *b = *(struct name *const *)right;
    return memcmp(a->id.bytes, b->id.bytes, sizeof a->id.bytes);
}

/* The broker can say as well as we can that an id is unknown, and creates nothing for it. */
static bool is_ours(const struct name *name)
{
    return name->kind == NAME_QUEUE || (name->kind == NAME_ABSENT && !name->was_given_by_id);
}

static void gather(struct metadata_req *d)
{
    struct lane_call *c = &d->c;
    size_t count = 0;
    d->ours = arena_array(&c->call.arena, c->name_count, sizeof *d->ours);
    for (size_t i = 0; i < c->name_count; i++) {
        if (is_ours(&c->names[i])) {
            d->ours[count++] = &c->names[i];
        }
    }
    qsort(d->ours, count, sizeof *d->ours, by_id);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || by_id(&d->ours[i], &d->ours[d->our_count - 1]) != 0) {
            d->ours[d->our_count++] = d->ours[i];
        }
    }
}

static struct metadata_partition *lay_out_lanes(struct lane_call *c)
{
    size_t broker_count = c->layout.broker_count;
    struct arena *arena = &c->call.arena;
    struct metadata_partition *lanes = arena_array(arena, c->lanes->lane_count, sizeof *lanes);
    for (size_t i = 0; i < c->lanes->lane_count; i++) {
        if (i < broker_count) {
            lanes[i].leader_id = c->node_ids[i];
            lanes[i].leader_epoch = -1; /* so that clients do not validate their positions */
            lanes[i].replica_nodes = int32_list_of(arena, &c->node_ids[i], 1);
            lanes[i].isr_nodes = lanes[i].replica_nodes;
        } else {
            lanes[i] = lanes[i % broker_count];
        }
        lanes[i].partition_index = (int32_t)i;
    }
    return lanes;
}

static struct metadata_topic describe(struct metadata_req *d, const struct name *name)
{
    struct lane_call *c = &d->c;
    struct metadata_topic topic = {
        .name = name->text,
        .topic_authorized_operations = OPERATIONS_OMITTED,
    };
    if (name->kind != NAME_QUEUE) {
        topic.error_code = name->error_code;
    } else if (!c->call.doorway->is_open || c->layout.broker_count == 0) {
        topic.error_code = ERROR_LEADER_NOT_AVAILABLE;
    } else if (++d->described_count > QUEUE_TOPICS_MAX) {
        topic.error_code = ERROR_INVALID_TOPIC_EXCEPTION;
        lanes_report(c, "a request names more than 256 queue topics", SLICE_NULL, name->text);
    } else {
        d->lanes = d->lanes != NULL ? d->lanes : lay_out_lanes(c);
        topic.topic_id = name->id;
        topic.partitions = d->lanes;
        topic.partition_count = c->lanes->lane_count;
        if (d->request.include_topic_authorized_operations) {
            topic.topic_authorized_operations =
                name->operations & (1 << ACL_READ | 1 << ACL_DESCRIBE);
        }
    }
    return topic;
}

static void on_metadata(void *context, const struct slice *body)
{
    struct metadata_req *d = context;
    struct queue_request *call = &d->c.call;
    struct metadata_response answer;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return;
    }
    if (!metadata_response_decode(&r, call->header->version, &call->arena, &answer)) {
        queue_request_abort(call, r.error);
        return;
    }
    /* Version 0 takes a request for no topics as one for all. */
    size_t count = d->forwarded_count > 0 ? answer.topic_count : 0;
    struct metadata_topic *topics = arena_array(&call->arena, count + d->our_count, sizeof *topics);
    memcpy(topics, answer.topics, count * sizeof *topics);
    for (size_t i = 0; i < d->our_count; i++) {
        topics[count++] = describe(d, d->ours[i]);
    }
    answer.topics = topics;
    answer.topic_count = count;
    metadata_response_encode(&answer, call->header->version, &call->answer);
    queue_request_answer(call);
}

/* Our names are left out, or the broker would auto-create them, and the real topics would win. */
static void forward_metadata(struct queue_request *call)
{
    struct metadata_req *d = CONTAINER_OF(call, struct metadata_req, c.call);
    gather(d);
    if (d->our_count == 0) {
        queue_request_pass(call);
        return;
    }
    for (size_t i = 0; i < d->c.name_count; i++) {
        if (!is_ours(&d->c.names[i])) {
            d->request.topics[d->forwarded_count++] = d->request.topics[i];
        }
    }
    d->request.topic_count = d->forwarded_count;
    struct buffer body = {0};
    metadata_request_encode(&d->request, call->header->version, &body);
    request_ctx_forward(call->exchange, buffer_slice(&body), on_metadata, d);
    buffer_fini(&body);
}

bool lanes_metadata(struct lanes *lanes, struct request_ctx *e)
{
    struct metadata_request request;
    struct reader r = request_ctx_reader(e);
    if (!metadata_request_decode(&r, request_ctx_request(e)->header.version, request_ctx_arena(e),
                                 &request)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    struct metadata_req *d = lane_call_new(lanes, e, sizeof *d);
    d->request = request;
    topic_authz_resolve(&d->c, request.topics, request.topic_count, TOPIC_AUTHZ_FRESH,
                        forward_metadata);
    return true;
}

static bool replace_topic(void *context, struct metadata_topic *topic)
{
    struct metadata_req *d = context;
    const struct name *key = &(struct name){.id = queue_topic_id(topic->name)};
    struct name **found = bsearch(&key, d->ours, d->our_count, sizeof *d->ours, by_id);
    if (found != NULL) {
        *topic = describe(d, *found);
    }
    return found != NULL;
}

static void on_partitions(void *context, const struct slice *body)
{
    struct metadata_req *d = context;
    struct queue_request *call = &d->c.call;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return;
    }
    if (describe_partitions_response_amend(&r, replace_topic, d, &call->answer)) {
        queue_request_answer(call);
    } else {
        queue_request_abort(call, r.error);
    }
}

/* This request creates nothing, so it goes as it is, and the broker keeps its paging right. */
static void forward_partitions(struct queue_request *call)
{
    struct metadata_req *d = CONTAINER_OF(call, struct metadata_req, c.call);
    if (d->c.queue_count == 0) {
        queue_request_pass(call);
        return;
    }
    gather(d);
    request_ctx_forward(call->exchange, request_ctx_request(call->exchange)->body, on_partitions,
                        d);
}

bool lanes_describe_partitions(struct lanes *lanes, struct request_ctx *e)
{
    struct topic_ref *topics = NULL;
    size_t count = 0;
    struct reader r = request_ctx_reader(e);
    if (!describe_partitions_request_decode(&r, request_ctx_arena(e), &topics, &count)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    struct metadata_req *d = lane_call_new(lanes, e, sizeof *d);
    d->request.include_topic_authorized_operations = true;
    topic_authz_resolve(&d->c, topics, count, TOPIC_AUTHZ_FRESH, forward_partitions);
    return true;
}
