/*
 * Shows our groups to admin clients, all as classic groups. The broker is asked about each group
 * first, and ours is shown only where it would have shown one of its own.
 */
#include "base/wire/consumer_group_describe.h"
#include "base/wire/consumer_protocol.h"
#include "base/wire/describe_groups.h"
#include "base/wire/list_groups.h"

#include "proxy/queues/common/name_list.h"
#include "proxy/queues/lanes/lanes_internal.h"

#define GROUP_STATE "Stable"
#define GROUP_TYPE "classic"
#define ASSIGNOR "lanes"

enum {
    DESCRIBED_MEMBERS_MAX = 1 << 17 /* twice what there can be: a request may repeat a group */
};

struct describe_req {
    struct lanes_request base;
    struct describe_groups_response described;
    struct consumer_group_describe_response consumers;
    struct name_list ids; /* of our groups, for ListGroups */
};

static struct describe_req *describe_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct describe_req, base.req);
}

static bool is_visible(int16_t error_code)
{
    return error_code == ERROR_NONE || error_code == ERROR_GROUP_ID_NOT_FOUND;
}

static bool forward(struct lanes *lanes, struct request_ctx *ctx, request_ctx_response_fn *done)
{
    struct describe_req *describe = lanes_request_new(lanes, ctx, sizeof *describe);
    request_ctx_forward(ctx, request_ctx_request(ctx)->body, done, describe);
    return true;
}

/* DescribeGroups. */

static struct described_member describe_member(const struct lane_member *member,
                                               struct arena *arena)
{
    struct subscription subscription = member_subscription(member, arena);
    struct buffer metadata = {0};
    subscription_encode(&subscription, &metadata);
    struct described_member described = {
        .member_id = arena_slice(arena, slice_of(member->common.id)),
        .group_instance_id = arena_slice(arena, slice_of(member->common.instance_id)),
        .client_id = arena_slice(arena, slice_of(member->common.client_id)),
        .client_host = arena_slice(arena, slice_of(member->common.host)),
        .member_metadata = arena_slice(arena, buffer_slice(&metadata)),
        .member_assignment = member_assignment_bytes(member, arena),
    };
    buffer_fini(&metadata);
    return described;
}

/* Ordinary consumers may use the same group id at the broker. Both kinds are shown. */
static void add_members(struct described_group *to, const struct group *group, struct arena *arena)
{
    struct described_member *members =
        arena_array(arena, to->member_count + HASH_COUNT(group->members), sizeof *members);
    memcpy(members, to->members, to->member_count * sizeof *members);
    if (to->member_count == 0) {
        to->error_code = ERROR_NONE;
        to->error_message = SLICE_NULL;
        to->group_state = slice_of(GROUP_STATE);
        to->protocol_type = slice_of(CONSUMER_PROTOCOL_TYPE);
        to->protocol_data = slice_of(ASSIGNOR);
    }
    for (const struct member *member = group->members; member != NULL; member = member->hh.next) {
        members[to->member_count++] = describe_member(lane_member_of(member), arena);
    }
    to->members = members;
}

static queue_request_fn serve_members, respond_with_members;
static void on_described(void *context, const struct slice *body);

bool lanes_describe_groups(struct lanes *lanes, struct request_ctx *ctx)
{
    return forward(lanes, ctx, on_described);
}

static void on_described(void *context, const struct slice *body)
{
    struct describe_req *describe = context;
    struct queue_request *req = &describe->base.req;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return;
    }
    if (describe_groups_response_decode(&r, req->header->version, &req->arena,
                                        &describe->described)) {
        queue_request_dispatch(req, serve_members, respond_with_members);
    } else {
        queue_request_abort(req, r.error);
    }
}

static void serve_members(struct queue_request *req)
{
    struct describe_req *describe = describe_of(req);
    size_t total = 0;
    for (size_t i = 0; i < describe->described.group_count && total < DESCRIBED_MEMBERS_MAX; i++) {
        struct described_group *described = &describe->described.groups[i];
        const struct group *group =
            group_find(&describe->base.lanes->groups.table, described->group_id);
        if (group != NULL && is_visible(described->error_code)) {
            add_members(described, group, &req->arena);
            total += described->member_count;
        }
    }
    queue_request_return(req);
}

static void respond_with_members(struct queue_request *req)
{
    describe_groups_response_encode(&describe_of(req)->described, req->header->version,
                                    &req->response);
    queue_request_respond(req);
}

/* ConsumerGroupDescribe. Clients try it first, and DescribeGroups if it finds no group. An empty
 * group that consumers left at the broker when they became workers must not stop them there. */

static queue_request_fn serve_consumers, respond_with_consumers;
static void on_consumers(void *context, const struct slice *body);

bool lanes_describe_consumers(struct lanes *lanes, struct request_ctx *ctx)
{
    return forward(lanes, ctx, on_consumers);
}

static void on_consumers(void *context, const struct slice *body)
{
    struct describe_req *describe = context;
    struct queue_request *req = &describe->base.req;
    struct reader r;
    if (!queue_request_read_response(req, body, &r)) {
        return;
    }
    if (consumer_group_describe_response_decode(&r, req->header->version, &req->arena,
                                                &describe->consumers)) {
        queue_request_dispatch(req, serve_consumers, respond_with_consumers);
    } else {
        queue_request_abort(req, r.error);
    }
}

