/*
 * ShareFetch and ShareAcknowledge: settle the acknowledgements, wait until the store has them, then
 * take records or park. The steps stand here in reverse.
 */
#include <utlist.h>

#include "proxy/queues/share/acks.h"
#include "proxy/queues/share/session.h"
#include "proxy/queues/share/share_authz.h"
#include "proxy/queues/share/share_internal.h"
#include "proxy/queues/share/share_response.h"

enum {
    RESPONSE_BYTES_MAX = 8 << 20,
    RESPONSE_RECORDS_MAX = 10000,
    ACKNOWLEDGED_MAX = 1 << 20,
    PARK_MS_MAX = 5000,
    /* For a fetch that has an error to report, or that there is work beside: some clients ask one
     * broker at a time. Not 0, or they would spin. */
    BRIEF_PARK_MS = 50,
    REFUSAL_THROTTLE_MS = 500, /* clients repeat a refused fetch at once */
};

struct share_fetch_req {
    struct share_request_base base;
    struct share_request request;
    struct share_response head;
    struct share_builder builder;
    bool has_room; /* in limits.memory, for records */

    struct session_fetch guest;
    struct share_session *session; /* NULL once it is to take no records */
    size_t syncs_open;
    struct runner_timer *timer; /* while it is parked */
    uint64_t deadline_ms;
};

/* The store's word on one topic's acknowledgements, whose outcomes are a run of builder items. */
struct sync {
    struct share_fetch_req *fetch;
    struct share_queue *handle;
    const struct share_topic *topic;
    size_t first_item;
};

static struct share_fetch_req *fetch_of(struct queue_request *req)
{
    return CONTAINER_OF(req, struct share_fetch_req, base.req);
}

static struct share_fetch_req *fetching_at(struct delayed_fetch *spot)
{
    return CONTAINER_OF(CONTAINER_OF(spot, struct session_topic, spot)->session->guest,
                        struct share_fetch_req, guest);
}

static void write_response(struct share_fetch_req *fetch)
{
    struct queue_request *req = &fetch->base.req;
    fetch->head.error_code = req->error_code;
    queue_request_reserve_response(req, 0); /* the builder reserves the rest */
    share_builder_write(&fetch->builder, fetch->head, req->header->api_key, req->header->version,
                        &req->response);
}

static void finish(struct share_fetch_req *fetch)
{
    if (fetch->session != NULL) {
        session_see_off(fetch->session);
    }
    runner_timer_free(fetch->timer);
    write_response(fetch);
    queue_request_return(&fetch->base.req);
}

static void dismiss(struct session_fetch *guest)
{
    struct share_fetch_req *fetch = CONTAINER_OF(guest, struct share_fetch_req, guest);
    fetch->session = NULL;
    if (fetch->syncs_open == 0) {
        finish(fetch);
    }
}

static void unpark(struct queue_request *req)
{
    struct share_fetch_req *fetch = fetch_of(req);
    if (fetch->session != NULL) {
        session_see_off(fetch->session);
        dismiss(&fetch->guest);
    }
}

/* Taking records. */

static size_t within(int32_t asked, size_t most)
{
    return asked <= 0 ? 0 : (size_t)asked < most ? (size_t)asked : most;
}

/* The first record always fits. The topic that was served first goes last the next time. */
static bool take_records(struct share_fetch_req *fetch)
{
    size_t most = fetch->has_room ? within(fetch->request.max_records, RESPONSE_RECORDS_MAX) : 0;
    size_t room = within(fetch->request.max_bytes, RESPONSE_BYTES_MAX);
    size_t count = 0;
    struct session_topic *first = NULL;
    struct session_topic *session_topic;
    DL_FOREACH (fetch->session->topics, session_topic) {
        struct queue_filter filter = session_topic_filter(session_topic);
        struct queue_delivery taken;
        while (session_topic->acquired != NULL && count < most &&
               acquired_take(session_topic->acquired, session_topic, &filter,
                             count > 0 ? room : SIZE_MAX, &taken)) {
            share_builder_deliver(&fetch->builder, session_topic->topic_id,
                                  acquired_partition_of(session_topic->acquired, taken.record),
                                  &taken);
            room -= taken.record->size < room ? taken.record->size : room;
            first = count++ == 0 ? session_topic : first;
        }
    }
    if (first != NULL) {
        DL_DELETE(fetch->session->topics, first);
        DL_APPEND(fetch->session->topics, first);
    }
    return count > 0;
}

static void on_deadline(void *context)
{
    (void)take_records(context);
    finish(context);
}

static void park_for(struct share_fetch_req *fetch, uint64_t most_ms)
{
    uint64_t deadline_ms = runner_now_ms(fetch->base.req.frontend->runner) + most_ms;
    if (deadline_ms < fetch->deadline_ms) {
        fetch->deadline_ms = deadline_ms;
        runner_timer_set(fetch->timer, most_ms);
    }
}

static bool on_offer(struct delayed_fetch *spot)
{
    struct share_fetch_req *fetch = fetching_at(spot);
    bool took = take_records(fetch);
    if (took) {
        finish(fetch);
    }
    return took;
}

static void on_passed_over(struct delayed_fetch *spot)
{
    park_for(fetching_at(spot), BRIEF_PARK_MS);
}

