/*
 * OffsetFetch for all of a group's topics, as admin clients and lag monitors ask. The broker
 * answers first, and then each queue's lowest unfinished offsets take the place of its topic's.
 *
 * A consumer names its partitions, and so gets the broker's own answer. So does everyone while the
 * group has members at the broker.
 */
#include <utlist.h>

#include "base/wire/offset_fetch.h"
#include "proxy/queues/share/admin_request.h"

struct offset_fetch_req {
    struct share_admin q;
    struct admin_part answer;
    struct name_list groups; /* those that have a queue, and no other owner; settled */
    size_t next_row;
    size_t partition_count; /* that the answer has gained */
};

static struct offset_fetch_req *fetching_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct offset_fetch_req, q.c.call);
}

static void fill_in(struct admin_part *topic, struct share_admin_command *errand)
{
    const struct runner_order *order = &errand->order;
    bool is_shown = order->outcome == QUEUE_COMMAND_DONE && order->summary.is_loaded;
    for (size_t i = 0; i < topic->items.count; i++) {
        struct admin_part *row = &topic->items.parts[i];
        if (!is_shown) {
            row->error_code = ERROR_KAFKA_STORAGE_ERROR;
        } else if (i < order->partition_count) {
            row->offset = order->partitions[i].position.floor;
        }
    }
    struct slice message;
    (void)share_admin_command_conclude(errand, &message);
}

static void answer(struct queue_request *call)
{
    struct offset_fetch_req *f = fetching_of(call);
    struct share_admin_command *errand;
    LL_FOREACH (f->q.errands, errand) {
        fill_in(errand->subject, errand);
    }
    admin_response_encode(&f->answer, API_OFFSET_FETCH, call->header->version, &call->answer);
    queue_request_answer(call);
}

static struct admin_part blank_row(const struct metadata_topic *facts, struct arena *arena)
{
    struct admin_part row = {.name = facts->name, .id = facts->topic_id};
    row.items.count = facts->partition_count;
    row.items.parts = arena_array(arena, row.items.count, sizeof row);
    for (size_t i = 0; i < row.items.count; i++) {
        row.items.parts[i] = (struct admin_part){
            .index = (int64_t)i, .offset = -1, .other = {-1}, .value = slice_of("")};
    }
    return row;
}

static void plan_group(struct offset_fetch_req *f, struct admin_part *group)
{
    struct arena *arena = &f->q.c.call.arena;
    struct name_list queues = share_admin_queues(&f->q, group->name).topics;
    struct admin_list theirs = group->items;
    group->items.parts = arena_array(arena, theirs.count + queues.count, sizeof *group);
    memcpy(group->items.parts, theirs.parts, theirs.count * sizeof *group);
    for (size_t i = 0; i < queues.count; i++) {
        const struct metadata_topic *facts = share_admin_topic(&f->q, queues.items[i]);
        if (facts->error_code != ERROR_NONE) {
            continue;
        }
        f->partition_count += facts->partition_count;
        struct admin_part *row = &group->items.parts[group->items.count];
        if (f->partition_count > SHARE_ADMIN_PARTITIONS_MAX ||
            share_admin_order(&f->q, QUEUE_COMMAND_SHOW, group->name, facts->name, row) == NULL) {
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

static void visit_next_group(struct queue_request *call);

static void on_group(void *context, struct group_state state)
{
    struct offset_fetch_req *f = context;
    struct admin_list rows = offset_fetch_groups(&f->answer, f->q.c.call.header->version);
    struct admin_part *group = &rows.parts[f->next_row++];
    if (state.error_code != ERROR_NONE) {
        group->error_code = state.error_code;
    } else if (!state.has_members &&
               frontend_ctx_find_group(f->q.c.call.doorway, group->name) != FLEET_ROUTE_HERE) {
        group->error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    } else if (!state.has_members) {
        plan_group(f, group);
    }
    visit_next_group(&f->q.c.call);
}

/* The broker's own answer has shown whether the client may describe each group. */
static void visit_next_group(struct queue_request *call)
{
    struct offset_fetch_req *f = fetching_of(call);
    struct admin_list rows = offset_fetch_groups(&f->answer, call->header->version);
    for (; f->next_row < rows.count; f->next_row++) {
        const struct admin_part *group = &rows.parts[f->next_row];
        if (group->error_code == ERROR_NONE && name_list_has(&f->groups, group->name)) {
            probe_group_state(call->exchange, group->name, on_group, f);
            return;
        }
    }
    queue_request_visit(call, share_admin_serve_orders, answer);
}

static void on_offsets(void *context, const struct slice *body)
{
    struct offset_fetch_req *f = context;
    struct queue_request *call = &f->q.c.call;
    struct reader r;
    if (!queue_request_read_answer(call, body, &r)) {
        return;
    }
    if (!admin_response_decode(&r, API_OFFSET_FETCH, call->header->version, &call->arena,
                               &f->answer)) {
        queue_request_abort(call, r.error);
        return;
    }
    f->answer.name = f->groups.items[0]; /* which an answer about one group does not repeat */
    struct name_list topics = {0};
    for (size_t i = 0; i < f->groups.count; i++) {
        struct name_list queues = share_admin_queues(&f->q, f->groups.items[i]).topics;
        for (size_t k = 0; k < queues.count; k++) {
            name_list_add(&topics, queues.items[k], &call->arena);
        }
    }
    share_admin_ask_topics(&f->q, &topics, visit_next_group);
}

void share_offset_fetch(struct share *share, struct request_ctx *e)
{
    int16_t version = request_ctx_request(e)->header.version;
    struct reader r = request_ctx_reader(e);
    size_t count = 0;
    const struct slice *whole =
        offset_fetch_whole_groups(&r, version, request_ctx_arena(e), &count);
    struct name_list groups = {0};
    for (size_t i = 0; i < count && share_is_open(share); i++) {
        if (share_has_queue(share, whole[i]) &&
            frontend_ctx_find_group(share->doorway, whole[i]) != FLEET_ROUTE_THERE) {
            name_list_add(&groups, whole[i], request_ctx_arena(e));
        }
    }
    if (groups.count == 0) {
        request_ctx_pass(e);
    } else if (share_admin_takes(e, groups.count, 0)) {
        struct offset_fetch_req *f = share_call_new(share, e, sizeof *f);
        f->groups = groups;
        name_list_settle(&f->groups);
        request_ctx_forward(e, request_ctx_request(e)->body, on_offsets, f);
    }
}
