/*
 * ShareFetch and ShareAcknowledge, in the order of their steps:
 *
 *     share_fetch       loop    decodes, checks the right on the group, and routes to its owner
 *     validate          loop    refuses a bad request, or checks the rights on its topics
 *     dispatch          loop    passes the request to the runner's thread
 *     serve_request     runner  applies the acknowledgements, and updates the session
 *     on_synced         runner  the store has the acknowledgements, if there were any
 *
 * delayed_share_fetch.c then acquires records or parks the request, and writes the response.
 */
#include <utlist.h>

#include "proxy/queues/share/acks.h"
#include "proxy/queues/share/delayed_share_fetch.h"
#include "proxy/queues/share/share_authz.h"

enum {
    ACKNOWLEDGED_MAX = 1 << 20,
    REFUSAL_THROTTLE_MS = 500, /* clients repeat a refused fetch at once */
};

/* One topic's acknowledgements, while they await the store. Their outcomes are a run of the
 * builder's items. */
struct topic_sync {
    struct queue_sync stored;
    struct share_fetch_req *fetch;
    const struct share_topic *topic;
    size_t first_item;
};

static struct share_fetch_req *fetch_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct share_fetch_req, base.req);
}

static void fail_acks(struct share_fetch_response_partition *outcome, int16_t error_code,
                      const char *cause)
{
    outcome->acknowledge_error_code = error_code;
    outcome->acknowledge_error_message = slice_of(cause);
}

static const struct queue_rule *rule_of(const struct share_fetch_req *fetch,
                                        const struct share_session *session,
                                        const struct topic_right *right)
{
    return queue_rule_find(&request_ctx_settings(fetch->base.req.ctx)->queues,
                           session->member->common.group->id, right->name);
}

/* `acquired` may be NULL. */
static void note_lease(struct share_fetch_req *fetch, const struct queue_rule *rule,
                       const struct acquired *acquired)
{
    uint64_t own_ms =
        acquired != NULL ? runner_share_settings(acquired->worker.handle->queue).lease_ms : 0;
    int32_t lease_ms = (int32_t)(own_ms > 0 ? own_ms : rule->lease_ms);
    int32_t *told_ms = &fetch->head.acquisition_lock_timeout_ms;
    *told_ms = *told_ms == 0 || lease_ms < *told_ms ? lease_ms : *told_ms;
}

static queue_request_fn validate, dispatch, serve_request, serve_unpark;
static const char *find_mistake(const struct share_request *request, enum api_key key);
static void acknowledge_topic(struct share_fetch_req *fetch, const struct share_session *session,
                              const struct share_topic *topic, size_t *budget);
static void continue_session(struct share_fetch_req *fetch, struct share_session *session);
static bool apply_rights(struct share_fetch_req *fetch, struct share_session *session);
static void on_synced(struct queue_sync *stored, bool durable);

