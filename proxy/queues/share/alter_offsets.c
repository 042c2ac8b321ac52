/* AlterShareGroupOffsets, DeleteShareGroupOffsets and DeleteGroups. The guard has seen them. */
#include <utlist.h>

#include "proxy/queues/share/admin_request.h"

struct changing {
    struct share_admin q;
    struct admin_part request;
    struct admin_part answer;
};

static struct changing *changing_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct changing, q.c.call);
}

static void answer(struct queue_request *call)
{
    struct changing *c = changing_of(call);
    struct share_admin_command *errand;
    LL_FOREACH (c->q.errands, errand) {
        struct slice message;
        int16_t error_code = share_admin_command_conclude(errand, &message);
        share_admin_fail_topic(errand->subject, error_code, message);
    }
    admin_response_encode(&c->answer, call->header->api_key, call->header->version, &call->answer);
    queue_request_answer(call);
}

/* The offsets of some topics. */

static void plan_topics(struct changing *c)
{
    struct queue_request *call = &c->q.c.call;
    c->answer.items.count = c->request.items.count;
    for (size_t i = 0; i < c->request.items.count; i++) {
        const struct admin_part *asked = &c->request.items.parts[i];
        const struct metadata_topic *facts = share_admin_topic(&c->q, asked->name);
        struct admin_part *row = &c->answer.items.parts[i];
        *row = admin_failed_row(asked, topic_error_for(facts, ACL_READ), SLICE_NULL, &call->arena);
        if (row->error_code != ERROR_NONE) {
            continue;
        }
        row->id = facts->topic_id;
        if (call->header->api_key == API_ALTER_SHARE_GROUP_OFFSETS) {
            share_admin_plan_seek(&c->q, c->request.name, facts, asked, row);
        } else {
            (void)share_admin_order(&c->q, QUEUE_COMMAND_DELETE, c->request.name, asked->name, row);
        }
    }
}

static void serve_topics(struct queue_request *call)
{
    struct changing *c = changing_of(call);
    if (share_groups_find_active(&c->q.c.share->teams, c->request.name) != NULL) {
        share_admin_fail_row(&c->answer, ERROR_NON_EMPTY_GROUP,
                             slice_of("the group has members: stop them first"));
    } else if (call->header->api_key == API_DELETE_SHARE_GROUP_OFFSETS &&
               !runner_knows_group(call->doorway->runner, c->request.name)) {
        share_admin_fail_row(&c->answer, ERROR_GROUP_ID_NOT_FOUND,
                             slice_of("holdfast has no such share group"));
    } else {
        plan_topics(c);
    }
    share_admin_serve_orders(call);
}

static void on_topics(struct queue_request *call)
{
    queue_request_visit(call, serve_topics, answer);
}

static void on_placed(struct queue_request *call)
{
    struct changing *c = changing_of(call);
    if (call->error_code != ERROR_NONE) {
        share_admin_fail_row(&c->answer, call->error_code, SLICE_NULL);
        answer(call);
        return;
    }
    struct name_list topics = {0};
    for (size_t i = 0; i < c->request.items.count; i++) {
        name_list_add(&topics, c->request.items.parts[i].name, &call->arena);
    }
    share_admin_ask_topics(&c->q, &topics, on_topics);
}

static void on_group(struct queue_request *call)
{
    struct changing *c = changing_of(call);
    struct admin_list asked = c->request.items;
    bool alters = call->header->api_key == API_ALTER_SHARE_GROUP_OFFSETS;
    c->answer.error_code =
        share_admin_group_error(&c->q, c->request.name, alters ? ACL_READ : ACL_DELETE);
    if (asked.count > SHARE_TOPICS_MAX) {
        share_admin_fail_row(&c->answer, ERROR_INVALID_REQUEST,
                             slice_of("it names more than 256 topics"));
    }
    c->answer.items.parts = arena_array(&call->arena, SHARE_TOPICS_MAX, sizeof c->answer);
    call->error_code = (int16_t)c->answer.error_code;
    call->founds = alters;
    call->needs_owner = true;
    queue_request_place(call, (struct route_key){ROUTE_KEY_GROUP, .group = c->request.name},
                        on_placed);
}

