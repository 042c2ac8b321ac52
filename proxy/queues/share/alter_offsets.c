/* AlterShareGroupOffsets, DeleteShareGroupOffsets and DeleteGroups. The guard has seen them. */
#include <utlist.h>

#include "proxy/queues/share/admin_request.h"

struct alter_req {
    struct share_admin admin;
    struct admin_part request;
    struct admin_part response;
};

static struct alter_req *alter_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct alter_req, admin.base.req);
}

static void respond(struct queue_request *req)
{
    struct alter_req *alter = alter_of(req);
    struct share_admin_command *pending;
    LL_FOREACH (alter->admin.commands, pending) {
        struct slice message;
        int16_t error_code = share_admin_command_conclude(pending, &message);
        share_admin_fail_topic(pending->subject, error_code, message);
    }
    admin_response_encode(&alter->response, req->header->api_key, req->header->version,
                          &req->response);
    queue_request_respond(req);
}

/* The offsets of some topics. */

static void plan_topics(struct alter_req *alter)
{
    struct queue_request *req = &alter->admin.base.req;
    alter->response.items.count = alter->request.items.count;
    for (size_t i = 0; i < alter->request.items.count; i++) {
        const struct admin_part *asked = &alter->request.items.parts[i];
        const struct metadata_topic *facts = share_admin_topic(&alter->admin, asked->name);
        struct admin_part *row = &alter->response.items.parts[i];
        *row = admin_failed_row(asked, topic_error_for(facts, ACL_READ), SLICE_NULL, &req->arena);
        if (row->error_code != ERROR_NONE) {
            continue;
        }
        row->id = facts->topic_id;
        if (req->header->api_key == API_ALTER_SHARE_GROUP_OFFSETS) {
            share_admin_plan_seek(&alter->admin, alter->request.name, facts, asked, row);
        } else {
            (void)share_admin_add_command(&alter->admin, QUEUE_COMMAND_DELETE, alter->request.name,
                                          asked->name, row);
        }
    }
}

/* False once it has ended the request. */
static bool read_request(struct request_ctx *ctx, struct admin_part *request)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    struct reader r = request_ctx_reader(ctx);
    if (!admin_request_decode(&r, header->api_key, header->version, request_ctx_arena(ctx),
                              request)) {
        request_ctx_abort_malformed(ctx, &r);
        return false;
    }
    return true;
}

static queue_request_fn on_group, on_routed, on_topics, serve_topics;

void share_change_offsets(struct share *share, struct request_ctx *ctx)
{
    struct admin_part request;
    if (!read_request(ctx, &request)) {
        return;
    }
    if (share_served_by(share, ctx, request.name) == SERVED_BY_BROKER) {
        share_relay(ctx);
        return;
    }
    struct alter_req *alter = share_request_new(share, ctx, sizeof *alter);
    alter->request = request;
    share_admin_ask_groups(&alter->admin, &(struct name_list){&alter->request.name, 1, 1},
                           on_group);
}

static void on_group(struct queue_request *req)
{
    struct alter_req *alter = alter_of(req);
    struct admin_list asked = alter->request.items;
    bool alters = req->header->api_key == API_ALTER_SHARE_GROUP_OFFSETS;
    alter->response.error_code =
        share_admin_group_error(&alter->admin, alter->request.name, alters ? ACL_READ : ACL_DELETE);
    if (asked.count > SHARE_TOPICS_MAX) {
        share_admin_fail_row(&alter->response, ERROR_INVALID_REQUEST,
                             slice_of("it names more than 256 topics"));
    }
    alter->response.items.parts =
        arena_array(&req->arena, SHARE_TOPICS_MAX, sizeof alter->response);
    req->error_code = (int16_t)alter->response.error_code;
    req->creates_group = alters;
    req->needs_owner = true;
    queue_request_route(req, (struct route_key){ROUTE_KEY_GROUP, .group = alter->request.name},
                        on_routed);
}

