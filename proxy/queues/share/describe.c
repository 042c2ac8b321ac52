/* ShareGroupDescribe and ListGroups. A group that has a queue and no worker is an empty group. */
#include "base/wire/list_groups.h"
#include "base/wire/share_group_describe.h"
#include "proxy/queues/share/admin_request.h"

#define GROUP_TYPE "share"
#define STATE_STABLE "Stable"
#define STATE_EMPTY "Empty"

struct share_describe_req {
    struct share_admin admin;
    struct name_list ids;
    bool shows_operations;
    struct share_described_group *groups; /* one for each id */
    struct name_list topics;

    struct name_list active; /* for ListGroups: those of the ids that have members */
};

static struct share_describe_req *describe_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct share_describe_req, admin.base.req);
}

/* ShareGroupDescribe. */

static struct share_described_member describe_member(struct share_describe_req *describe,
                                                     const struct share_member *member)
{
    struct arena *arena = &describe->admin.base.req.arena;
    struct share_described_member described = {
        .member_id = arena_slice(arena, slice_of(member->common.id)),
        .member_epoch = member->epoch,
        .client_id = arena_slice(arena, slice_of(member->common.client_id)),
        .client_host = arena_slice(arena, slice_of(member->common.host)),
        .subscribed_topic_names = arena_array(arena, member->topic_count, sizeof(struct slice)),
        .topic_count = member->topic_count,
        .assignment = share_member_assignment(member, arena),
    };
    for (size_t i = 0; i < member->topic_count; i++) {
        name_list_add(&describe->topics, slice_of(member->topics[i].name), arena);
        described.subscribed_topic_names[i] = describe->topics.items[describe->topics.count - 1];
    }
    return described;
}

static bool has_hidden_topic(const struct share_describe_req *describe,
                             const struct share_described_group *g)
{
    for (size_t i = 0; i < g->member_count; i++) {
        for (size_t k = 0; k < g->members[i].topic_count; k++) {
            if (share_admin_topic(&describe->admin, g->members[i].subscribed_topic_names[k])
                    ->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
                return true;
            }
        }
    }
    return false;
}

static queue_request_fn on_groups, serve_groups, ask_topics, respond_with_groups;

