/*
 * Shows our groups to admin clients, all as classic groups. The broker is asked about each group
 * first, and ours is shown only where it would have shown one of its own.
 */
#include "base/wire/describe_groups.h"

#include "proxy/queues/lanes/lanes_internal.h"

#define GROUP_STATE "Stable"
#define GROUP_TYPE "classic"
#define ASSIGNOR "lanes"

enum {
    DESCRIBED_MEMBERS_MAX = 1 << 17 /* twice what there can be: a request may repeat a group */
};

struct showing {
    struct lane_call c;
    struct describe_groups_response described;
    struct consumer_group_describe_response consumers;
    struct slice *ids; /* of our groups, for ListGroups */
    size_t id_count;
};

static struct showing *showing_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct showing, c.call);
}

static bool is_visible(int16_t error_code)
{
    return error_code == ERROR_NONE || error_code == ERROR_GROUP_ID_NOT_FOUND;
}

static bool forward(struct lanes *lanes, struct request_ctx *e, request_ctx_answer_fn *done)
{
    struct showing *s = lane_call_new(lanes, e, sizeof *s);
    request_ctx_forward(e, request_ctx_request(e)->body, done, s);
    return true;
}

/* DescribeGroups. */

static struct described_member describe_member(const struct member *member, struct arena *arena)
{
    struct subscription subscription = member_subscription(member, arena);
    struct buffer metadata = {0};
    subscription_encode(&subscription, &metadata);
    struct described_member described = {
        .member_id = arena_slice(arena, slice_of(member->id)),
        .group_instance_id = arena_slice(arena, slice_of(member->instance_id)),
        .client_id = arena_slice(arena, slice_of(member->client_id)),
        .client_host = arena_slice(arena, slice_of(member->host)),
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
        members[to->member_count++] = describe_member(member, arena);
    }
    to->members = members;
}

static void serve_members(struct queue_request *call)
{
    struct showing *s = showing_of(call);
    size_t total = 0;
    for (size_t i = 0; i < s->described.group_count && total < DESCRIBED_MEMBERS_MAX; i++) {
        struct described_group *described = &s->described.groups[i];
        const struct group *group = lane_groups_group(&s->c.lanes->roster, described->group_id);
        if (group != NULL && is_visible(described->error_code)) {
            add_members(described, group, &call->arena);
            total += described->member_count;
        }
    }
    queue_request_return(call);
}

static void answer_members(struct queue_request *call)
{
    describe_groups_response_encode(&showing_of(call)->described, call->header->version,
                                    &call->answer);
    queue_request_answer(call);
}

static void on_described(void *context, const struct slice *body)
{
    struct showing *s = context;
    struct queue_request *call = &s->c.call;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return;
    }
    if (describe_groups_response_decode(&r, call->header->version, &call->arena, &s->described)) {
        queue_request_visit(call, serve_members, answer_members);
    } else {
        queue_request_abort(call, r.error);
    }
}

bool lanes_describe_groups(struct lanes *lanes, struct request_ctx *e)
{
    return forward(lanes, e, on_described);
}

/* ConsumerGroupDescribe. Clients try it first, and DescribeGroups if it finds no group. An empty
 * group that consumers left at the broker when they became workers must not stop them there. */

static void serve_consumers(struct queue_request *call)
{
    struct showing *s = showing_of(call);
    for (size_t i = 0; i < s->consumers.group_count; i++) {
        struct consumer_group_summary *group = &s->consumers.groups[i];
        if (group->error_code == ERROR_NONE && group->member_count == 0 &&
            lane_groups_group(&s->c.lanes->roster, group->group_id) != NULL) {
            group->error_code = ERROR_GROUP_ID_NOT_FOUND;
            group->error_message = slice_of("the group works a queue: ask DescribeGroups");
        }
    }
    queue_request_return(call);
}

static void answer_consumers(struct queue_request *call)
{
    consumer_group_describe_response_encode(&showing_of(call)->consumers, call->header->version,
                                            &call->answer);
    queue_request_answer(call);
}

static void on_consumers(void *context, const struct slice *body)
{
    struct showing *s = context;
    struct queue_request *call = &s->c.call;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return;
    }
    if (consumer_group_describe_response_decode(&r, call->header->version, &call->arena,
                                                &s->consumers)) {
        queue_request_visit(call, serve_consumers, answer_consumers);
    } else {
        queue_request_abort(call, r.error);
    }
}

