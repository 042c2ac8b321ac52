/* ShareGroupDescribe and ListGroups. A group that has a queue and no worker is an empty group. */
#include "base/wire/describe_groups.h"
#include "proxy/queues/share/admin_request.h"

#define GROUP_TYPE "share"
#define STATE_STABLE "Stable"
#define STATE_EMPTY "Empty"

struct share_describe_req {
    struct share_admin q;
    struct name_list ids;
    bool shows_operations;
    struct share_described_group *groups; /* one for each id */
    struct name_list topics;

    struct name_list active; /* for ListGroups: those of the ids that have members */
};

static struct share_describe_req *describing_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct share_describe_req, q.c.call);
}

/* ShareGroupDescribe. */

static struct share_described_member describe_member(struct share_describe_req *d,
                                                     const struct share_member *sharer)
{
    struct arena *arena = &d->q.c.call.arena;
    struct share_described_member member = {
        .member_id = arena_slice(arena, slice_of(sharer->id)),
        .member_epoch = sharer->epoch,
        .client_id = arena_slice(arena, slice_of(sharer->client_id)),
        .client_host = arena_slice(arena, slice_of(sharer->host)),
        .subscribed_topic_names = arena_array(arena, sharer->topic_count, sizeof(struct slice)),
        .topic_count = sharer->topic_count,
        .assignment = share_member_assignment(sharer, arena),
    };
    for (size_t i = 0; i < sharer->topic_count; i++) {
        name_list_add(&d->topics, slice_of(sharer->topics[i].name), arena);
        member.subscribed_topic_names[i] = d->topics.items[d->topics.count - 1];
    }
    return member;
}

static void serve_groups(struct queue_request *call)
{
    struct share_describe_req *d = describing_of(call);
    for (struct share_described_group *g = d->groups; g < d->groups + d->ids.count; g++) {
        if (g->error_code != ERROR_NONE) {
            continue;
        }
        const struct share_group *team =
            share_groups_find_active(&d->q.c.share->teams, g->group_id);
        if (team == NULL && !runner_knows_group(call->doorway->runner, g->group_id)) {
            g->error_code = ERROR_GROUP_ID_NOT_FOUND;
            g->error_message = slice_of("holdfast has no such share group");
            continue;
        }
        g->group_state = slice_of(team != NULL ? STATE_STABLE : STATE_EMPTY);
        g->assignor_name = slice_of("holdfast");
        if (team == NULL) {
            continue;
        }
        g->members = arena_array(&call->arena, team->member_count, sizeof *g->members);
        for (const struct share_member *s = team->sharers; s != NULL; s = s->hh.next) {
            if (s->epoch != 0) {
                g->members[g->member_count++] = describe_member(d, s);
            }
        }
    }
    queue_request_return(call);
}

static bool has_hidden_topic(const struct share_describe_req *d,
                             const struct share_described_group *g)
{
    for (size_t i = 0; i < g->member_count; i++) {
        for (size_t k = 0; k < g->members[i].topic_count; k++) {
            if (share_admin_topic(&d->q, g->members[i].subscribed_topic_names[k])->error_code ==
                ERROR_TOPIC_AUTHORIZATION_FAILED) {
                return true;
            }
        }
    }
    return false;
}

static void answer_groups(struct queue_request *call)
{
    struct share_describe_req *d = describing_of(call);
    for (struct share_described_group *g = d->groups; g < d->groups + d->ids.count; g++) {
        if (has_hidden_topic(d, g)) {
            *g = (struct share_described_group){.error_code = ERROR_TOPIC_AUTHORIZATION_FAILED,
                                                .group_id = g->group_id};
        }
        g->authorized_operations = d->shows_operations && g->error_code == ERROR_NONE
                                       ? share_admin_group_operations(&d->q, g->group_id)
                                       : OPERATIONS_OMITTED;
    }
    share_group_describe_response_encode(d->groups, d->ids.count, call->header->version,
                                         &call->answer);
    share_admin_answer(&d->q);
}

static void ask_topics(struct queue_request *call)
{
    struct share_describe_req *d = describing_of(call);
    share_admin_ask_topics(&d->q, &d->topics, answer_groups);
}

static void on_groups(struct queue_request *call)
{
    struct share_describe_req *d = describing_of(call);
    bool has_visible = false;
    d->groups = arena_array(&call->arena, d->ids.count, sizeof *d->groups);
    for (size_t i = 0; i < d->ids.count; i++) {
        d->groups[i].group_id = d->ids.items[i];
        d->groups[i].error_code = share_admin_group_error(&d->q, d->ids.items[i], ACL_DESCRIBE);
        has_visible |= d->groups[i].error_code == ERROR_NONE;
    }
    if (has_visible) {
        queue_request_visit(call, serve_groups, ask_topics);
    } else {
        answer_groups(call);
    }
}

