/*
 * OffsetCommit from no member, as `kafka-consumer-groups --reset-offsets` sends it. It moves the
 * group's queues. The guard has seen it.
 *
 * The broker then gets the topics that have no queue. It gets the others only if it has such a
 * group: else it would make one, which a later DeleteGroups would delete in place of the queue.
 */
#include <utlist.h>

#include "base/wire/offset_commit.h"
#include "base/wire/request_items.h"
#include "proxy/queues/share/admin_request.h"
#include "shadow/runner/mirror_metadata.h"

struct reset_req {
    struct share_admin admin;
    struct admin_part request;
    struct admin_part response;
    struct group_state at_broker;
    const struct metadata_topic **facts; /* for each topic of the request; NULL without a queue */
    bool is_for_mirror;
};

static struct reset_req *reset_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct reset_req, admin.base.req);
}

/* The response has no room for a cause. */
static void report(const struct reset_req *reset, struct slice topic, struct slice cause)
{
    const struct queue_request *req = &reset->admin.base.req;
    log_warn(req->frontend->env->log, "did not move a queue", log_slice("cause", cause),
             log_slice("group", reset->request.name), log_slice("topic", topic),
             log_slice("client", req->header->client_id));
}

static queue_request_fn on_admitted, on_topics, serve_moves, on_moved, respond;
static void on_group(void *context, struct group_state state);
static void on_committed(void *context, const struct slice *body);

void share_offset_commit(struct share *share, struct request_ctx *ctx)
{
    int16_t version = request_ctx_request(ctx)->header.version;
    struct reader r = request_ctx_reader(ctx);
    if (offset_commit_is_from_member(r, API_OFFSET_COMMIT, version)) {
        request_ctx_pass(ctx);
        return;
    }
    struct reader head = r;
    struct slice group = reader_string(&head);
    struct slice prefix = slice_of(MIRROR_PREFIX);
    bool has_queue = share_has_queue(share, group);
    bool is_for_mirror = !has_queue && slice_starts_with(group, prefix) &&
                         share_has_queue(share, slice_skip(group, prefix.size));
    if (!has_queue && !is_for_mirror) {
        request_ctx_pass(ctx);
        return;
    }
    struct reset_req *reset = share_request_new(share, ctx, sizeof *reset);
    struct queue_request *req = &reset->admin.base.req;
    reset->is_for_mirror = is_for_mirror;
    if (!admin_request_decode(&r, API_OFFSET_COMMIT, version, &req->arena, &reset->request)) {
        queue_request_abort(req, r.error);
    } else if (!request_ctx_charge(ctx, r.allocated_bytes)) {
        queue_request_abort(req, "limits.memory has no room for the partitions of a commit");
    } else {
        req->needs_owner = true;
        queue_request_admit(req, group, on_admitted);
    }
}

static void on_admitted(struct queue_request *req)
{
    struct reset_req *reset = reset_of(req);
    if (req->error_code == ERROR_NONE && reset->is_for_mirror) {
        report(reset, SLICE_NULL,
               slice_of("this group only mirrors a queue: reset the one without \"" MIRROR_PREFIX
                        "\" before its name"));
        req->error_code = ERROR_INVALID_GROUP_ID;
    }
    if (req->error_code != ERROR_NONE) {
        respond(req);
    } else {
        probe_group_state(req->ctx, reset->request.name, on_group, reset);
    }
}

static void on_group(void *context, struct group_state state)
{
    struct reset_req *reset = context;
    struct queue_request *req = &reset->admin.base.req;
    reset->at_broker = state;
    req->error_code = state.error_code;
    if (state.error_code != ERROR_NONE) {
        respond(req);
    } else if (state.has_members) {
        queue_request_pass(req);
    } else {
        struct name_list queues = share_admin_queues(&reset->admin, reset->request.name).topics;
        share_admin_ask_topics(&reset->admin, &queues, on_topics);
    }
}