static void on_routed(struct queue_request *req)
{
    struct alter_req *alter = alter_of(req);
    if (req->error_code != ERROR_NONE) {
        share_admin_fail_row(&alter->response, req->error_code, SLICE_NULL);
        respond(req);
        return;
    }
    struct name_list topics = {0};
    for (size_t i = 0; i < alter->request.items.count; i++) {
        name_list_add(&topics, alter->request.items.parts[i].name, &req->arena);
    }
    share_admin_ask_topics(&alter->admin, &topics, on_topics);
}

static void on_topics(struct queue_request *req)
{
    queue_request_dispatch(req, serve_topics, respond);
}

static void serve_topics(struct queue_request *req)
{
    struct alter_req *alter = alter_of(req);
    if (share_group_is_active(
            group_find(&alter->admin.base.share->groups.table, alter->request.name))) {
        share_admin_fail_row(&alter->response, ERROR_NON_EMPTY_GROUP,
                             slice_of("the group has members: stop them first"));
    } else if (req->header->api_key == API_DELETE_SHARE_GROUP_OFFSETS &&
               !runner_knows_group(req->frontend->runner, alter->request.name)) {
        share_admin_fail_row(&alter->response, ERROR_GROUP_ID_NOT_FOUND,
                             slice_of("holdfast has no such share group"));
    } else {
        plan_topics(alter);
    }
    share_admin_serve_commands(req);
}

/*
 * Whole groups. The broker goes first. "Not found" shows that the client may delete the group, and
 * that it did not mean an ordinary group of the same id.
 */

static void plan_deletion(struct alter_req *alter, struct admin_part *row)
{
    struct group_queues found = share_admin_queues(&alter->admin, row->name);
    struct name_list queues = found.topics;
    if (share_group_is_active(group_find(&alter->admin.base.share->groups.table, row->name)) ||
        found.worker_count > 0) {
        row->error_code = ERROR_NON_EMPTY_GROUP;
    } else if (alter->admin.command_count + queues.count > SHARE_ADMIN_COMMANDS_MAX) {
        row->error_code = ERROR_INVALID_REQUEST;
    } else if (queues.count > 0) {
        row->error_code = ERROR_NONE;
    } else {
        return;
    }
    row->error_message = SLICE_NULL;
    for (size_t i = 0; row->error_code == ERROR_NONE && i < queues.count; i++) {
        (void)share_admin_add_command(&alter->admin, QUEUE_COMMAND_DELETE, row->name,
                                      queues.items[i], row);
    }
}

static queue_request_fn serve_groups;
static void on_deleted(void *context, const struct slice *body);

void share_delete_groups(struct share *share, struct request_ctx *ctx)
{
    if (request_ctx_settings(ctx)->queues.share == SHARE_RELAY || !share_is_open(share)) {
        request_ctx_pass(ctx);
    } else {
        request_ctx_forward(ctx, request_ctx_request(ctx)->body, on_deleted,
                            share_request_new(share, ctx, sizeof(struct alter_req)));
    }
}

static void on_deleted(void *context, const struct slice *body)
{
    struct alter_req *alter = context;
    struct queue_request *req = &alter->admin.base.req;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return;
    }
    if (admin_response_decode(&r, API_DELETE_GROUPS, req->header->version, &req->arena,
                              &alter->response)) {
        queue_request_dispatch(req, serve_groups, respond);
    } else {
        queue_request_abort(req, r.error);
    }
}

static void serve_groups(struct queue_request *req)
{
    struct alter_req *alter = alter_of(req);
    size_t count = 0;
    for (size_t i = 0; i < alter->response.items.count; i++) {
        struct admin_part *row = &alter->response.items.parts[i];
        if (row->error_code == ERROR_GROUP_ID_NOT_FOUND && count++ < SHARE_ADMIN_GROUPS_MAX) {
            plan_deletion(alter, row);
        } else if (row->error_code == ERROR_GROUP_ID_NOT_FOUND) {
            row->error_code = ERROR_INVALID_REQUEST;
        } else if (row->error_code == ERROR_NONE &&
                   runner_knows_group(req->frontend->runner, row->name)) {
            log_warn(req->frontend->env->log,
                     "deleted the broker's group, and kept the queue of the same id",
                     log_slice("group", row->name));
        }
    }
    share_admin_serve_commands(req);
}
