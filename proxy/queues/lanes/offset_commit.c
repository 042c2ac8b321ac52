/*
 * Commits. One is confirmed only when the store has it. One that carries a verb and fails ends the
 * grant, since the worker's next commit would otherwise turn its release into an accept.
 */
#include "base/wire/offset_commit.h"
#include "proxy/queues/lanes/lanes_internal.h"

struct committing {
    struct lane_call c;
    struct offset_commit_request request;
    int16_t refusal; /* what the broker would say of the group; the call still visits the runner */
    size_t waits;
};

struct commit_wait {
    struct lane_assignment_sync sync;
    struct committing *committing;
    struct partition_entry *entry;
};

/* What each protocol's clients take for "this partition is no longer yours". */
static int16_t stale_error(const struct committing *m)
{
    return m->request.generation_id_or_member_epoch >= MEMBER_EPOCH_MARK ? ERROR_STALE_MEMBER_EPOCH
                                                                         : ERROR_ILLEGAL_GENERATION;
}

static void end_wait(struct committing *m)
{
    struct queue_request *call = &m->c.call;
    if (--m->waits > 0) {
        return;
    }
    if (call->caller->awaits_store) {
        call->caller->awaits_store = false;
        struct member *member =
            lane_groups_member(&m->c.lanes->roster, m->request.group_id, m->request.member_id);
        if (member != NULL && member->coordinator.caller == call->caller) {
            member_heard(member, call->caller);
        }
    }
    queue_request_return(call);
}

static void on_synced(struct lane_assignment_sync *sync, bool durable)
{
    struct commit_wait *wait = CONTAINER_OF(sync, struct commit_wait, sync);
    if (!durable) {
        wait->entry->error_code = stale_error(wait->committing);
    }
    end_wait(wait->committing);
}

static int16_t refuse(struct committing *m, const struct name *name, int16_t error_code,
                      const char *cause)
{
    lanes_report(&m->c, cause, m->request.group_id, name->text);
    return error_code;
}

static int16_t apply(struct committing *m, const struct name *name, struct lane_assignment *grant,
                     struct partition_entry *entry, const struct ack_metadata *verbs)
{
    switch (lane_assignment_commit(grant, entry->offset, verbs)) {
    case COMMIT_STALE:
        return stale_error(m);
    case COMMIT_UNSERVED:
        return refuse(m, name, ERROR_OFFSET_OUT_OF_RANGE,
                      "a commit names an offset that has not been delivered");
    case COMMIT_TOO_LATE:
        return refuse(m, name, ERROR_INVALID_REQUEST,
                      "a verb names a delivery that was accepted already: turn auto-commit off");
    case COMMIT_MALFORMED:
        return refuse(m, name, ERROR_INVALID_REQUEST, "a commit's verb is malformed");
    case COMMIT_APPLIED:
        break;
    }
    struct commit_wait *wait = arena_array(&m->c.call.arena, 1, sizeof *wait);
    *wait = (struct commit_wait){.sync.done = on_synced, .committing = m, .entry = entry};
    m->waits += lane_assignment_sync(grant, &wait->sync);
    return ERROR_NONE;
}

static void commit_lane(struct committing *m, struct member *member, const struct name *name,
                        struct partition_entry *entry)
{
    struct lane_subscription *seat = member_lane_subscription(member, name->id);
    struct lane_assignment *grant = seat != NULL ? seat->grant : NULL;
    if (grant == NULL || grant->state == LANE_ASSIGNMENT_ENDED || grant->number != entry->index) {
        if (entry->error_code == ERROR_NONE) {
            entry->error_code = stale_error(m);
        }
        return;
    }
    struct ack_metadata verbs;
    ack_metadata_parse(entry->metadata, &verbs);
    if (entry->error_code == ERROR_NONE) {
        entry->error_code = apply(m, name, grant, entry, &verbs);
    }
    if (entry->error_code != ERROR_NONE && verbs.form != ACK_METADATA_NONE) {
        lane_assignment_revoke(grant, QUEUE_LEFT, "a commit with a verb failed");
    }
}

