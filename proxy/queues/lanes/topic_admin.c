/*
 * Answers the admin requests that name a queue topic. Many frameworks create the topic that they
 * subscribe to, and a real `orders.queue` would hide the queue from every group.
 *
 * A queue topic is treated as one that exists already, even while `orders` does not: a worker may
 * start first. Frameworks get that error at every start but their first, so they carry on, and a
 * person is shown its message. The answers tell a client no more than Metadata does, and the other
 * items of the request go on to the guard.
 */
#include "base/wire/request_items.h"
#include "proxy/queues/lanes/lanes_internal.h"

struct topic_admin_req {
    struct lanes_request base; /* with a name for each item */
    struct request_items list;
};

static queue_request_fn forward_others;
static void on_others(void *context, const struct slice *body);
static void respond(struct topic_admin_req *query);

static bool is_about_configs(enum api_key key)
{
    return key != API_CREATE_TOPICS && key != API_CREATE_PARTITIONS;
}

bool lanes_topic_admin(struct lanes *lanes, struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    struct arena *arena = request_ctx_arena(ctx);
    struct reader r = request_ctx_reader(ctx);
    struct admin_part request;
    struct request_items list;
    if (!admin_request_decode(&r, header->api_key, header->version, arena, &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    if (!request_items_init(&list, header->api_key, &request, DEPTH_ENTRY, arena)) {
        request_ctx_abort(ctx, "an admin request has more than 50,000 items");
        return true;
    }
    if (!request_ctx_charge(ctx, 2 * r.allocated_bytes)) {
        request_ctx_abort(ctx, "limits.memory has no room for the items of an admin request");
        return true;
    }
    struct topic_ref *topics = arena_array(arena, list.count, sizeof *topics);
    for (size_t i = 0; i < list.count; i++) {
        const struct admin_part *part = list.items[i].part;
        if (!is_about_configs(list.key) || part->resource_type == CONFIG_OF_TOPIC) {
            topics[i].name = part->name;
        }
    }
    struct topic_admin_req *query = lanes_request_new(lanes, ctx, sizeof *query);
    query->list = list;
    queue_topics_resolve(&query->base, topics, list.count, RESOLVE_FRESH, forward_others);
    return true;
}

static void answer_creation(struct topic_admin_req *query, struct item *item,
                            const struct resolved_name *name)
{
    const struct queue_request *req = &query->base.req;
    bool is_awaited = name->kind == NAME_ABSENT;
    if (is_awaited && name->error_code != ERROR_UNKNOWN_TOPIC_OR_PARTITION) {
        /* The broker might create it for a client that may describe neither topic. */
        request_items_reject(item, name->error_code, SLICE_NULL);
        return;
    }
    char *cause = mem_format(
        "holdfast serves '%.*s' as the queue of the topic '%.*s'%s. A real topic needs another "
        "name, or lanes.suffix another value.",
        SLICE_ARGS(name->text), SLICE_ARGS(name->topic),
        is_awaited ? ", once that is created" : "");
    request_items_reject(item, ERROR_TOPIC_ALREADY_EXISTS,
                         arena_slice(query->list.arena, slice_of(cause)));
    if (query->list.request.validate_only == 0) {
        log_at(req->frontend->env->log, is_awaited ? LEVEL_WARN : LEVEL_INFO,
               "made no topic under a queue's name", log_text("cause", cause),
               log_slice("topic", name->text), log_slice("client", req->header->client_id),
               log_text("address", req->peer->address), {0});
    }
    free(cause);
}

/* INVALID_PARTITIONS also means that a topic has enough of them, so frameworks pass over it. */
static void answer_change(struct topic_admin_req *query, struct item *item,
                          const struct resolved_name *name)
{
    bool is_growth = query->list.key == API_CREATE_PARTITIONS;
    char *cause = mem_format("holdfast serves '%.*s' as a queue, which has no %s: change '%.*s'.",
                             SLICE_ARGS(name->text),
                             is_growth ? "partitions but its lanes" : "topic settings",
                             SLICE_ARGS(name->topic));
    request_items_reject(item, is_growth ? ERROR_INVALID_PARTITIONS : ERROR_INVALID_REQUEST,
                         arena_slice(query->list.arena, slice_of(cause)));
    free(cause);
}

static void forward_others(struct queue_request *req)
{
    struct topic_admin_req *query = CONTAINER_OF(req, struct topic_admin_req, base.req);
    struct request_items *list = &query->list;
    for (size_t i = 0; i < list->count; i++) {
        const struct resolved_name *name = &query->base.names[i];
        if (list->key == API_CREATE_TOPICS && name->kind != NAME_ORDINARY) {
            answer_creation(query, &list->items[i], name);
        } else if (name->kind == NAME_QUEUE) {
            answer_change(query, &list->items[i], name);
        }
    }
    size_t passing = request_items_select_passing(list);
    if (passing == list->count) {
        queue_request_pass(req);
    } else if (passing == 0) {
        respond(query);
    } else {
        struct buffer body = {0};
        request_items_encode(list, req->header->version, list->request.validate_only != 0, &body);
        request_ctx_forward(req->ctx, request_ctx_keep(req->ctx, &body), on_others, query);
    }
}

static void on_others(void *context, const struct slice *body)
{
    struct topic_admin_req *query = context;
    struct queue_request *req = &query->base.req;
    if (request_items_read_response(&query->list, query->list.key, req->header->version, body)) {
        respond(query);
    } else {
        queue_request_abort(req, "the broker's answer to an admin request was lost or malformed");
    }
}

/* Tools ask for the settings of each topic that they describe, and get an empty list. */
static void describe_no_settings(struct request_items *list)
{
    for (struct item *item = list->items; item < list->items + list->count; item++) {
        if (item->error_code != ERROR_NONE) {
            struct admin_part *row = arena_array(list->arena, 1, sizeof *row);
            *row = admin_failed_row(item->part, ERROR_NONE, SLICE_NULL, list->arena);
            item->row = row;
            item->error_code = ERROR_NONE;
        }
    }
}

static void respond(struct topic_admin_req *query)
{
    struct queue_request *req = &query->base.req;
    if (query->list.key == API_DESCRIBE_CONFIGS) {
        describe_no_settings(&query->list);
    }
    request_items_encode_response(&query->list, req->header->version, &req->response);
    queue_request_respond(req);
}