void share_describe(struct share *share, struct request_ctx *e)
{
    struct share_describe_request request;
    struct reader r = request_ctx_reader(e);
    if (!share_group_describe_request_decode(&r, request_ctx_arena(e), &request)) {
        request_ctx_abort_malformed(e, &r);
        return;
    }
    struct name_list ours = {0};
    size_t asked_count = request.group_count;
    request.group_count = 0;
    for (size_t i = 0; i < asked_count && ours.count <= SHARE_ADMIN_GROUPS_MAX; i++) {
        if (share_is_for_another(share, e, request.group_ids[i])) {
            request.group_ids[request.group_count++] = request.group_ids[i];
        } else {
            name_list_add(&ours, request.group_ids[i], request_ctx_arena(e));
        }
    }
    if (!share_admin_takes(e, ours.count, request.group_count)) {
        return;
    }
    struct share_describe_req *d = share_call_new(share, e, sizeof *d);
    name_list_settle(&ours);
    d->ids = ours;
    d->shows_operations = request.include_authorized_operations;
    if (request.group_count > 0) {
        share_group_describe_request_encode(&request, d->q.c.call.header->version, &d->q.relayed);
    }
    share_admin_ask_groups(&d->q, &d->ids, on_groups);
}

/* ListGroups. Where the broker lists a group of the same id, its row stands. */

static void merge_listing(struct share_describe_req *d, const struct list_groups_request *request,
                          struct list_groups_response *listing)
{
    struct arena *arena = &d->q.c.call.arena;
    struct name_list listed = {0};
    struct listed_group *groups =
        arena_array(arena, listing->group_count + d->ids.count, sizeof *groups);
    for (size_t i = 0; i < listing->group_count; i++) {
        groups[i] = listing->groups[i];
        name_list_add(&listed, groups[i].group_id, arena);
    }
    name_list_settle(&listed);
    listing->groups = groups;
    for (size_t i = 0; i < d->ids.count; i++) {
        struct slice id = d->ids.items[i];
        const char *state = name_list_has(&d->active, id) ? STATE_STABLE : STATE_EMPTY;
        if (share_admin_group_error(&d->q, id, ACL_DESCRIBE) == ERROR_NONE &&
            !name_list_has(&listed, id) && list_groups_wants(request, state, GROUP_TYPE)) {
            groups[listing->group_count++] = (struct listed_group){
                id, slice_of(GROUP_TYPE), slice_of(state), slice_of(GROUP_TYPE)};
        }
    }
}

static void on_listed(void *context, const struct slice *body)
{
    struct share_describe_req *d = context;
    struct list_groups_request request;
    struct list_groups_response listing;
    if (queue_request_read_listing(&d->q.c.call, body, &request, &listing)) {
        if (listing.error_code == ERROR_NONE) {
            merge_listing(d, &request, &listing);
        }
        list_groups_response_encode(&listing, d->q.c.call.header->version, &d->q.c.call.answer);
        queue_request_answer(&d->q.c.call);
    }
}

static void ask_listing(struct queue_request *call)
{
    request_ctx_forward(call->exchange, request_ctx_request(call->exchange)->body, on_listed,
                        describing_of(call));
}

static void screen_ids(struct queue_request *call)
{
    struct share_describe_req *d = describing_of(call);
    if (d->ids.count > 0) {
        share_admin_ask_groups(&d->q, &d->ids, ask_listing);
    } else {
        queue_request_pass(call);
    }
}

static void add_idle(void *context, const struct queue_summary *summary)
{
    struct share_describe_req *d = context;
    if (summary->workers == 0) {
        name_list_add(&d->ids, slice_of(summary->group), &d->q.c.call.arena);
    }
}

static void serve_ids(struct queue_request *call)
{
    struct share_describe_req *d = describing_of(call);
    for (const struct share_group *team = d->q.c.share->teams.all; team != NULL;
         team = team->hh.next) {
        name_list_add(&d->ids, slice_of(team->id), &call->arena);
        if (team->member_count > 0) {
            name_list_add(&d->active, slice_of(team->id), &call->arena);
        }
    }
    runner_summarise(call->doorway->runner, add_idle, d);
    name_list_settle(&d->ids);
    name_list_settle(&d->active);
    queue_request_return(call);
}

void share_list_groups(struct share *share, struct request_ctx *e)
{
    if (request_ctx_settings(e)->queues.share == SHARE_RELAY || !share_is_open(share) ||
        !share_admin_is_possible(e)) {
        request_ctx_pass(e);
        return;
    }
    struct share_describe_req *d = share_call_new(share, e, sizeof *d);
    queue_request_visit(&d->q.c.call, serve_ids, screen_ids);
}