static struct member *identify(struct committing *m)
{
    struct queue_request *call = &m->c.call;
    struct member *member =
        lane_groups_identify(&m->c.lanes->roster, call, m->request.group_id, m->request.member_id,
                             m->request.group_instance_id);
    if (m->refusal != ERROR_NONE) {
        /* A client without rights touches no member but one that it has spoken for before. */
        call->error_code = m->refusal;
        return member != NULL && member->coordinator.caller == call->caller ? member : NULL;
    }
    if (call->header->api_key == API_TXN_OFFSET_COMMIT) {
        call->error_code = refuse(m, &m->c.names[0], ERROR_UNKNOWN_MEMBER_ID,
                                  "a queue's records cannot be accepted inside a transaction");
    } else if (member != NULL) {
        member_heard(member, call->caller);
    } else if (m->request.generation_id_or_member_epoch < 0) {
        lanes_report(
            &m->c,
            "only a worker commits on a lane: to move a queue, reset the topic without the suffix",
            m->request.group_id, m->c.names[0].text);
    }
    return member;
}

static void serve_commit(struct queue_request *call)
{
    struct committing *m = CONTAINER_OF(call, struct committing, c.call);
    struct topic_list *list = &m->request.list;
    struct member *member = identify(m);
    topic_list_fail(list, call->error_code);
    m->waits = 1;
    for (size_t i = 0; member != NULL && i < list->topic_count; i++) {
        for (size_t j = 0; j < list->topics[i].partition_count; j++) {
            commit_lane(m, member, &m->c.names[i], &list->topics[i].partitions[j]);
        }
    }
    call->caller->awaits_store = m->waits > 1;
    end_wait(m);
}

static void answer(struct queue_request *call)
{
    struct committing *m = CONTAINER_OF(call, struct committing, c.call);
    topic_list_fail(&m->request.list, call->error_code);
    if (call->header->api_key == API_TXN_OFFSET_COMMIT) {
        txn_offset_commit_response_encode(&m->request.list, call->header->version, &call->answer);
    } else {
        offset_commit_response_encode(&m->request.list, call->header->version, &call->answer);
    }
    queue_request_answer(call);
}

static void serve_here(struct queue_request *call)
{
    queue_request_visit(call, serve_commit, answer);
}

static void visit(struct queue_request *call)
{
    struct committing *m = CONTAINER_OF(call, struct committing, c.call);
    if (call->error_code == ERROR_GROUP_AUTHORIZATION_FAILED) {
        m->refusal = call->error_code;
        call->error_code = ERROR_NONE;
    }
    if (m->refusal != ERROR_NONE && call->caller->has_visited) {
        queue_request_place(call, (struct route_key){ROUTE_KEY_GROUP, .group = m->request.group_id},
                            serve_here);
    } else {
        serve_here(call);
    }
}

static void route(struct queue_request *call)
{
    struct committing *m = CONTAINER_OF(call, struct committing, c.call);
    bool is_our_member = slice_ends_with(m->request.member_id, slice_of(MEMBER_ID_MARK)) ||
                         m->request.generation_id_or_member_epoch >= MEMBER_EPOCH_MARK;
    if (topic_authz_are_queues(&m->c) || (is_our_member && m->c.ordinary_count < m->c.name_count)) {
        queue_request_admit(call, m->request.group_id, visit);
    } else {
        queue_request_pass(call);
    }
}

bool lanes_commit(struct lanes *lanes, struct request_ctx *e)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    struct offset_commit_request request;
    struct reader r = request_ctx_reader(e);
    bool is_well_formed =
        header->api_key == API_TXN_OFFSET_COMMIT
            ? txn_offset_commit_request_decode(&r, header->version, request_ctx_arena(e), &request)
            : offset_commit_request_decode(&r, header->version, request_ctx_arena(e), &request);
    if (!is_well_formed) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    struct committing *m = lane_call_new(lanes, e, sizeof *m);
    m->request = request;
    m->c.call.is_impatient = request.generation_id_or_member_epoch >= MEMBER_EPOCH_MARK;
    queue_request_speak_for(&m->c.call, request.member_id, request.generation_id_or_member_epoch);
    topic_authz_resolve_list(&m->c, &m->request.list, TOPIC_AUTHZ_REMEMBERED, route);
    return true;
}
