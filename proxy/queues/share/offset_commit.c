/*
 * OffsetCommit from no member, as `kafka-consumer-groups --reset-offsets` sends it. It moves the
 * group's queues. The guard has seen it.
 *
 * The broker then gets the topics that have no queue. It gets the others only if it has such a
 * group: else it would make one, which a later DeleteGroups would delete in place of the queue.
 */
#include <utlist.h>

#include "base/wire/offset_commit.h"
#include "proxy/guard/request_items.h"
#include "proxy/queues/share/admin_request.h"
#include "shadow/runner/mirror_metadata.h"

struct resetting {
    struct share_admin q;
    struct admin_part request;
    struct admin_part answer;
    struct group_state at_broker;
    const struct metadata_topic **facts; /* for each topic of the request; NULL without a queue */
    bool is_for_mirror;
};

static struct resetting *resetting_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct resetting, q.c.call);
}

/* The answer has no room for a cause. */
static void report(const struct resetting *m, struct slice topic, struct slice cause)
{
    const struct queue_request *call = &m->q.c.call;
    log_warn(call->doorway->env->log, "did not move a queue", log_slice("cause", cause),
             log_slice("group", m->request.name), log_slice("topic", topic),
             log_slice("client", call->header->client_id));
}

static void answer(struct queue_request *call)
{
    struct resetting *m = resetting_of(call);
    if (call->error_code != ERROR_NONE) {
        m->answer = admin_failed_row(&m->request, call->error_code, SLICE_NULL, &call->arena);
    }
    admin_response_encode(&m->answer, API_OFFSET_COMMIT, call->header->version, &call->answer);
    queue_request_answer(call);
}

/* The broker's rows come in any order, and count for the topics that have no queue. */
static void on_committed(void *context, const struct slice *body)
{
    struct resetting *m = context;
    struct queue_request *call = &m->q.c.call;
    struct request_items asked;
    if (!request_items_init(&asked, API_OFFSET_COMMIT, &m->request, DEPTH_PARTITION,
                            &call->arena) ||
        !request_items_read_answer(&asked, API_OFFSET_COMMIT, call->header->version, body)) {
        queue_request_abort(call, "the broker did not answer a commit to a queue's group");
        return;
    }
    const struct item *item = asked.items;
    for (size_t i = 0; i < m->answer.items.count; i++) {
        struct admin_list rows = m->answer.items.parts[i].items;
        for (size_t k = 0; k < rows.count; k++, item++) {
            const struct admin_part *theirs = item->lead->row;
            if (m->facts[i] == NULL) {
                rows.parts[k].error_code =
                    theirs != NULL ? theirs->error_code : ERROR_UNKNOWN_SERVER_ERROR;
            }
        }
    }
    m->answer.throttle_time_ms = asked.answer.throttle_time_ms;
    answer(call);
}

static void on_moved(struct queue_request *call)
{
    struct resetting *m = resetting_of(call);
    struct share_admin_command *errand;
    LL_FOREACH (m->q.errands, errand) {
        struct slice topic = arena_slice(&call->arena, slice_of(errand->order.topic));
        struct slice cause;
        int16_t error_code = share_admin_command_conclude(errand, &cause);
        if (error_code != ERROR_NONE) {
            report(m, topic, cause);
        }
        share_admin_fail_topic(errand->subject, error_code, cause);
    }
    bool is_for_broker = false;
    for (size_t i = 0; call->error_code == ERROR_NONE && i < m->request.items.count; i++) {
        struct admin_part *row = &m->answer.items.parts[i];
        bool is_sent =
            m->facts[i] == NULL || (m->at_broker.exists && row->error_code == ERROR_NONE);
        m->request.items.parts[i].omitted = !is_sent;
        is_for_broker |= is_sent;
    }
    if (is_for_broker) {
        struct buffer body = {0};
        admin_request_encode(&m->request, API_OFFSET_COMMIT, call->header->version, &body);
        request_ctx_forward(call->exchange, request_ctx_keep(call->exchange, &body), on_committed,
                            m);
    } else {
        answer(call);
    }
}