static void take_or_park(struct share_fetch_req *fetch)
{
    if (fetch->session == NULL || take_records(fetch) || fetch->request.max_wait_ms <= 0) {
        finish(fetch);
        return;
    }
    fetch->timer = runner_timer_new(fetch->base.req.frontend->runner, on_deadline, fetch);
    fetch->deadline_ms = UINT64_MAX;
    park_for(fetch, within(fetch->request.max_wait_ms, PARK_MS_MAX));
    struct session_topic *session_topic;
    DL_FOREACH (fetch->session->topics, session_topic) {
        if (session_topic->acquired == NULL ||
            runner_has_work(session_topic->acquired->handle->queue)) {
            park_for(fetch, BRIEF_PARK_MS);
        }
        if (session_topic->acquired != NULL) {
            session_topic->spot =
                (struct delayed_fetch){.offer = on_offer, .pass_over = on_passed_over};
            delayed_fetch_move(&session_topic->spot, &session_topic->acquired->handle->line);
        }
    }
}

/* Acknowledgements. */

static void fail_acks(struct share_partition_answer *outcome, int16_t error_code, const char *cause)
{
    outcome->acknowledge_error_code = error_code;
    outcome->acknowledge_error_message = slice_of(cause);
}

static void on_synced(void *context, bool durable)
{
    const struct sync *sync = context;
    struct share_fetch_req *fetch = sync->fetch;
    for (size_t i = 0; !durable && i < sync->topic->partition_count; i++) {
        if (sync->topic->partitions[i].batch_count > 0) {
            fail_acks(&fetch->builder.items[sync->first_item + i].outcome,
                      ERROR_KAFKA_STORAGE_ERROR,
                      "holdfast could not store this, and may deliver the records again");
        }
    }
    share_queue_release(sync->handle);
    if (--fetch->syncs_open == 0) {
        take_or_park(fetch);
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
        } else if (acks_apply(p, acquired)) {
            has_acknowledged = true;
        } else {
            fail_acks(&item->outcome, ERROR_INVALID_RECORD_STATE,
                      "this member does not hold all of these records: its lease may have run out");
        }
    }
    if (has_acknowledged) {
        acquired_return_abandoned(acquired);
        struct sync *sync = arena_array(&fetch->base.req.arena, 1, sizeof *sync);
        *sync = (struct sync){fetch, acquired->handle, topic, first_item};
        acquired->handle->references++;
        fetch->syncs_open++;
        runner_sync(acquired->handle->queue, on_synced, sync);
    }
}

/* The session. */

static void note_lease(struct share_fetch_req *fetch, const char *group,
                       const struct authorized_topic *right)
{
    const struct queue_settings *settings = &request_ctx_settings(fetch->base.req.ctx)->queues;
    int32_t lease_ms = (int32_t)queue_rule_find(settings, group, right->name)->lease_ms;
    int32_t *told_ms = &fetch->head.acquisition_lock_timeout_ms;
    *told_ms = *told_ms == 0 || lease_ms < *told_ms ? lease_ms : *told_ms;
}

/* False when the session has a topic whose right this connection has not shown. */
static bool follow_rights(struct share_fetch_req *fetch, struct share_session *session)
{
    struct session_topic *session_topic;
    DL_FOREACH (session->topics, session_topic) {
        const struct authorized_topic *right =
            share_authz_find(&fetch->base.req, session_topic->topic_id);
        if (right == NULL) {
            return false;
        }
        if (right->error_code != ERROR_NONE) {
            session_topic_detach(session_topic, QUEUE_RECALLED);
        } else if (session_topic->acquired == NULL) {
            session_topic_attach(session_topic, right->name);
        }
        for (size_t i = 0; session_topic->acquired == NULL && i < session_topic->partition_count;
             i++) {
            share_builder_add(&fetch->builder, session_topic->topic_id,
                              session_topic->partitions[i])
                ->outcome.error_code = right->error_code;
        }
        note_lease(fetch, session->member->group->id, right);
    }
    return true;
}

static void continue_session(struct share_fetch_req *fetch, struct share_session *session)
{
    struct queue_request *req = &fetch->base.req;
    if (!session_update(session, &fetch->request)) {
        metric_add(fetch->base.share->groups.refusals, 1);
        req->error_code = ERROR_SHARE_SESSION_LIMIT_REACHED;
    } else if (!follow_rights(fetch, session)) {
        req->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
    }
    if (req->error_code != ERROR_NONE) {
        fetch->head.throttle_time_ms = REFUSAL_THROTTLE_MS;
        session_close(session, QUEUE_RECALLED);
    } else if (fetch->request.max_records > 0) {
        fetch->guest.dismiss = dismiss;
        fetch->session = session;
        session->guest = &fetch->guest;
    }
}

static void serve_request(struct queue_request *req)
{
    struct share_fetch_req *fetch = fetch_of(req);
    const struct share_request *request = &fetch->request;
    struct share_session *session = session_enter(&fetch->base.share->groups, req, request);
    if (session == NULL) {
        finish(fetch);
        return;
    }
    size_t budget = ACKNOWLEDGED_MAX;
    for (size_t i = 0; i < request->topic_count; i++) {
        acknowledge_topic(fetch, session, &request->topics[i], &budget);
        note_lease(fetch, session->member->group->id,
                   share_authz_find(req, request->topics[i].topic_id));
    }
    if (request->share_session_epoch == SHARE_EPOCH_CLOSE) {
        session_close(session, QUEUE_LEFT);
    } else if (req->header->api_key == API_SHARE_FETCH) {
        continue_session(fetch, session);
    }
    if (fetch->syncs_open == 0) {
        take_or_park(fetch);
    }
}

/* On the loop. */

static void dispatch(struct queue_request *req)
{
    fetch_of(req)->has_room = request_ctx_has_room(req->ctx);
    queue_request_on_pipelined(req, unpark);
    queue_request_dispatch(req, serve_request, queue_request_respond);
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

static void on_admitted(struct queue_request *req)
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
    write_response(fetch);
    queue_request_respond(req);
}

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
    queue_request_admit(&fetch->base.req, request.group_id, on_admitted);
}
