/*
 * OffsetFetch for all of a group's topics, as admin clients and lag monitors ask. The broker
 * answers first, and then each queue's lowest unfinished offsets take the place of its topic's.
 *
 * A consumer names its partitions, and so gets the broker's own response. So does everyone while
 * the group has members at the broker.
 */
#include <utlist.h>

#include "base/wire/offset_fetch.h"
#include "proxy/queues/share/admin_request.h"

struct offset_fetch_req {
    struct share_admin admin;
    struct admin_part response;
    struct name_list groups; /* those that have a queue, and no other owner; sorted */
    size_t next_row;
    size_t partition_count; /* that the response has gained */
};

static struct offset_fetch_req *fetch_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct offset_fetch_req, admin.base.req);
}

static void fill_in(struct admin_part *topic, struct share_admin_command *pending)
{
    const struct queue_command *queued = &pending->queued;
    bool is_shown = queued->command.status == COMMAND_OK && queued->summary.is_up;
    for (size_t i = 0; i < topic->items.count; i++) {
        struct admin_part *row = &topic->items.parts[i];
        if (!is_shown) {
            row->error_code = ERROR_KAFKA_STORAGE_ERROR;
        } else if (i < queued->partition_count) {
            row->offset = queued->partitions[i].position.start_offset;
        }
    }
    struct slice message;
    (void)share_admin_command_conclude(pending, &message);
}

static struct admin_part blank_row(const struct metadata_topic *facts, struct arena *arena)
{
    struct admin_part row = {.name = facts->name, .id = facts->topic_id};
    row.items.count = facts->partition_count;
    row.items.parts = arena_array(arena, row.items.count, sizeof row);
    for (size_t i = 0; i < row.items.count; i++) {
        row.items.parts[i] = (struct admin_part){
            .index = (int64_t)i, .offset = -1, .committed_leader_epoch = -1, .value = slice_of("")};
    }
    return row;
}

static void plan_group(struct offset_fetch_req *fetch, struct admin_part *group)
{
    struct arena *arena = &fetch->admin.base.req.arena;
    struct name_list queues = share_admin_queues(&fetch->admin, group->name).topics;
    struct admin_list theirs = group->items;
    group->items.parts = arena_array(arena, theirs.count + queues.count, sizeof *group);
    memcpy(group->items.parts, theirs.parts, theirs.count * sizeof *group);
    for (size_t i = 0; i < queues.count; i++) {
        const struct metadata_topic *facts = share_admin_topic(&fetch->admin, queues.items[i]);
        if (facts->error_code != ERROR_NONE) {
            continue;
        }
        fetch->partition_count += facts->partition_count;
        struct admin_part *row = &group->items.parts[group->items.count];
        if (fetch->partition_count > SHARE_ADMIN_PARTITIONS_MAX ||
            share_admin_add_command(&fetch->admin, QUEUE_COMMAND_SHOW, group->name, facts->name,
                                    row) == NULL) {
            group->error_code = ERROR_INVALID_REQUEST;
            return;
        }
        *row = blank_row(facts, arena);
        group->items.count++;
        for (struct admin_part *old = group->items.parts; old < row; old++) {
            old->omitted |= old->name.data != NULL ? slice_equal(old->name, facts->name)
                                                   : uuid_equal(old->id, facts->topic_id);
        }
    }
}

static queue_request_fn check_next_group, respond;
static void on_offsets(void *context, const struct slice *body);
static void on_group(void *context, struct group_state state);

void share_offset_fetch(struct share *share, struct request_ctx *ctx)
{
    int16_t version = request_ctx_request(ctx)->header.version;
    struct reader r = request_ctx_reader(ctx);
    size_t count = 0;
    const struct slice *whole =
        offset_fetch_whole_groups(&r, version, request_ctx_arena(ctx), &count);
    struct name_list groups = {0};
    for (size_t i = 0; i < count && share_is_open(share); i++) {
        if (share_has_queue(share, whole[i]) &&
            frontend_ctx_find_group(share->frontend, whole[i]) != FLEET_ROUTE_THERE) {
            name_list_add(&groups, whole[i], request_ctx_arena(ctx));
        }
    }
    if (groups.count == 0) {
        request_ctx_pass(ctx);
    } else if (share_admin_takes(ctx, groups.count, 0)) {
        struct offset_fetch_req *fetch = share_request_new(share, ctx, sizeof *fetch);
        fetch->groups = groups;
        name_list_sort(&fetch->groups);
        request_ctx_forward(ctx, request_ctx_request(ctx)->body, on_offsets, fetch);
    }
}

static void on_offsets(void *context, const struct slice *body)
{
    struct offset_fetch_req *fetch = context;
    struct queue_request *req = &fetch->admin.base.req;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return;
    }
    if (!admin_response_decode(&r, API_OFFSET_FETCH, req->header->version, &req->arena,
                               &fetch->response)) {
        queue_request_abort(req, r.error);
        return;
    }
    fetch->response.name =
        fetch->groups.items[0]; /* which a response about one group does not repeat */
    struct name_list topics = {0};
    for (size_t i = 0; i < fetch->groups.count; i++) {
        struct name_list queues = share_admin_queues(&fetch->admin, fetch->groups.items[i]).topics;
        for (size_t k = 0; k < queues.count; k++) {
            name_list_add(&topics, queues.items[k], &req->arena);
        }
    }
    share_admin_ask_topics(&fetch->admin, &topics, check_next_group);
}

/* The broker's own response has shown whether the client may describe each group. */
static void check_next_group(struct queue_request *req)
{
    struct offset_fetch_req *fetch = fetch_of(req);
    struct admin_list rows = offset_fetch_groups(&fetch->response, req->header->version);
    for (; fetch->next_row < rows.count; fetch->next_row++) {
        const struct admin_part *group = &rows.parts[fetch->next_row];
        if (group->error_code == ERROR_NONE && name_list_has(&fetch->groups, group->name)) {
            probe_group_state(req->ctx, group->name, on_group, fetch);
            return;
        }
    }
    queue_request_dispatch(req, share_admin_serve_commands, respond);
}

static void on_group(void *context, struct group_state state)
{
    struct offset_fetch_req *fetch = context;
    struct admin_list rows =
        offset_fetch_groups(&fetch->response, fetch->admin.base.req.header->version);
    struct admin_part *group = &rows.parts[fetch->next_row++];
    if (state.error_code != ERROR_NONE) {
        group->error_code = state.error_code;
    } else if (!state.has_members && frontend_ctx_find_group(fetch->admin.base.req.frontend,
                                                             group->name) != FLEET_ROUTE_HERE) {
        group->error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    } else if (!state.has_members) {
        plan_group(fetch, group);
    }
    check_next_group(&fetch->admin.base.req);
}

static void respond(struct queue_request *req)
{
    struct offset_fetch_req *fetch = fetch_of(req);
    struct share_admin_command *pending;
    LL_FOREACH (fetch->admin.commands, pending) {
        fill_in(pending->subject, pending);
    }
    admin_response_encode(&fetch->response, API_OFFSET_FETCH, req->header->version, &req->response);
    queue_request_respond(req);
}