bool lanes_describe_consumers(struct lanes *lanes, struct request_ctx *e)
{
    return forward(lanes, e, on_consumers);
}

/* ListGroups. Clients ask every broker, and each lists the groups that it would coordinate. */

static int by_text(const void *left, const void *right)
{
    return slice_compare(*(const struct slice *)left, *(const struct slice *)right);
}

static void merge_listing(struct showing *s, const struct list_groups_request *request,
                          struct list_groups_response *listing)
{
    struct listed_group *groups =
        arena_array(&s->c.call.arena, listing->group_count + s->id_count, sizeof *groups);
    size_t count = 0;
    qsort(s->ids, s->id_count, sizeof *s->ids, by_text);
    for (size_t i = 0; i < listing->group_count; i++) {
        if (!bsearch(&listing->groups[i].group_id, s->ids, s->id_count, sizeof *s->ids, by_text)) {
            groups[count++] = listing->groups[i];
        }
    }
    bool is_wanted = list_groups_wants(request, GROUP_STATE, GROUP_TYPE);
    for (size_t i = 0; is_wanted && i < s->id_count; i++) {
        groups[count++] = (struct listed_group){s->ids[i], slice_of(CONSUMER_PROTOCOL_TYPE),
                                                slice_of(GROUP_STATE), slice_of(GROUP_TYPE)};
    }
    listing->groups = groups;
    listing->group_count = count;
}

static void on_listed(void *context, const struct slice *body)
{
    struct showing *s = context;
    struct queue_request *call = &s->c.call;
    int16_t version = call->header->version;
    struct list_groups_request request;
    struct list_groups_response listing;
    if (!queue_request_read_listing(call, body, &request, &listing)) {
        return;
    }
    if (listing.error_code == ERROR_NONE) {
        merge_listing(s, &request, &listing);
    }
    list_groups_response_encode(&listing, version, &call->answer);
    queue_request_answer(call);
}

static int16_t probe_version(const struct queue_request *call)
{
    int16_t version = request_ctx_broker_version(call->exchange, API_DESCRIBE_GROUPS);
    return (int16_t)(version > 0 ? version : 0);
}

/* A group that has consumers at the broker is listed by the broker. */
static void on_screened(void *context, const struct slice *body)
{
    struct showing *s = context;
    struct queue_request *call = &s->c.call;
    int16_t version = probe_version(call);
    struct reader r = api_reader(API_DESCRIBE_GROUPS, version,
                                 arena_slice(&call->arena, body != NULL ? *body : SLICE_NULL));
    if (!describe_groups_response_decode(&r, version, &call->arena, &s->described)) {
        queue_request_abort(call, "the broker did not say which groups the client may see");
        return;
    }
    size_t asked_count = s->id_count;
    s->id_count = 0;
    for (size_t i = 0; i < s->described.group_count && i < asked_count; i++) {
        const struct described_group *group = &s->described.groups[i];
        if (is_visible(group->error_code) && group->member_count == 0) {
            s->ids[s->id_count++] = group->group_id;
        }
    }
    request_ctx_forward(call->exchange, request_ctx_request(call->exchange)->body, on_listed, s);
}

static void screen_ids(struct queue_request *call)
{
    struct showing *s = showing_of(call);
    struct buffer body = {0};
    describe_groups_request_encode(s->ids, s->id_count, probe_version(call), &body);
    request_ctx_probe(call->exchange, API_DESCRIBE_GROUPS, probe_version(call), buffer_slice(&body),
                      on_screened, s);
    buffer_fini(&body);
}

static void serve_ids(struct queue_request *call)
{
    struct showing *s = showing_of(call);
    const struct group *groups = s->c.lanes->roster.groups;
    s->ids = arena_array(&call->arena, HASH_COUNT(groups), sizeof *s->ids);
    for (const struct group *group = groups; group != NULL; group = group->hh.next) {
        s->ids[s->id_count++] = arena_slice(&call->arena, slice_of(group->id));
    }
    queue_request_return(call);
}

bool lanes_list_groups(struct lanes *lanes, struct request_ctx *e)
{
    struct showing *s = lane_call_new(lanes, e, sizeof *s);
    queue_request_visit(&s->c.call, serve_ids, screen_ids);
    return true;
}
