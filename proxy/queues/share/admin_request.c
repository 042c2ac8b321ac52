#include "proxy/queues/share/admin_request.h"

#include <utlist.h>

#include "base/wire/share_group_describe.h"
#include "proxy/queues/common/owner_chain.h"

enum {
    /* Of DescribeGroups: the last that lists the operations on a group that does not exist. */
    GROUPS_VERSION = 5
};

static struct share_admin *share_admin_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct share_admin, base.req);
}

/* Rights. */

static void give_up(struct share_admin *admin, const char *cause)
{
    buffer_fini(&admin->relayed);
    queue_request_abort(&admin->base.req, cause);
}

bool share_admin_is_possible(const struct request_ctx *ctx)
{
    return request_ctx_broker_version(ctx, API_METADATA) >= METADATA_BY_ID_VERSION &&
           request_ctx_broker_version(ctx, API_DESCRIBE_GROUPS) >= GROUPS_VERSION;
}

bool share_admin_takes(struct request_ctx *ctx, size_t our_count, size_t their_count)
{
    if (our_count > SHARE_ADMIN_GROUPS_MAX) {
        request_ctx_abort(ctx, "a request describes more than 1,000 of holdfast's share groups");
        return false;
    }
    if (our_count == 0 && their_count > 0) {
        share_relay(ctx);
        return false;
    }
    return true;
}

static int by_name(const void *left, const void *right)
{
    return slice_compare(((const struct admin_part *)left)->name,
                         ((const struct admin_part *)right)->name);
}

static void on_groups(void *context, const struct slice *body)
{
    struct share_admin *admin = context;
    struct queue_request *req = &admin->base.req;
    struct admin_part response;
    struct reader r = api_reader(API_DESCRIBE_GROUPS, GROUPS_VERSION,
                                 arena_slice(&req->arena, body != NULL ? *body : SLICE_NULL));
    if (!admin_response_decode(&r, API_DESCRIBE_GROUPS, GROUPS_VERSION, &req->arena, &response)) {
        give_up(admin, "the broker did not say which groups the client may see");
        return;
    }
    admin->groups = response.items;
    qsort(admin->groups.parts, admin->groups.count, sizeof *admin->groups.parts, by_name);
    req->next(req);
}

void share_admin_ask_groups(struct share_admin *admin, const struct name_list *groups,
                            queue_request_fn *next)
{
    struct queue_request *req = &admin->base.req;
    struct admin_part request = {
        .include_authorized_operations = true,
        .items = {arena_array(&req->arena, groups->count, sizeof request), groups->count},
    };
    for (size_t i = 0; i < groups->count; i++) {
        request.items.parts[i].name = groups->items[i];
    }
    struct buffer body = {0};
    admin_request_encode(&request, API_DESCRIBE_GROUPS, GROUPS_VERSION, &body);
    req->next = next;
    request_ctx_probe(req->ctx, API_DESCRIBE_GROUPS, GROUPS_VERSION, buffer_slice(&body), on_groups,
                      admin);
    buffer_fini(&body);
}

static const struct admin_part *find_group(const struct share_admin *admin, struct slice group)
{
    return bsearch(&(struct admin_part){.name = group}, admin->groups.parts, admin->groups.count,
                   sizeof *admin->groups.parts, by_name);
}

int16_t share_admin_group_error(const struct share_admin *admin, struct slice group,
                                enum acl_operation needed)
{
    const struct admin_part *row = find_group(admin, group);
    if (row != NULL && row->error_code != ERROR_NONE) {
        return (int16_t)row->error_code;
    }
    if (row == NULL || !acl_allows((int32_t)row->authorized_operations, needed)) {
        return ERROR_GROUP_AUTHORIZATION_FAILED;
    }
    if (!queue_request_group_is_usable(group)) {
        return ERROR_INVALID_GROUP_ID;
    }
    bool is_in_transit =
        frontend_ctx_find_group(admin->base.req.frontend, group) == FLEET_ROUTE_IN_TRANSIT;
    return share_is_open(admin->base.share) && !is_in_transit ? ERROR_NONE
                                                              : ERROR_COORDINATOR_LOAD_IN_PROGRESS;
}

