/*
 * Tells a worker where to fetch from. Its committed offset, and the earliest and the latest, are
 * all the lane's ack point: from any later offset it would skip records, and then accept them.
 *
 * A new queue on an old topic learns the worker's auto.offset.reset instead. It has no committed
 * offset, so the client resets. Some clients list both ends of the log and choose alone, and any
 * monitoring tool may list offsets too. So each answer is a different offset below the lane, and
 * the worker's first Fetch shows which one it took. All of them stand for the ack point.
 */
#include "base/wire/list_offsets.h"
#include "base/wire/offset_fetch.h"
#include "proxy/queues/lanes/lanes_internal.h"
#include "proxy/queues/lanes/transaction.h"

enum {
    /* Any other answer is the time that was asked for. */
    EARLIEST_OFFSET = 0,
    LATEST_OFFSET = 1,

    START_POLL_MS = 5,
    START_WAIT_MS = 3000, /* heartbeats may be waiting behind the request */
};

struct position_req {
    struct lanes_request base;
    struct offset_fetch message; /* of which ListOffsets uses the list */
    struct runner_timer *timer;  /* while it waits for a queue to look at its topic */
    uint64_t wait_until_ms;
};

static int64_t offset_for_reset(int64_t timestamp)
{
    if (timestamp == LIST_OFFSETS_LATEST_TIMESTAMP || timestamp >= LANE_ASSIGNMENT_DEAD_OFFSET) {
        return LATEST_OFFSET;
    }
    return timestamp > LATEST_OFFSET ? timestamp : EARLIEST_OFFSET;
}

void lanes_learn_start(struct lane_assignment *assignment, int64_t fetch_offset)
{
    if (fetch_offset < LANE_ASSIGNMENT_DEAD_OFFSET) {
        assignment->reset_offset = fetch_offset;
    }
    if (assignment->state != LANE_ASSIGNMENT_ACTIVE || assignment->worker.consumer != NULL) {
        return;
    }
    struct runner_queue *queue = assignment->worker.handle->queue;
    if (fetch_offset < LANE_ASSIGNMENT_DEAD_OFFSET) {
        struct queue_start start = {QUEUE_START_TIME, .unix_ms = fetch_offset};
        if (fetch_offset <= LATEST_OFFSET) {
            start.kind = fetch_offset == LATEST_OFFSET ? QUEUE_START_LATEST : QUEUE_START_EARLIEST;
        }
        runner_choose_start(queue, start);
    } else if (runner_start_state(queue) == RUNNER_START_ASK) {
        lane_assignment_recall(assignment, "a new queue must ask the worker where to start");
    }
}

/* Returns false if the answer is a guess, because the lane's queue may yet have to ask. */
static bool find_position(const struct position_req *query, const struct resolved_name *name,
                          struct partition_entry *p)
{
    struct lane_assignment *assignment =
        lane_assignment_find(&query->base.lanes->groups.assignments, name->id, p->index);
    struct slice group = query->message.group_id;
    struct fleet *fleet = query->base.req.frontend->fleet;
    if (assignment == NULL && group.data == NULL && fleet != NULL &&
        fleet_find_lane(fleet, name->id, p->index, NULL) == FLEET_ROUTE_THERE) {
        p->offset = offset_for_reset(p->timestamp_ms);
        return true;
    }
    if (assignment == NULL ||
        (group.data != NULL && !slice_is(group, assignment->worker.handle->group))) {
        p->offset = LANE_ASSIGNMENT_DEAD_OFFSET;
        return true;
    }
    enum runner_start state = runner_start_state(assignment->worker.handle->queue);
    if (group.data == NULL && state != RUNNER_START_SETTLED) {
        p->offset = offset_for_reset(p->timestamp_ms);
        return true;
    }
    if (group.data != NULL) {
        lane_transactions_note_position(&assignment->transactions, 0);
    }
    p->offset = state == RUNNER_START_ASK ? -1 : lane_ack_point(&assignment->lane);
    return state != RUNNER_START_UNKNOWN;
}

static void answer(void *context)
{
    struct position_req *query = context;
    struct runner *runner = query->base.req.frontend->runner;
    bool is_certain = true;
    for (size_t i = 0; i < query->message.list.topic_count; i++) {
        struct topic_entry *topic = &query->message.list.topics[i];
        for (size_t j = 0; j < topic->partition_count; j++) {
            struct partition_entry *p = &topic->partitions[j];
            if (p->error_code == ERROR_NONE) {
                is_certain &= find_position(query, &query->base.names[i], p);
            }
        }
    }
    if (is_certain || runner_now_ms(runner) >= query->wait_until_ms) {
        runner_timer_free(query->timer);
        queue_request_return(&query->base.req);
        return;
    }
    query->timer = query->timer != NULL ? query->timer : runner_timer_new(runner, answer, query);
    runner_timer_set(query->timer, START_POLL_MS);
}

