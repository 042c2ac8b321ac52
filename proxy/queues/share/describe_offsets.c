/* DescribeShareGroupOffsets. A partition starts at its lowest unfinished offset. */
#include <utlist.h>

#include "base/wire/describe_share_group_offsets.h"
#include "proxy/queues/share/admin_request.h"

struct describe_offsets_req {
    struct share_admin admin;
    struct share_offsets_request_group *asked;
    struct share_offsets_group *groups; /* one for each */
    size_t group_count;
    size_t partition_count; /* in the response so far */
};

static struct describe_offsets_req *describe_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct describe_offsets_req, admin.base.req);
}

static void fill_in(struct share_offsets_topic *topic, struct share_admin_command *pending)
{
    const struct queue_command *queued = &pending->queued;
    for (size_t i = 0; i < topic->partition_count; i++) {
        struct share_offsets_partition *p = &topic->partitions[i];
        if (queued->command.status == COMMAND_OK && !queued->summary.is_up) {
            p->error_code = ERROR_KAFKA_STORAGE_ERROR;
            p->error_message = slice_of("the queue is down: `holdfast queue show` says why");
        } else if ((size_t)p->partition_index < queued->partition_count) {
            const struct shown_partition *shown = &queued->partitions[p->partition_index];
            p->start_offset = shown->position.start_offset;
            p->leader_epoch = shown->position.leader_epoch;
            p->lag = shown->end - shown->position.fetch_offset + (int64_t)shown->unfinished;
        }
    }
    struct slice message;
    int16_t error_code = share_admin_command_conclude(pending, &message);
    for (size_t i = 0; error_code != ERROR_NONE && i < topic->partition_count; i++) {
        topic->partitions[i].error_code = error_code;
        topic->partitions[i].error_message = message;
    }
}

/* With no list of partitions, it is about all of them. */
static struct share_offsets_topic blank_row(const struct share_offsets_request_topic *asked,
                                            const struct metadata_topic *facts, struct arena *arena)
{
    bool is_listed = asked->partitions.packed.data != NULL;
    struct share_offsets_topic row = {
        .topic_name = asked->topic_name,
        .topic_id = facts->topic_id,
        .partition_count = is_listed ? int32_list_count(asked->partitions) : facts->partition_count,
    };
    row.partitions = arena_array(arena, row.partition_count, sizeof *row.partitions);
    for (size_t i = 0; i < row.partition_count; i++) {
        row.partitions[i] = (struct share_offsets_partition){
            .partition_index = is_listed ? int32_list_at(asked->partitions, i) : (int32_t)i,
            .start_offset = -1,
            .lag = -1,
        };
        if (facts->error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
            row.partitions[i].error_code = ERROR_TOPIC_AUTHORIZATION_FAILED;
        }
    }
    return row;
}

static void plan_group(struct describe_offsets_req *describe,
                       const struct share_offsets_request_group *asked,
                       struct share_offsets_group *group)
{
    struct arena *arena = &describe->admin.base.req.arena;
    struct name_list queues = share_admin_queues(&describe->admin, group->group_id).topics;
    group->topics = arena_array(arena, asked->topic_count, sizeof *group->topics);
    for (size_t i = 0; i < asked->topic_count; i++) {
        struct slice name = asked->topics[i].topic_name;
        const struct metadata_topic *facts = share_admin_topic(&describe->admin, name);
        struct share_offsets_topic *row = &group->topics[group->topic_count];
        *row = blank_row(&asked->topics[i], facts, arena);
        describe->partition_count += row->partition_count;
        if (row->partition_count == 0) {
            continue; /* which keeps a hidden topic's name hidden */
        }
        group->topic_count++;
        if (facts->error_code == ERROR_NONE && name_list_has(&queues, name)) {
            CHECK(share_admin_add_command(&describe->admin, QUEUE_COMMAND_SHOW, group->group_id,
                                          name, row) != NULL);
        }
    }
}