int32_t share_admin_group_operations(const struct share_admin *admin, struct slice group)
{
    const struct admin_part *row = find_group(admin, group);
    return row != NULL ? (int32_t)row->authorized_operations : OPERATIONS_OMITTED;
}

static void on_topics(void *context, const struct metadata_response *response)
{
    struct share_admin *admin = context;
    if (response == NULL) {
        give_up(admin, "the broker did not say which topics the client may see");
        return;
    }
    admin->topics = topic_index_of(response, false, &admin->base.req.arena);
    admin->base.req.next(&admin->base.req);
}

void share_admin_ask_topics(struct share_admin *admin, struct name_list *topics,
                            queue_request_fn *next)
{
    struct queue_request *req = &admin->base.req;
    name_list_sort(topics);
    struct topic_ref *refs = arena_array(&req->arena, topics->count, sizeof *refs);
    for (size_t i = 0; i < topics->count; i++) {
        refs[i].name = topics->items[i];
    }
    req->next = next;
    probe_topics(req->ctx, refs, topics->count, on_topics, admin);
}

const struct metadata_topic *share_admin_topic(const struct share_admin *admin, struct slice name)
{
    static const struct metadata_topic unanswered = {.error_code =
                                                         ERROR_TOPIC_AUTHORIZATION_FAILED};
    const struct metadata_topic *topic =
        topic_index_find(&admin->topics, (struct topic_ref){.name = name});
    return topic != NULL ? topic : &unanswered;
}

/* Queues and commands. */

static void gather(void *context, const struct queue_summary *summary)
{
    struct group_queues *g = context;
    if (slice_is(g->group, summary->group)) {
        name_list_add(&g->topics, slice_of(summary->topic), g->arena);
        g->worker_count += summary->workers;
    }
}

struct group_queues share_admin_queues(struct share_admin *admin, struct slice group)
{
    struct group_queues g = {.group = group, .arena = &admin->base.req.arena};
    runner_summarise(admin->base.req.frontend->runner, gather, &g);
    name_list_sort(&g.topics);
    return g;
}

static void on_command_done(struct command *done)
{
    struct share_admin_command *pending =
        CONTAINER_OF(done, struct share_admin_command, queued.command);
    if (pending->handle != NULL) {
        queue_handle_release(pending->handle);
    }
    if (--pending->admin->commands_open == 0) {
        queue_request_return(&pending->admin->base.req);
    }
}

struct queue_command *share_admin_add_command(struct share_admin *admin,
                                              enum queue_command_kind kind, struct slice group,
                                              struct slice topic, void *subject)
{
    if (admin->command_count == SHARE_ADMIN_COMMANDS_MAX) {
        return NULL;
    }
    struct arena *arena = &admin->base.req.arena;
    struct share_admin_command *pending = arena_array(arena, 1, sizeof *pending);
    pending->admin = admin;
    pending->subject = subject;
    pending->queued.kind = kind;
    pending->queued.group = arena_string(arena, group);
    pending->queued.topic = arena_string(arena, topic);
    pending->queued.command.peer = admin->base.req.peer->address;
    pending->queued.command.done = on_command_done;
    LL_PREPEND(admin->commands, pending);
    admin->command_count++;
    return &pending->queued;
}

void share_admin_fail_row(struct admin_part *row, int16_t error_code, struct slice message)
{
    if (row->error_code == ERROR_NONE) {
        row->error_code = error_code;
        row->error_message = message;
    }
}

void share_admin_fail_topic(struct admin_part *row, int16_t error_code, struct slice message)
{
    share_admin_fail_row(row, error_code, message);
    for (size_t i = 0; i < row->items.count; i++) {
        share_admin_fail_row(&row->items.parts[i], error_code, message);
    }
}

