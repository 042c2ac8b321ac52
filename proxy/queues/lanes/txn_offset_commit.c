/*
 * TxnOffsetCommit on lanes. It comes on a producer's connection, which says nothing of whether the
 * consumer lives. There is no late commit: a worker that has lost its lane must abort.
 *
 *     lanes_txn_commit  loop    decodes, and finds out which topics are queues
 *     route             loop    checks the right on the group, and routes to its owner
 *     authorize         loop    checks the right on the transactional id
 *     serve_commit      runner  finds each lane, and begins its commit (transaction.h)
 *     respond           loop    encodes the response
 */
#include "base/utf8.h"
#include "base/wire/offset_fetch.h"
#include "proxy/queues/lanes/lanes_internal.h"
#include "proxy/queues/lanes/transaction.h"
#include "proxy/relay/authz_probe.h"

struct txn_commit_req {
    struct lanes_request base;
    struct offset_commit_request request;
    size_t waits;
};

struct txn_commit_part {
    struct lane_txn_commit lane_commit;
    struct txn_commit_req *commit;
    const struct resolved_name *name;
    struct partition_entry *entry;
};

static queue_request_fn route, authorize, serve_commit, respond;
static void on_verdict(void *context, enum probe_verdict verdict);
static int16_t commit_lane(struct txn_commit_req *commit, struct lane_member *member,
                           const struct resolved_name *name, struct partition_entry *entry);
static void on_committed(struct lane_txn_commit *lane_commit, int16_t error_code);
static void end_wait(struct txn_commit_req *commit);