static void ask_for_all(struct describe_offsets_req *describe,
                        struct share_offsets_request_group *asked)
{
    struct name_list queues = share_admin_queues(&describe->admin, asked->group_id).topics;
    asked->topic_count = queues.count;
    asked->topics =
        arena_array(&describe->admin.base.req.arena, queues.count, sizeof *asked->topics);
    for (size_t i = 0; i < queues.count; i++) {
        asked->topics[i].topic_name = queues.items[i];
    }
}

static queue_request_fn on_groups, on_topics, respond;

void share_describe_offsets(struct share *share, struct request_ctx *ctx)
{
    struct share_offsets_request request;
    struct arena *arena = request_ctx_arena(ctx);
    struct reader r = request_ctx_reader(ctx);
    if (!describe_share_group_offsets_request_decode(&r, arena, &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    struct name_list ids = {0};
    size_t asked_count = request.group_count;
    struct share_offsets_request_group *ours = arena_array(arena, asked_count, sizeof *ours);
    request.group_count = 0;
    for (size_t i = 0; i < asked_count && ids.count <= SHARE_ADMIN_GROUPS_MAX; i++) {
        if (share_is_for_another(share, ctx, request.groups[i].group_id)) {
            request.groups[request.group_count++] = request.groups[i];
        } else {
            ours[ids.count] = request.groups[i];
            name_list_add(&ids, request.groups[i].group_id, arena);
        }
    }
    if (!share_admin_takes(ctx, ids.count, request.group_count)) {
        return;
    }
    struct describe_offsets_req *describe = share_request_new(share, ctx, sizeof *describe);
    describe->asked = ours;
    describe->group_count = ids.count;
    if (request.group_count > 0) {
        describe_share_group_offsets_request_encode(
            &request, describe->admin.base.req.header->version, &describe->admin.relayed);
    }
    share_admin_ask_groups(&describe->admin, &ids, on_groups);
}

static void on_groups(struct queue_request *req)
{
    struct describe_offsets_req *describe = describe_of(req);
    struct name_list topics = {0};
    size_t partition_count = 0;
    describe->groups = arena_array(&req->arena, describe->group_count, sizeof *describe->groups);
    for (size_t i = 0; i < describe->group_count; i++) {
        struct share_offsets_request_group *asked = &describe->asked[i];
        struct share_offsets_group *group = &describe->groups[i];
        group->group_id = asked->group_id;
        group->error_code =
            share_admin_group_error(&describe->admin, asked->group_id, ACL_DESCRIBE);
        if (group->error_code == ERROR_NONE && asked->topics == NULL) {
            ask_for_all(describe, asked);
        }
        for (size_t k = 0; group->error_code == ERROR_NONE && k < asked->topic_count; k++) {
            partition_count += int32_list_count(asked->topics[k].partitions);
            if (topics.count == SHARE_ADMIN_COMMANDS_MAX ||
                partition_count > SHARE_ADMIN_PARTITIONS_MAX) {
                group->error_code = ERROR_INVALID_REQUEST;
            } else {
                name_list_add(&topics, asked->topics[k].topic_name, &req->arena);
            }
        }
    }
    share_admin_ask_topics(&describe->admin, &topics, on_topics);
}

static void on_topics(struct queue_request *req)
{
    struct describe_offsets_req *describe = describe_of(req);
    for (size_t i = 0; i < describe->group_count; i++) {
        if (describe->groups[i].error_code == ERROR_NONE &&
            describe->partition_count > SHARE_ADMIN_PARTITIONS_MAX) {
            describe->groups[i].error_code = ERROR_INVALID_REQUEST;
        } else if (describe->groups[i].error_code == ERROR_NONE) {
            plan_group(describe, &describe->asked[i], &describe->groups[i]);
        }
    }
    if (describe->admin.command_count > 0) {
        queue_request_dispatch(req, share_admin_serve_commands, respond);
    } else {
        respond(req);
    }
}

static void respond(struct queue_request *req)
{
    struct describe_offsets_req *describe = describe_of(req);
    struct share_admin_command *pending;
    LL_FOREACH (describe->admin.commands, pending) {
        fill_in(pending->subject, pending);
    }
    describe_share_group_offsets_response_encode(describe->groups, describe->group_count,
                                                 req->header->version, &req->response);
    share_admin_respond(&describe->admin);
}