void share_fetch(struct share *share, struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    struct reader r = request_ctx_reader(ctx);
    struct reader start = r;
    if (share_served_by(share, ctx, reader_nullable_string(&start)) != SERVED_BY_HOLDFAST) {
        share_relay(ctx);
        return;
    }
    struct share_request request;
    if (!(header->api_key == API_SHARE_FETCH ? share_fetch_request_decode
                                             : share_acknowledge_request_decode)(
            &r, header->version, request_ctx_arena(ctx), &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    struct share_fetch_req *fetch = share_request_new(share, ctx, sizeof *fetch);
    fetch->request = request;
    fetch->base.req.creates_group = true;
    queue_request_admit(&fetch->base.req, request.group_id, validate);
}

static void validate(struct queue_request *req)
{
    struct share_fetch_req *fetch = fetch_of(req);
    const char *mistake = find_mistake(&fetch->request, req->header->api_key);
    if (req->error_code == ERROR_NONE && mistake == NULL) {
        share_authz_renew(req, &fetch->request, dispatch);
        return;
    }
    if (req->error_code == ERROR_NONE) {
        req->error_code = ERROR_INVALID_REQUEST;
        fetch->head.error_message = slice_of(mistake);
    } else if (req->error_code == ERROR_COORDINATOR_LOAD_IN_PROGRESS) {
        req->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
    }
    fetch->head.throttle_time_ms = REFUSAL_THROTTLE_MS;
    share_fetch_write_response(fetch);
    queue_request_respond(req);
}

static const char *find_mistake(const struct share_request *request, enum api_key key)
{
    size_t partition_count = 0;
    bool has_acks = false;
    for (size_t i = 0; i < request->topic_count; i++) {
        partition_count += request->topics[i].partition_count;
        for (size_t k = 0; k < request->topics[i].partition_count; k++) {
            has_acks |= request->topics[i].partitions[k].batch_count > 0;
        }
    }
    if (!share_member_id_is_usable(request->member_id)) {
        return "a member id must have 1 to 255 bytes, and no NUL";
    }
    if (request->topic_count > SHARE_TOPICS_MAX || request->forgotten_count > SHARE_TOPICS_MAX ||
        partition_count > SESSION_PARTITIONS_MAX) {
        return "a request names more than 256 topics, or 65,536 partitions";
    }
    if (key == API_SHARE_FETCH && request->share_session_epoch == SHARE_EPOCH_OPEN && has_acks) {
        return "the request that opens a session cannot acknowledge records";
    }
    if (request->is_renew_ack && (request->max_wait_ms != 0 || request->min_bytes != 0 ||
                                  request->max_bytes != 0 || request->max_records != 0)) {
        return "a fetch that renews must ask for nothing";
    }
    return NULL;
}

static void dispatch(struct queue_request *req)
{
    fetch_of(req)->has_room = request_ctx_has_room(req->ctx);
    queue_request_on_pipelined(req, serve_unpark);
    queue_request_dispatch(req, serve_request, queue_request_respond);
}

static void serve_request(struct queue_request *req)
{
    struct share_fetch_req *fetch = fetch_of(req);
    const struct share_request *request = &fetch->request;
    struct share_session *session = session_enter(&fetch->base.share->groups, req, request);
    if (session == NULL) {
        delayed_share_fetch_begin(fetch);
        return;
    }
    size_t budget = ACKNOWLEDGED_MAX;
    for (size_t i = 0; i < request->topic_count; i++) {
        const struct share_topic *topic = &request->topics[i];
        acknowledge_topic(fetch, session, topic, &budget);
        note_lease(fetch, rule_of(fetch, session, share_authz_find(req, topic->topic_id)),
                   session_find_acquired(session, topic->topic_id));
    }
    if (request->share_session_epoch == SHARE_EPOCH_CLOSE) {
        session_close(session, QUEUE_LEFT);
    } else if (req->header->api_key == API_SHARE_FETCH) {
        continue_session(fetch, session);
    }
    if (fetch->syncs_open == 0) {
        delayed_share_fetch_begin(fetch);
    }
}

static void acknowledge_topic(struct share_fetch_req *fetch, const struct share_session *session,
                              const struct share_topic *topic, size_t *budget)
{
    int16_t denial = share_authz_find(&fetch->base.req, topic->topic_id)->error_code;
    struct acquired *acquired = session_find_acquired(session, topic->topic_id);
    size_t first_item = fetch->builder.count;
    bool has_acknowledged = false;
    for (size_t i = 0; i < topic->partition_count; i++) {
        const struct share_partition *p = &topic->partitions[i];
        struct share_builder_item *item =
            share_builder_add(&fetch->builder, topic->topic_id, p->partition_index);
        if (p->batch_count == 0) {
            continue;
        }
        const char *mistake = acks_find_mistake(p, fetch->request.is_renew_ack, budget);
        if (denial != ERROR_NONE) {
            fail_acks(&item->outcome, denial, NULL);
        } else if (mistake != NULL) {
            fail_acks(&item->outcome, ERROR_INVALID_REQUEST, mistake);
        } else {
            enum acks_outcome outcome = acks_apply(p, acquired);
            has_acknowledged |= outcome != ACKS_REFUSED;
            if (outcome != ACKS_APPLIED) {
                fail_acks(&item->outcome, ERROR_INVALID_RECORD_STATE,
                          "this member does not hold all of these records: its lease may have run "
                          "out");
            }
        }
    }
    if (has_acknowledged) {
        acquired_return_abandoned(acquired);
        struct topic_sync *sync = arena_array(&fetch->base.req.arena, 1, sizeof *sync);
        *sync = (struct topic_sync){{.done = on_synced}, fetch, topic, first_item};
        fetch->syncs_open++;
        queue_handle_sync(acquired->worker.handle, &sync->stored);
    }
}

static void continue_session(struct share_fetch_req *fetch, struct share_session *session)
{
    struct queue_request *req = &fetch->base.req;
    if (!session_update(session, &fetch->request)) {
        metric_add(fetch->base.share->groups.refusals, 1);
        req->error_code = ERROR_SHARE_SESSION_LIMIT_REACHED;
    } else if (!apply_rights(fetch, session)) {
        req->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
    }
    if (req->error_code != ERROR_NONE) {
        fetch->head.throttle_time_ms = REFUSAL_THROTTLE_MS;
        session_close(session, QUEUE_RECALLED);
    } else if (fetch->request.max_records > 0) {
        fetch->session = session;
        session->fetch = fetch;
    }
}

/* The protocol has only verbs, and does not say who chose them: the application or its client. */
static void warn_of_ack_mode(const struct queue_handle *handle)
{
    log_warn(handle->handles->frontend->env->log, "ack_mode has no effect on share consumers",
             log_text("group", handle->group), log_text("topic", handle->topic),
             log_text("cause", "each chooses for itself, with share.acknowledgement.mode"));
}

static void attach(struct share_fetch_req *fetch, struct session_topic *topic,
                   const struct topic_right *right)
{
    const struct queue_rule *rule = rule_of(fetch, topic->session, right);
    if (topic->acquired == NULL) {
        session_topic_attach(topic, right->name);
        const struct queue_worker *worker = &topic->acquired->worker;
        if (rule->ack_mode == QUEUE_ACK_EXPLICIT && worker->handle->workers == worker &&
            topic->acquired->references == 1) {
            warn_of_ack_mode(worker->handle);
        }
    }
    topic->acquired->prefetch = rule->prefetch;
}

/* False when the session has a topic whose right this connection has not shown. */
static bool apply_rights(struct share_fetch_req *fetch, struct share_session *session)
{
    struct session_topic *topic;
    DL_FOREACH (session->topics, topic) {
        const struct topic_right *right = share_authz_find(&fetch->base.req, topic->topic_id);
        if (right == NULL) {
            return false;
        }
        if (right->error_code != ERROR_NONE) {
            session_topic_detach(topic, QUEUE_RECALLED);
        } else {
            attach(fetch, topic, right);
        }
        for (size_t i = 0; topic->acquired == NULL && i < topic->partition_count; i++) {
            share_builder_add(&fetch->builder, topic->topic_id, topic->partitions[i])
                ->outcome.error_code = right->error_code;
        }
        note_lease(fetch, rule_of(fetch, session, right), topic->acquired);
    }
    return true;
}

static void on_synced(struct queue_sync *stored, bool durable)
{
    const struct topic_sync *sync = CONTAINER_OF(stored, struct topic_sync, stored);
    struct share_fetch_req *fetch = sync->fetch;
    for (size_t i = 0; !durable && i < sync->topic->partition_count; i++) {
        if (sync->topic->partitions[i].batch_count > 0) {
            fail_acks(&fetch->builder.items[sync->first_item + i].outcome,
                      ERROR_KAFKA_STORAGE_ERROR,
                      "holdfast could not store this, and may deliver the records again");
        }
    }
    if (--fetch->syncs_open == 0) {
        delayed_share_fetch_begin(fetch);
    }
}

static void serve_unpark(struct queue_request *req)
{
    delayed_share_fetch_cancel(fetch_of(req));
}