bool lanes_txn_commit(struct lanes *lanes, struct request_ctx *ctx)
{
    struct offset_commit_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!txn_offset_commit_request_decode(&r, request_ctx_request(ctx)->header.version,
                                          request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct txn_commit_req *commit = lanes_request_new(lanes, ctx, sizeof *commit);
    commit->request = request;
    commit->base.req.needs_owner = true;
    queue_topics_resolve_list(&commit->base, &commit->request.list, RESOLVE_CACHED, route);
    return true;
}

static void route(struct queue_request *req)
{
    struct txn_commit_req *commit = CONTAINER_OF(req, struct txn_commit_req, base.req);
    if (lanes_take_commit(&commit->base, &commit->request)) {
        queue_request_admit(req, commit->request.group_id, authorize);
    } else {
        queue_request_pass(req);
    }
}

static int16_t check_request(const struct txn_commit_req *commit, const struct resolved_name *name)
{
    int16_t fetch_version = request_ctx_broker_version(commit->base.req.ctx, API_OFFSET_FETCH);
    if (!utf8_is_text(commit->request.group_id)) {
        lanes_report(&commit->base, "a group must have a name in UTF-8 to commit in a transaction",
                     commit->request.group_id, name->text);
        return ERROR_INVALID_GROUP_ID;
    }
    if (fetch_version >= 0 && fetch_version < OFFSET_FETCH_STABLE_VERSION) {
        lanes_report(&commit->base, "to commit in a transaction needs Kafka 2.5 or later",
                     commit->request.group_id, name->text);
        return ERROR_UNSUPPORTED_VERSION;
    }
    return commit->base.queue_count == 0 ? ERROR_ILLEGAL_GENERATION : ERROR_NONE;
}

static void authorize(struct queue_request *req)
{
    struct txn_commit_req *commit = CONTAINER_OF(req, struct txn_commit_req, base.req);
    const struct resolved_name *name = commit->base.names;
    while (commit->base.queue_count > 0 && name->kind != NAME_QUEUE) {
        name++;
    }
    if (req->error_code == ERROR_NONE) {
        req->error_code = check_request(commit, name);
    }
    if (req->error_code != ERROR_NONE) {
        respond(req);
        return;
    }
    probe_transaction_write(req->ctx, commit->request.transactional_id, commit->request.group_id,
                            name->topic, on_verdict, req);
}

static void on_verdict(void *context, enum probe_verdict verdict)
{
    struct queue_request *req = context;
    if (verdict == PROBE_UNANSWERED) {
        queue_request_abort(req,
                            "the broker did not say whether the client may use its transaction");
        return;
    }
    if (verdict == PROBE_DENIED) {
        req->error_code = ERROR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
    }
    queue_request_dispatch(req, serve_commit, respond);
}

static void serve_commit(struct queue_request *req)
{
    struct txn_commit_req *commit = CONTAINER_OF(req, struct txn_commit_req, base.req);
    const struct offset_commit_request *request = &commit->request;
    struct lane_member *member = NULL;
    if (request->member_id.size > 0) {
        member = lane_member_identify(&commit->base.lanes->groups, req, request->group_id,
                                      request->member_id, request->group_instance_id);
    }
    commit->waits = 1;
    for (size_t i = 0; req->error_code == ERROR_NONE && i < request->list.topic_count; i++) {
        for (size_t j = 0; j < request->list.topics[i].partition_count; j++) {
            struct partition_entry *entry = &request->list.topics[i].partitions[j];
            if (entry->error_code == ERROR_NONE) {
                entry->error_code = commit_lane(commit, member, &commit->base.names[i], entry);
            }
        }
    }
    end_wait(commit);
}

/* Older clients name no member. A lane's offsets never repeat, so those alone tell its owners
 * apart. */
static struct lane_assignment *find_lane(const struct txn_commit_req *commit,
                                         const struct lane_member *member,
                                         const struct resolved_name *name, int32_t number)
{
    struct lane_assignment *assignment =
        lane_assignment_find(&commit->base.lanes->groups.assignments, name->id, number);
    bool fits = assignment != NULL &&
                slice_is(commit->request.group_id, assignment->worker.handle->group) &&
                (member == NULL || assignment->worker.inflight.member == &member->common.inflight);
    return fits ? assignment : NULL;
}

static int16_t commit_lane(struct txn_commit_req *commit, struct lane_member *member,
                           const struct resolved_name *name, struct partition_entry *entry)
{
    struct lane_assignment *assignment = find_lane(commit, member, name, entry->index);
    if (assignment == NULL) {
        return ERROR_ILLEGAL_GENERATION;
    }
    if (assignment->was_fetched && entry->offset == assignment->reset_offset) {
        return ERROR_NONE; /* the worker has yet to get a record */
    }
    struct txn_commit_part *part = arena_array(&commit->base.req.arena, 1, sizeof *part);
    *part = (struct txn_commit_part){
        {entry->offset, entry->metadata, .done = on_committed}, commit, name, entry};
    const struct offset_commit_request *request = &commit->request;
    const struct marker_producer producer = {request->transactional_id, request->producer_id,
                                             request->producer_epoch,
                                             commit->base.req.header->version};
    int16_t error_code = lane_txn_commit_begin(&part->lane_commit, assignment, producer);
    commit->waits += error_code == ERROR_NONE;
    return error_code;
}

static void on_committed(struct lane_txn_commit *lane_commit, int16_t error_code)
{
    struct txn_commit_part *part = CONTAINER_OF(lane_commit, struct txn_commit_part, lane_commit);
    struct txn_commit_req *commit = part->commit;
    if (error_code == ERROR_NONE && lane_commit->verdict == COMMIT_STALE) {
        error_code = ERROR_ILLEGAL_GENERATION;
    } else if (error_code == ERROR_NONE) {
        error_code = lanes_refuse_commit(&commit->base, commit->request.group_id, part->name,
                                         lane_commit->verdict);
    }
    part->entry->error_code = error_code;
    end_wait(commit);
}

static void end_wait(struct txn_commit_req *commit)
{
    if (--commit->waits == 0) {
        queue_request_return(&commit->base.req);
    }
}

static void respond(struct queue_request *req)
{
    struct txn_commit_req *commit = CONTAINER_OF(req, struct txn_commit_req, base.req);
    topic_list_fail(&commit->request.list, req->error_code);
    txn_offset_commit_response_encode(&commit->request.list, req->header->version, &req->response);
    queue_request_respond(req);
}
