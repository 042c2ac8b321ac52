/*
 * OffsetCommit on lanes. A commit is confirmed only when the store has it. A commit that carries a
 * verb and fails ends the assignment, or the worker's next commit would turn its release into an
 * accept. A commit on a lane that its worker has lost goes to late_commit.h.
 *
 *     lanes_commit  loop    decodes, and finds out which topics are queues that the client may read
 *     route         loop    checks the right on the group, and routes to its owner
 *     dispatch      loop    passes the request to the runner's thread, even if that right is denied
 *     serve_commit  runner  finds the member, and applies each lane's commit
 *     on_synced     runner  the store has one lane's acknowledgements
 *     respond       loop    encodes the response
 */
#include "base/wire/offset_commit.h"
#include "proxy/queues/lanes/lanes_internal.h"

struct commit_req {
    struct lanes_request base;
    struct offset_commit_request request;
    int16_t refusal;      /* what the broker would say of the group; the request is still served */
    int16_t member_error; /* why it speaks for no member */
    size_t waits;
};

struct commit_wait {
    struct lane_assignment_sync sync;
    struct commit_req *commit;
    struct partition_entry *entry;
};

/* What each protocol's clients take for "this partition is no longer yours". */
static int16_t stale_error(const struct commit_req *commit)
{
    return commit->request.generation_id_or_member_epoch >= MEMBER_EPOCH_MARK
               ? ERROR_STALE_MEMBER_EPOCH
               : ERROR_ILLEGAL_GENERATION;
}

int16_t lanes_refuse_commit(const struct lanes_request *lanes_req, struct slice group,
                            const struct resolved_name *name, enum commit_verdict verdict)
{
    static const struct {
        int16_t error_code;
        const char *cause;
    } refusals[] = {
        [COMMIT_NEEDS_VERB] =
            {ERROR_POLICY_VIOLATION,
             "the queue's ack_mode is explicit, so a commit without a verb accepts "
             "nothing: send holdfast:accept in its metadata"},
        [COMMIT_UNSERVED] = {ERROR_OFFSET_OUT_OF_RANGE,
                             "a commit names an offset that has not been delivered"},
        [COMMIT_TOO_LATE] =
            {ERROR_INVALID_REQUEST,
             "a verb names a delivery that was accepted already: turn auto-commit off"},
        [COMMIT_MALFORMED] = {ERROR_INVALID_REQUEST, "a commit's verb is malformed"},
    };
    if (refusals[verdict].cause != NULL) {
        lanes_report(lanes_req, refusals[verdict].cause, group, name->text);
    }
    return refusals[verdict].error_code;
}

bool lanes_take_commit(const struct lanes_request *lanes_req,
                       const struct offset_commit_request *request)
{
    bool is_our_member = slice_ends_with(request->member_id, slice_of(MEMBER_ID_MARK)) ||
                         request->generation_id_or_member_epoch >= MEMBER_EPOCH_MARK;
    if (is_our_member && lanes_req->name_count > 0 &&
        lanes_req->ordinary_count == lanes_req->name_count) {
        lanes_report(lanes_req,
                     "a worker must commit the offsets of its queue topic, and no others",
                     request->group_id, lanes_req->names[0].text);
    }
    return names_are_queues(lanes_req) ||
           (is_our_member && lanes_req->ordinary_count < lanes_req->name_count);
}

static queue_request_fn route, dispatch, serve_here, serve_commit, respond;
static struct lane_member *identify(struct commit_req *commit);
static void commit_lane(struct commit_req *commit, struct lane_member *member,
                        const struct resolved_name *name, struct partition_entry *entry);
static int16_t apply(struct commit_req *commit, const struct resolved_name *name,
                     struct lane_assignment *assignment, struct partition_entry *entry,
                     const struct ack_metadata *acks);
static void commit_late(struct commit_req *commit, const struct resolved_name *name,
                        struct partition_entry *entry);