static void serve_consumers(struct queue_request *req)
{
    struct describe_req *describe = describe_of(req);
    for (size_t i = 0; i < describe->consumers.group_count; i++) {
        struct consumer_group_summary *group = &describe->consumers.groups[i];
        if (group->error_code == ERROR_NONE && group->member_count == 0 &&
            group_find(&describe->base.lanes->groups.table, group->group_id) != NULL) {
            group->error_code = ERROR_GROUP_ID_NOT_FOUND;
            group->error_message = slice_of("the group works a queue: ask DescribeGroups");
        }
    }
    queue_request_return(req);
}

static void respond_with_consumers(struct queue_request *req)
{
    consumer_group_describe_response_encode(&describe_of(req)->consumers, req->header->version,
                                            &req->response);
    queue_request_respond(req);
}

/* ListGroups. Clients ask every broker, and each lists the groups that it would coordinate. */

static void merge_listing(struct describe_req *describe, const struct list_groups_request *request,
                          struct list_groups_response *listing)
{
    struct listed_group *groups = arena_array(
        &describe->base.req.arena, listing->group_count + describe->ids.count, sizeof *groups);
    size_t count = 0;
    name_list_sort(&describe->ids);
    for (size_t i = 0; i < listing->group_count; i++) {
        if (!name_list_has(&describe->ids, listing->groups[i].group_id)) {
            groups[count++] = listing->groups[i];
        }
    }
    bool is_wanted = list_groups_filter_matches(request, GROUP_STATE, GROUP_TYPE);
    for (size_t i = 0; is_wanted && i < describe->ids.count; i++) {
        groups[count++] =
            (struct listed_group){describe->ids.items[i], slice_of(CONSUMER_PROTOCOL_TYPE),
                                  slice_of(GROUP_STATE), slice_of(GROUP_TYPE)};
    }
    listing->groups = groups;
    listing->group_count = count;
}

static int16_t probe_version(const struct queue_request *req)
{
    int16_t version = request_ctx_broker_version(req->ctx, API_DESCRIBE_GROUPS);
    return (int16_t)(version > 0 ? version : 0);
}

static queue_request_fn serve_ids, screen_ids;
static void on_screened(void *context, const struct slice *body);
static void on_listed(void *context, const struct slice *body);

bool lanes_list_groups(struct lanes *lanes, struct request_ctx *ctx)
{
    struct describe_req *describe = lanes_request_new(lanes, ctx, sizeof *describe);
    queue_request_dispatch(&describe->base.req, serve_ids, screen_ids);
    return true;
}

static void serve_ids(struct queue_request *req)
{
    struct describe_req *describe = describe_of(req);
    const struct group *groups = describe->base.lanes->groups.table.groups;
    for (const struct group *group = groups; group != NULL; group = group->hh.next) {
        name_list_add(&describe->ids, slice_of(group->id), &req->arena);
    }
    queue_request_return(req);
}

static void screen_ids(struct queue_request *req)
{
    struct describe_req *describe = describe_of(req);
    struct buffer body = {0};
    describe_groups_request_encode(describe->ids.items, describe->ids.count, probe_version(req),
                                   &body);
    request_ctx_probe(req->ctx, API_DESCRIBE_GROUPS, probe_version(req), buffer_slice(&body),
                      on_screened, describe);
    buffer_fini(&body);
}

/* A group that has consumers at the broker is listed by the broker. */
static void on_screened(void *context, const struct slice *body)
{
    struct describe_req *describe = context;
    struct queue_request *req = &describe->base.req;
    int16_t version = probe_version(req);
    struct reader r = api_reader(API_DESCRIBE_GROUPS, version,
                                 arena_slice(&req->arena, body != NULL ? *body : SLICE_NULL));
    if (!describe_groups_response_decode(&r, version, &req->arena, &describe->described)) {
        queue_request_abort(req, "the broker did not say which groups the client may see");
        return;
    }
    size_t asked_count = describe->ids.count;
    describe->ids.count = 0;
    for (size_t i = 0; i < describe->described.group_count && i < asked_count; i++) {
        const struct described_group *group = &describe->described.groups[i];
        if (is_visible(group->error_code) && group->member_count == 0) {
            describe->ids.items[describe->ids.count++] = group->group_id;
        }
    }
    request_ctx_forward(req->ctx, request_ctx_request(req->ctx)->body, on_listed, describe);
}

static void on_listed(void *context, const struct slice *body)
{
    struct describe_req *describe = context;
    struct queue_request *req = &describe->base.req;
    int16_t version = req->header->version;
    struct list_groups_request request;
    struct list_groups_response listing;
    if (!queue_request_read_listing(req, body, &request, &listing)) {
        return;
    }
    if (listing.error_code == ERROR_NONE) {
        merge_listing(describe, &request, &listing);
    }
    list_groups_response_encode(&listing, version, &req->response);
    queue_request_respond(req);
}