/* False once it has ended the exchange. */
static bool read_request(struct request_ctx *e, struct admin_part *request)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    struct reader r = request_ctx_reader(e);
    if (!admin_request_decode(&r, header->api_key, header->version, request_ctx_arena(e),
                              request)) {
        request_ctx_abort_malformed(e, &r);
        return false;
    }
    return true;
}

void share_change_offsets(struct share *share, struct request_ctx *e)
{
    struct admin_part request;
    if (!read_request(e, &request)) {
        return;
    }
    if (share_keeper(share, e, request.name) == SERVED_BY_BROKER) {
        share_relay(e);
        return;
    }
    struct changing *c = share_call_new(share, e, sizeof *c);
    c->request = request;
    share_admin_ask_groups(&c->q, &(struct name_list){&c->request.name, 1, 1}, on_group);
}

/*
 * Whole groups. The broker goes first. "Not found" shows that the client may delete the group, and
 * that it did not mean an ordinary group of the same id.
 */

static void plan_deletion(struct changing *c, struct admin_part *row)
{
    struct group_queues found = share_admin_queues(&c->q, row->name);
    struct name_list queues = found.topics;
    if (share_groups_find_active(&c->q.c.share->teams, row->name) != NULL ||
        found.worker_count > 0) {
        row->error_code = ERROR_NON_EMPTY_GROUP;
    } else if (c->q.share_admin_command_count + queues.count > SHARE_ADMIN_ORDERS_MAX) {
        row->error_code = ERROR_INVALID_REQUEST;
    } else if (queues.count > 0) {
        row->error_code = ERROR_NONE;
    } else {
        return;
    }
    row->error_message = SLICE_NULL;
    for (size_t i = 0; row->error_code == ERROR_NONE && i < queues.count; i++) {
        (void)share_admin_order(&c->q, QUEUE_COMMAND_DELETE, row->name, queues.items[i], row);
    }
}

static void serve_groups(struct queue_request *call)
{
    struct changing *c = changing_of(call);
    size_t count = 0;
    for (size_t i = 0; i < c->answer.items.count; i++) {
        struct admin_part *row = &c->answer.items.parts[i];
        if (row->error_code == ERROR_GROUP_ID_NOT_FOUND && count++ < SHARE_ADMIN_GROUPS_MAX) {
            plan_deletion(c, row);
        } else if (row->error_code == ERROR_GROUP_ID_NOT_FOUND) {
            row->error_code = ERROR_INVALID_REQUEST;
        } else if (row->error_code == ERROR_NONE &&
                   runner_knows_group(call->doorway->runner, row->name)) {
            log_warn(call->doorway->env->log,
                     "deleted the broker's group, and kept the queue of the same id",
                     log_slice("group", row->name));
        }
    }
    share_admin_serve_orders(call);
}

static void on_deleted(void *context, const struct slice *body)
{
    struct changing *c = context;
    struct queue_request *call = &c->q.c.call;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return;
    }
    if (admin_response_decode(&r, API_DELETE_GROUPS, call->header->version, &call->arena,
                              &c->answer)) {
        queue_request_visit(call, serve_groups, answer);
    } else {
        queue_request_abort(call, r.error);
    }
}

void share_delete_groups(struct share *share, struct request_ctx *e)
{
    if (request_ctx_settings(e)->queues.share == SHARE_RELAY || !share_is_open(share)) {
        request_ctx_pass(e);
    } else {
        request_ctx_forward(e, request_ctx_request(e)->body, on_deleted,
                            share_call_new(share, e, sizeof(struct changing)));
    }
}