static void on_topics(struct queue_request *req)
{
    struct reset_req *reset = reset_of(req);
    struct admin_list asked = reset->request.items;
    reset->facts = arena_array(&req->arena, asked.count, sizeof(struct metadata_topic *));
    size_t queue_count = 0;
    for (size_t i = 0; i < asked.count; i++) {
        for (size_t k = 0; k < reset->admin.topics.count && reset->facts[i] == NULL; k++) {
            const struct metadata_topic *facts = reset->admin.topics.topics[k];
            bool is_same = asked.parts[i].name.data != NULL
                               ? slice_equal(asked.parts[i].name, facts->name)
                               : uuid_equal(asked.parts[i].id, facts->topic_id);
            reset->facts[i] = is_same ? facts : NULL;
            queue_count += is_same;
        }
    }
    if (queue_count == 0) {
        queue_request_pass(req);
    } else if (queue_count > SHARE_TOPICS_MAX) {
        report(reset, SLICE_NULL, slice_of("the commit names more than 256 queues"));
        req->error_code = ERROR_INVALID_REQUEST;
        respond(req);
    } else {
        queue_request_dispatch(req, serve_moves, on_moved);
    }
}

static void serve_moves(struct queue_request *req)
{
    struct reset_req *reset = reset_of(req);
    if (share_group_is_active(
            group_find(&reset->admin.base.share->groups.table, reset->request.name))) {
        report(reset, SLICE_NULL, slice_of("the group has members: stop them first"));
        req->error_code = ERROR_UNKNOWN_MEMBER_ID; /* as Kafka says then */
        queue_request_return(req);
        return;
    }
    reset->response = admin_failed_row(&reset->request, ERROR_NONE, SLICE_NULL, &req->arena);
    for (size_t i = 0; i < reset->request.items.count; i++) {
        if (reset->facts[i] != NULL) {
            struct admin_part *row = &reset->response.items.parts[i];
            share_admin_fail_topic(row, topic_error_for(reset->facts[i], ACL_READ), SLICE_NULL);
            share_admin_plan_seek(&reset->admin, reset->request.name, reset->facts[i],
                                  &reset->request.items.parts[i], row);
        }
    }
    share_admin_serve_commands(req);
}

static void on_moved(struct queue_request *req)
{
    struct reset_req *reset = reset_of(req);
    struct share_admin_command *pending;
    LL_FOREACH (reset->admin.commands, pending) {
        struct slice topic = arena_slice(&req->arena, slice_of(pending->queued.topic));
        struct slice cause;
        int16_t error_code = share_admin_command_conclude(pending, &cause);
        if (error_code != ERROR_NONE) {
            report(reset, topic, cause);
        }
        share_admin_fail_topic(pending->subject, error_code, cause);
    }
    bool is_for_broker = false;
    for (size_t i = 0; req->error_code == ERROR_NONE && i < reset->request.items.count; i++) {
        struct admin_part *row = &reset->response.items.parts[i];
        bool is_sent =
            reset->facts[i] == NULL || (reset->at_broker.exists && row->error_code == ERROR_NONE);
        reset->request.items.parts[i].omitted = !is_sent;
        is_for_broker |= is_sent;
    }
    if (is_for_broker) {
        struct buffer body = {0};
        admin_request_encode(&reset->request, API_OFFSET_COMMIT, req->header->version, &body);
        request_ctx_forward(req->ctx, request_ctx_keep(req->ctx, &body), on_committed, reset);
    } else {
        respond(req);
    }
}

/* The broker's rows come in any order, and count for the topics that have no queue. */
static void on_committed(void *context, const struct slice *body)
{
    struct reset_req *reset = context;
    struct queue_request *req = &reset->admin.base.req;
    struct request_items asked;
    if (!request_items_init(&asked, API_OFFSET_COMMIT, &reset->request, DEPTH_PARTITION,
                            &req->arena) ||
        !request_items_read_response(&asked, API_OFFSET_COMMIT, req->header->version, body)) {
        queue_request_abort(req, "the broker did not answer a commit to a queue's group");
        return;
    }
    const struct item *item = asked.items;
    for (size_t i = 0; i < reset->response.items.count; i++) {
        struct admin_list rows = reset->response.items.parts[i].items;
        for (size_t k = 0; k < rows.count; k++, item++) {
            const struct admin_part *theirs = item->first->row;
            if (reset->facts[i] == NULL) {
                rows.parts[k].error_code =
                    theirs != NULL ? theirs->error_code : ERROR_UNKNOWN_SERVER_ERROR;
            }
        }
    }
    reset->response.throttle_time_ms = asked.response.throttle_time_ms;
    respond(req);
}

static void respond(struct queue_request *req)
{
    struct reset_req *reset = reset_of(req);
    if (req->error_code != ERROR_NONE) {
        reset->response =
            admin_failed_row(&reset->request, req->error_code, SLICE_NULL, &req->arena);
    }
    admin_response_encode(&reset->response, API_OFFSET_COMMIT, req->header->version,
                          &req->response);
    queue_request_respond(req);
}