static void serve_positions(struct queue_request *req)
{
    struct position_req *query = CONTAINER_OF(req, struct position_req, base.req);
    query->wait_until_ms = runner_now_ms(req->frontend->runner) + START_WAIT_MS;
    answer(query);
}

static queue_request_fn route_offset_fetch, respond_to_offset_fetch;

bool lanes_offset_fetch(struct lanes *lanes, struct request_ctx *ctx)
{
    struct offset_fetch message;
    struct reader r = request_ctx_reader(ctx);
    if (!offset_fetch_request_decode(&r, request_ctx_request(ctx)->header.version,
                                     request_ctx_arena(ctx), &message)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct position_req *query = lanes_request_new(lanes, ctx, sizeof *query);
    query->message = message;
    queue_topics_resolve_list(&query->base, &query->message.list, RESOLVE_UNTIL_ORDINARY,
                              route_offset_fetch);
    return true;
}

static void route_offset_fetch(struct queue_request *req)
{
    struct position_req *query = CONTAINER_OF(req, struct position_req, base.req);
    if (names_are_queues(&query->base)) {
        req->needs_owner = true;
        queue_request_dispatch_group(req, query->message.group_id, serve_positions,
                                     respond_to_offset_fetch);
    } else {
        queue_request_pass(req);
    }
}

static void respond_to_offset_fetch(struct queue_request *req)
{
    struct position_req *query = CONTAINER_OF(req, struct position_req, base.req);
    query->message.error_code = req->error_code;
    topic_list_fail(&query->message.list, req->error_code);
    offset_fetch_response_encode(&query->message, req->header->version, &req->response);
    queue_request_respond(req);
}

static queue_request_fn route_list_offsets, dispatch_list_offsets, respond_to_list_offsets;

bool lanes_list_offsets(struct lanes *lanes, struct request_ctx *ctx)
{
    struct topic_list list;
    struct reader r = request_ctx_reader(ctx);
    if (!list_offsets_request_decode(&r, request_ctx_request(ctx)->header.version,
                                     request_ctx_arena(ctx), &list)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct position_req *query = lanes_request_new(lanes, ctx, sizeof *query);
    query->message.list = list;
    queue_topics_resolve_list(&query->base, &query->message.list, RESOLVE_UNTIL_ORDINARY,
                              route_list_offsets);
    return true;
}

static void route_list_offsets(struct queue_request *req)
{
    struct position_req *query = CONTAINER_OF(req, struct position_req, base.req);
    if (!names_are_queues(&query->base)) {
        queue_request_pass(req);
        return;
    }
    /* Some clients ask about all lanes, of whichever owner. */
    struct route_key key = {.needs_refresh = true};
    /* DESCRIBE is enough here, as at a broker: monitoring tools often have no more. */
    for (size_t i = 0; i < query->message.list.topic_count; i++) {
        struct topic_entry *topic = &query->message.list.topics[i];
        key.is_local_only |= topic->partition_count > 1;
        for (size_t j = 0; query->base.names[i].kind == NAME_QUEUE && j < topic->partition_count;
             j++) {
            topic->partitions[j].error_code = ERROR_NONE;
        }
    }
    if (!req->frontend->is_open) {
        req->error_code = ERROR_NOT_LEADER_OR_FOLLOWER;
    }
    req->needs_owner = true;
    lanes_route(&query->base, &query->message.list, key, dispatch_list_offsets);
}

static void dispatch_list_offsets(struct queue_request *req)
{
    if (req->error_code == ERROR_COORDINATOR_LOAD_IN_PROGRESS) {
        req->error_code = ERROR_NOT_LEADER_OR_FOLLOWER;
    }
    queue_request_dispatch(req, serve_positions, respond_to_list_offsets);
}

static void respond_to_list_offsets(struct queue_request *req)
{
    struct position_req *query = CONTAINER_OF(req, struct position_req, base.req);
    topic_list_fail(&query->message.list, req->error_code);
    list_offsets_response_encode(&query->message.list, req->header->version, &req->response);
    queue_request_respond(req);
}