void share_describe(struct share *share, struct request_ctx *ctx)
{
    struct share_describe_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!share_group_describe_request_decode(&r, request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    struct name_list ours = {0};
    size_t asked_count = request.group_count;
    request.group_count = 0;
    for (size_t i = 0; i < asked_count && ours.count <= SHARE_ADMIN_GROUPS_MAX; i++) {
        if (share_is_for_another(share, ctx, request.group_ids[i])) {
            request.group_ids[request.group_count++] = request.group_ids[i];
        } else {
            name_list_add(&ours, request.group_ids[i], request_ctx_arena(ctx));
        }
    }
    if (!share_admin_takes(ctx, ours.count, request.group_count)) {
        return;
    }
    struct share_describe_req *describe = share_request_new(share, ctx, sizeof *describe);
    name_list_sort(&ours);
    describe->ids = ours;
    describe->shows_operations = request.include_authorized_operations;
    if (request.group_count > 0) {
        share_group_describe_request_encode(&request, describe->admin.base.req.header->version,
                                            &describe->admin.relayed);
    }
    share_admin_ask_groups(&describe->admin, &describe->ids, on_groups);
}

static void on_groups(struct queue_request *req)
{
    struct share_describe_req *describe = describe_of(req);
    bool has_visible = false;
    describe->groups = arena_array(&req->arena, describe->ids.count, sizeof *describe->groups);
    for (size_t i = 0; i < describe->ids.count; i++) {
        describe->groups[i].group_id = describe->ids.items[i];
        describe->groups[i].error_code =
            share_admin_group_error(&describe->admin, describe->ids.items[i], ACL_DESCRIBE);
        has_visible |= describe->groups[i].error_code == ERROR_NONE;
    }
    if (has_visible) {
        queue_request_dispatch(req, serve_groups, ask_topics);
    } else {
        respond_with_groups(req);
    }
}

static void serve_groups(struct queue_request *req)
{
    struct share_describe_req *describe = describe_of(req);
    for (struct share_described_group *g = describe->groups;
         g < describe->groups + describe->ids.count; g++) {
        if (g->error_code != ERROR_NONE) {
            continue;
        }
        const struct group *group =
            group_find(&describe->admin.base.share->groups.table, g->group_id);
        group = share_group_is_active(group) ? group : NULL;
        if (group == NULL && !runner_knows_group(req->frontend->runner, g->group_id)) {
            g->error_code = ERROR_GROUP_ID_NOT_FOUND;
            g->error_message = slice_of("holdfast has no such share group");
            continue;
        }
        g->group_state = slice_of(group != NULL ? STATE_STABLE : STATE_EMPTY);
        g->assignor_name = slice_of("holdfast");
        if (group == NULL) {
            continue;
        }
        g->members = arena_array(&req->arena, HASH_COUNT(group->members), sizeof *g->members);
        for (const struct member *m = group->members; m != NULL; m = m->hh.next) {
            if (share_member_of(m)->epoch != 0) {
                g->members[g->member_count++] = describe_member(describe, share_member_of(m));
            }
        }
    }
    queue_request_return(req);
}

static void ask_topics(struct queue_request *req)
{
    struct share_describe_req *describe = describe_of(req);
    share_admin_ask_topics(&describe->admin, &describe->topics, respond_with_groups);
}

static void respond_with_groups(struct queue_request *req)
{
    struct share_describe_req *describe = describe_of(req);
    for (struct share_described_group *g = describe->groups;
         g < describe->groups + describe->ids.count; g++) {
        if (has_hidden_topic(describe, g)) {
            *g = (struct share_described_group){.error_code = ERROR_TOPIC_AUTHORIZATION_FAILED,
                                                .group_id = g->group_id};
        }
        g->authorized_operations = describe->shows_operations && g->error_code == ERROR_NONE
                                       ? share_admin_group_operations(&describe->admin, g->group_id)
                                       : OPERATIONS_OMITTED;
    }
    share_group_describe_response_encode(describe->groups, describe->ids.count,
                                         req->header->version, &req->response);
    share_admin_respond(&describe->admin);
}

/* ListGroups. Where the broker lists a group of the same id, its row stands. */

static void merge_listing(struct share_describe_req *describe,
                          const struct list_groups_request *request,
                          struct list_groups_response *listing)
{
    struct arena *arena = &describe->admin.base.req.arena;
    struct name_list listed = {0};
    struct listed_group *groups =
        arena_array(arena, listing->group_count + describe->ids.count, sizeof *groups);
    for (size_t i = 0; i < listing->group_count; i++) {
        groups[i] = listing->groups[i];
        name_list_add(&listed, groups[i].group_id, arena);
    }
    name_list_sort(&listed);
    listing->groups = groups;
    for (size_t i = 0; i < describe->ids.count; i++) {
        struct slice id = describe->ids.items[i];
        const char *state = name_list_has(&describe->active, id) ? STATE_STABLE : STATE_EMPTY;
        if (share_admin_group_error(&describe->admin, id, ACL_DESCRIBE) == ERROR_NONE &&
            !name_list_has(&listed, id) && list_groups_filter_matches(request, state, GROUP_TYPE)) {
            groups[listing->group_count++] = (struct listed_group){
                id, slice_of(GROUP_TYPE), slice_of(state), slice_of(GROUP_TYPE)};
        }
    }
}

static void add_idle(void *context, const struct queue_summary *summary)
{
    struct share_describe_req *describe = context;
    if (summary->workers == 0) {
        name_list_add(&describe->ids, slice_of(summary->group), &describe->admin.base.req.arena);
    }
}

static queue_request_fn serve_ids, screen_ids, ask_listing;
static void on_listed(void *context, const struct slice *body);

void share_list_groups(struct share *share, struct request_ctx *ctx)
{
    if (request_ctx_settings(ctx)->queues.share == SHARE_RELAY || !share_is_open(share) ||
        !share_admin_is_possible(ctx)) {
        request_ctx_pass(ctx);
        return;
    }
    struct share_describe_req *describe = share_request_new(share, ctx, sizeof *describe);
    queue_request_dispatch(&describe->admin.base.req, serve_ids, screen_ids);
}

static void serve_ids(struct queue_request *req)
{
    struct share_describe_req *describe = describe_of(req);
    for (const struct group *group = describe->admin.base.share->groups.table.groups; group != NULL;
         group = group->hh.next) {
        name_list_add(&describe->ids, slice_of(group->id), &req->arena);
        if (share_group_is_active(group)) {
            name_list_add(&describe->active, slice_of(group->id), &req->arena);
        }
    }
    runner_summarise(req->frontend->runner, add_idle, describe);
    name_list_sort(&describe->ids);
    name_list_sort(&describe->active);
    queue_request_return(req);
}

static void screen_ids(struct queue_request *req)
{
    struct share_describe_req *describe = describe_of(req);
    if (describe->ids.count > 0) {
        share_admin_ask_groups(&describe->admin, &describe->ids, ask_listing);
    } else {
        queue_request_pass(req);
    }
}

static void ask_listing(struct queue_request *req)
{
    request_ctx_forward(req->ctx, request_ctx_request(req->ctx)->body, on_listed, describe_of(req));
}

static void on_listed(void *context, const struct slice *body)
{
    struct share_describe_req *describe = context;
    struct list_groups_request request;
    struct list_groups_response listing;
    if (queue_request_read_listing(&describe->admin.base.req, body, &request, &listing)) {
        if (listing.error_code == ERROR_NONE) {
            merge_listing(describe, &request, &listing);
        }
        list_groups_response_encode(&listing, describe->admin.base.req.header->version,
                                    &describe->admin.base.req.response);
        queue_request_respond(&describe->admin.base.req);
    }
}