static void serve_moves(struct queue_request *call)
{
    struct resetting *m = resetting_of(call);
    if (share_groups_find_active(&m->q.c.share->teams, m->request.name) != NULL) {
        report(m, SLICE_NULL, slice_of("the group has members: stop them first"));
        call->error_code = ERROR_UNKNOWN_MEMBER_ID; /* as Kafka says then */
        queue_request_return(call);
        return;
    }
    m->answer = admin_failed_row(&m->request, ERROR_NONE, SLICE_NULL, &call->arena);
    for (size_t i = 0; i < m->request.items.count; i++) {
        if (m->facts[i] != NULL) {
            struct admin_part *row = &m->answer.items.parts[i];
            share_admin_fail_topic(row, topic_error_for(m->facts[i], ACL_READ), SLICE_NULL);
            share_admin_plan_seek(&m->q, m->request.name, m->facts[i], &m->request.items.parts[i],
                                  row);
        }
    }
    share_admin_serve_orders(call);
}

static void on_topics(struct queue_request *call)
{
    struct resetting *m = resetting_of(call);
    struct admin_list asked = m->request.items;
    m->facts = arena_array(&call->arena, asked.count, sizeof(struct metadata_topic *));
    size_t queue_count = 0;
    for (size_t i = 0; i < asked.count; i++) {
        for (size_t k = 0; k < m->q.topics.count && m->facts[i] == NULL; k++) {
            const struct metadata_topic *facts = m->q.topics.topics[k];
            bool is_same = asked.parts[i].name.data != NULL
                               ? slice_equal(asked.parts[i].name, facts->name)
                               : uuid_equal(asked.parts[i].id, facts->topic_id);
            m->facts[i] = is_same ? facts : NULL;
            queue_count += is_same;
        }
    }
    if (queue_count == 0) {
        queue_request_pass(call);
    } else if (queue_count > SHARE_TOPICS_MAX) {
        report(m, SLICE_NULL, slice_of("the commit names more than 256 queues"));
        call->error_code = ERROR_INVALID_REQUEST;
        answer(call);
    } else {
        queue_request_visit(call, serve_moves, on_moved);
    }
}

static void on_group(void *context, struct group_state state)
{
    struct resetting *m = context;
    struct queue_request *call = &m->q.c.call;
    m->at_broker = state;
    call->error_code = state.error_code;
    if (state.error_code != ERROR_NONE) {
        answer(call);
    } else if (state.has_members) {
        queue_request_pass(call);
    } else {
        struct name_list queues = share_admin_queues(&m->q, m->request.name).topics;
        share_admin_ask_topics(&m->q, &queues, on_topics);
    }
}

static void on_admitted(struct queue_request *call)
{
    struct resetting *m = resetting_of(call);
    if (call->error_code == ERROR_NONE && m->is_for_mirror) {
        report(m, SLICE_NULL,
               slice_of("this group only mirrors a queue: reset the one without \"" MIRROR_PREFIX
                        "\" before its name"));
        call->error_code = ERROR_INVALID_GROUP_ID;
    }
    if (call->error_code != ERROR_NONE) {
        answer(call);
    } else {
        probe_group_state(call->exchange, m->request.name, on_group, m);
    }
}

void share_offset_commit(struct share *share, struct request_ctx *e)
{
    int16_t version = request_ctx_request(e)->header.version;
    struct reader r = request_ctx_reader(e);
    if (offset_commit_is_from_member(r, API_OFFSET_COMMIT, version)) {
        request_ctx_pass(e);
        return;
    }
    struct reader head = r;
    struct slice group = reader_string(&head);
    struct slice prefix = slice_of(MIRROR_PREFIX);
    bool has_queue = share_has_queue(share, group);
    bool is_for_mirror = !has_queue && slice_starts_with(group, prefix) &&
                         share_has_queue(share, slice_skip(group, prefix.size));
    if (!has_queue && !is_for_mirror) {
        request_ctx_pass(e);
        return;
    }
    struct resetting *m = share_call_new(share, e, sizeof *m);
    struct queue_request *call = &m->q.c.call;
    m->is_for_mirror = is_for_mirror;
    if (!admin_request_decode(&r, API_OFFSET_COMMIT, version, &call->arena, &m->request)) {
        queue_request_abort(call, r.error);
    } else if (!request_ctx_charge(e, r.allocated_bytes)) {
        queue_request_abort(call, "limits.memory has no room for the partitions of a commit");
    } else {
        call->needs_owner = true;
        queue_request_admit(call, group, on_admitted);
    }
}