static void on_synced(struct lane_assignment_sync *sync, bool durable);
static void end_wait(struct commit_req *commit);

bool lanes_commit(struct lanes *lanes, struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    struct offset_commit_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!offset_commit_request_decode(&r, header->version, request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct commit_req *commit = lanes_request_new(lanes, ctx, sizeof *commit);
    commit->request = request;
    commit->base.req.is_impatient = request.generation_id_or_member_epoch >= MEMBER_EPOCH_MARK;
    queue_request_set_member(&commit->base.req, request.member_id,
                             request.generation_id_or_member_epoch);
    queue_topics_resolve_list(&commit->base, &commit->request.list, RESOLVE_CACHED, route);
    return true;
}

static void route(struct queue_request *req)
{
    struct commit_req *commit = CONTAINER_OF(req, struct commit_req, base.req);
    if (lanes_take_commit(&commit->base, &commit->request)) {
        queue_request_admit(req, commit->request.group_id, dispatch);
    } else {
        queue_request_pass(req);
    }
}

static void dispatch(struct queue_request *req)
{
    struct commit_req *commit = CONTAINER_OF(req, struct commit_req, base.req);
    if (req->error_code == ERROR_GROUP_AUTHORIZATION_FAILED) {
        commit->refusal = req->error_code;
        req->error_code = ERROR_NONE;
    }
    if (commit->refusal != ERROR_NONE && req->conn->has_dispatched) {
        queue_request_route(req,
                            (struct route_key){ROUTE_KEY_GROUP, .group = commit->request.group_id},
                            serve_here);
    } else {
        serve_here(req);
    }
}

static void serve_here(struct queue_request *req)
{
    queue_request_dispatch(req, serve_commit, respond);
}

static void serve_commit(struct queue_request *req)
{
    struct commit_req *commit = CONTAINER_OF(req, struct commit_req, base.req);
    struct topic_list *list = &commit->request.list;
    struct lane_member *member = identify(commit);
    topic_list_fail(list, req->error_code);
    uint64_t start_ms = runner_now_ms(req->frontend->runner);
    uint64_t finished = member != NULL ? member->common.inflight.finished : 0;
    commit->waits = 1;
    for (size_t i = 0; i < list->topic_count; i++) {
        for (size_t j = 0; j < list->topics[i].partition_count; j++) {
            commit_lane(commit, member, &commit->base.names[i], &list->topics[i].partitions[j]);
        }
    }
    if (member != NULL && member->common.inflight.finished != finished) {
        lane_member_confirm_before(member, start_ms);
    }
    if (commit->member_error != ERROR_NONE && commit->waits == 1 &&
        commit->request.generation_id_or_member_epoch < 0) {
        lanes_report(
            &commit->base,
            "only a worker commits on a lane: to move a queue, reset the topic without the suffix",
            commit->request.group_id, commit->base.names[0].text);
    }
    req->conn->awaits_store = commit->waits > 1;
    end_wait(commit);
}

static struct lane_member *identify(struct commit_req *commit)
{
    struct queue_request *req = &commit->base.req;
    struct lane_member *member =
        lane_member_identify(&commit->base.lanes->groups, req, commit->request.group_id,
                             commit->request.member_id, commit->request.group_instance_id);
    if (commit->refusal != ERROR_NONE) {
        /* A client without rights touches no member but one that it has spoken for before. */
        req->error_code = commit->refusal;
        return member != NULL && member->coordinator.conn == req->conn ? member : NULL;
    }
    if (member != NULL) {
        lane_member_refresh(member, req->conn);
    } else {
        commit->member_error = req->error_code;
        req->error_code = ERROR_NONE;
    }
    return member;
}

static void commit_lane(struct commit_req *commit, struct lane_member *member,
                        const struct resolved_name *name, struct partition_entry *entry)
{
    struct lane_subscription *sub =
        member != NULL ? lane_subscription_find(member, name->id) : NULL;
    struct lane_assignment *assignment = sub != NULL ? sub->assignment : NULL;
    if (assignment == NULL || assignment->state == LANE_ASSIGNMENT_ENDED ||
        assignment->number != entry->index) {
        commit_late(commit, name, entry);
        return;
    }
    struct ack_metadata acks;
    ack_metadata_parse(entry->metadata, &acks);
    if (assignment->was_fetched && entry->offset == assignment->reset_offset) {
        entry->offset = assignment->lane.base; /* the worker has yet to get a record */
    }
    if (entry->error_code == ERROR_NONE) {
        entry->error_code = apply(commit, name, assignment, entry, &acks);
    }
    if (entry->error_code != ERROR_NONE && acks.form != ACK_METADATA_NONE) {
        lane_assignment_forbid_late_commit(assignment);
        lane_assignment_revoke(assignment, QUEUE_LEFT, "a commit with a verb failed");
    }
}

static struct commit_wait *wait_new(struct commit_req *commit, struct partition_entry *entry)
{
    struct commit_wait *wait = arena_array(&commit->base.req.arena, 1, sizeof *wait);
    *wait = (struct commit_wait){.sync.done = on_synced, .commit = commit, .entry = entry};
    return wait;
}

static void commit_late(struct commit_req *commit, const struct resolved_name *name,
                        struct partition_entry *entry)
{
    struct lane_assignments *assignments = &commit->base.lanes->groups.assignments;
    const struct former_lane_key key = {commit->request.group_id, name->id, entry->index,
                                        commit->base.req.principal};
    struct ack_metadata acks;
    ack_metadata_parse(entry->metadata, &acks);
    if (entry->error_code != ERROR_NONE) {
        if (acks.form != ACK_METADATA_NONE) {
            former_lanes_forget(&assignments->former, key);
        }
    } else if (lane_assignments_commit_late(assignments, key, entry->offset, &acks,
                                            &wait_new(commit, entry)->sync)) {
        commit->waits++;
    } else if (commit->member_error == ERROR_NONE) {
        entry->error_code = stale_error(commit);
    } else {
        entry->error_code = commit->member_error;
    }
}

static int16_t apply(struct commit_req *commit, const struct resolved_name *name,
                     struct lane_assignment *assignment, struct partition_entry *entry,
                     const struct ack_metadata *acks)
{
    enum commit_verdict verdict = lane_assignment_commit(assignment, entry->offset, acks, NULL);
    if (verdict == COMMIT_STALE) { /* the worker may have been given the same lane again */
        commit_late(commit, name, entry);
        return entry->error_code;
    }
    if (verdict != COMMIT_APPLIED) {
        return lanes_refuse_commit(&commit->base, commit->request.group_id, name, verdict);
    }
    commit->waits += lane_assignment_sync(assignment, &wait_new(commit, entry)->sync);
    return ERROR_NONE;
}

static void on_synced(struct lane_assignment_sync *sync, bool durable)
{
    struct commit_wait *wait = CONTAINER_OF(sync, struct commit_wait, sync);
    if (!durable) {
        wait->entry->error_code = stale_error(wait->commit);
    }
    end_wait(wait->commit);
}

static void end_wait(struct commit_req *commit)
{
    struct queue_request *req = &commit->base.req;
    if (--commit->waits > 0) {
        return;
    }
    if (req->conn->awaits_store) {
        req->conn->awaits_store = false;
        struct lane_member *member = lane_member_find(
            &commit->base.lanes->groups, commit->request.group_id, commit->request.member_id);
        if (member != NULL && member->coordinator.conn == req->conn) {
            lane_member_refresh(member, req->conn);
        }
    }
    queue_request_return(req);
}

static void respond(struct queue_request *req)
{
    struct commit_req *commit = CONTAINER_OF(req, struct commit_req, base.req);
    topic_list_fail(&commit->request.list, req->error_code);
    offset_commit_response_encode(&commit->request.list, req->header->version, &req->response);
    queue_request_respond(req);
}