void share_admin_plan_seek(struct share_admin *admin, struct slice group,
                           const struct metadata_topic *topic, const struct admin_part *asked,
                           struct admin_part *row)
{
    int64_t *targets = arena_array(&admin->base.req.arena, topic->partition_count, sizeof *targets);
    bool has_target = false;
    for (size_t i = 0; i < topic->partition_count; i++) {
        targets[i] = QUEUE_NO_OFFSET;
    }
    for (size_t i = 0; i < asked->items.count; i++) {
        const struct admin_part *p = &asked->items.parts[i];
        struct admin_part *outcome = &row->items.parts[i];
        if (p->index < 0 || (size_t)p->index >= topic->partition_count) {
            share_admin_fail_row(outcome, ERROR_UNKNOWN_TOPIC_OR_PARTITION, SLICE_NULL);
        } else if (p->offset < 0) {
            share_admin_fail_row(outcome, ERROR_INVALID_REQUEST,
                                 slice_of("the offset is negative"));
        } else if (outcome->error_code == ERROR_NONE) {
            targets[p->index] = p->offset;
            has_target = true;
        }
    }
    if (has_target) {
        struct queue_command *queued =
            share_admin_add_command(admin, QUEUE_COMMAND_SEEK, group, topic->name, row);
        queued->targets = targets;
        queued->target_count = topic->partition_count;
    }
}

void share_admin_serve_commands(struct queue_request *req)
{
    struct share_admin *admin = share_admin_of(req);
    admin->commands_open = admin->command_count;
    struct share_admin_command *pending;
    LL_FOREACH (admin->commands, pending) {
        struct queue_command *queued = &pending->queued;
        if (queued->kind == QUEUE_COMMAND_SEEK) { /* which makes the queue if there is none */
            pending->handle = queue_handle_acquire(&admin->base.share->groups.handles,
                                                   queued->group, queued->topic);
            runner_use_group_config(pending->handle->queue);
        }
        runner_submit_command(req->frontend->runner, queued);
    }
    if (admin->command_count == 0) {
        queue_request_return(req);
    }
}

int16_t share_admin_command_conclude(struct share_admin_command *pending, struct slice *message)
{
    static const int16_t errors[] = {
        [COMMAND_OK] = ERROR_NONE,
        [COMMAND_NOT_FOUND] = ERROR_UNKNOWN_TOPIC_OR_PARTITION,
        [COMMAND_CONFLICT] = ERROR_INVALID_REQUEST,
        [COMMAND_UNAVAILABLE] = ERROR_KAFKA_STORAGE_ERROR,
    };
    struct queue_command *queued = &pending->queued;
    arena_fini(&queued->arena);
    *message =
        queued->command.status != COMMAND_OK ? slice_of(queued->command.failure.cause) : SLICE_NULL;
    return errors[queued->command.status];
}

/* The response. */

static void on_relayed(void *context, const struct slice *body)
{
    struct queue_request *req = context;
    struct buffer ours = req->response;
    req->response = (struct buffer){0};
    bool is_joined =
        body != NULL && share_describe_responses_merge(buffer_slice(&ours), *body, &req->response);
    buffer_fini(&ours);
    if (is_joined) {
        queue_request_respond(req);
    } else {
        queue_request_abort(req, "the broker did not describe its share groups");
    }
}

void share_admin_respond(struct share_admin *admin)
{
    struct buffer relayed = admin->relayed;
    if (relayed.size == 0) {
        queue_request_respond(&admin->base.req);
        return;
    }
    if (!owner_chain_may_relay(admin->base.req.ctx)) {
        give_up(admin, OWNER_CHAIN_CANNOT_RELAY);
        return;
    }
    request_ctx_forward(admin->base.req.ctx, buffer_slice(&relayed), on_relayed, &admin->base.req);
    buffer_fini(&relayed);
}
