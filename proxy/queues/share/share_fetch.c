/*
 * ShareFetch and ShareAcknowledge: settle the acknowledgements, wait until the store has them, then
 * take records or park. The steps stand here in reverse.
 */
#include <utlist.h>

#include "proxy/queues/share/acks.h"
#include "proxy/queues/share/session.h"
#include "proxy/queues/share/share_internal.h"
#include "proxy/queues/share/share_response.h"
#include "proxy/queues/share/topic_authz.h"

enum {
    ANSWER_BYTES_MAX = 8 << 20,
    ANSWER_RECORDS_MAX = 10000,
    ACKNOWLEDGED_MAX = 1 << 20,
    PARK_MS_MAX = 5000,
    /* For a fetch that has an error to report, or that there is work beside: some clients ask one
     * broker at a time. Not 0, or they would spin. */
    BRIEF_PARK_MS = 50,
    REFUSAL_THROTTLE_MS = 500, /* clients repeat a refused fetch at once */
};

struct share_fetch_req {
    struct share_call c;
    struct share_request request;
    struct share_response head;
    struct share_builder parcel;
    bool has_room; /* in limits.memory, for records */

    struct session_fetch guest;
    struct share_session *session; /* NULL once it is to take no records */
    size_t syncs_open;
    struct runner_timer *timer; /* while it is parked */
    uint64_t deadline_ms;
};

/* The store's word on one topic's acknowledgements, whose outcomes are a run of parcel items. */
struct sync {
    struct share_fetch_req *fetching;
    struct share_queue *supply;
    const struct share_topic *topic;
    size_t first_item;
};

static struct share_fetch_req *fetching_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct share_fetch_req, c.call);
}

static struct share_fetch_req *fetching_at(struct delayed_fetch *spot)
{
    return CONTAINER_OF(CONTAINER_OF(spot, struct session_topic, spot)->session->guest,
                        struct share_fetch_req, guest);
}

static void write_answer(struct share_fetch_req *f)
{
    struct queue_request *call = &f->c.call;
    f->head.error_code = call->error_code;
    queue_request_expect_answer(call, 0); /* the parcel reserves the rest */
    share_builder_write(&f->parcel, f->head, call->header->api_key, call->header->version,
                        &call->answer);
}

static void finish(struct share_fetch_req *f)
{
    if (f->session != NULL) {
        session_see_off(f->session);
    }
    runner_timer_free(f->timer);
    write_answer(f);
    queue_request_return(&f->c.call);
}

static void dismiss(struct session_fetch *guest)
{
    struct share_fetch_req *f = CONTAINER_OF(guest, struct share_fetch_req, guest);
    f->session = NULL;
    if (f->syncs_open == 0) {
        finish(f);
    }
}

static void hurry(struct queue_request *call)
{
    struct share_fetch_req *f = fetching_of(call);
    if (f->session != NULL) {
        session_see_off(f->session);
        dismiss(&f->guest);
    }
}

/* Taking records. */

static size_t within(int32_t asked, size_t most)
{
    return asked <= 0 ? 0 : (size_t)asked < most ? (size_t)asked : most;
}

/* The first record always fits. The topic that was served first goes last the next time. */
static bool take_records(struct share_fetch_req *f)
{
    size_t most = f->has_room ? within(f->request.max_records, ANSWER_RECORDS_MAX) : 0;
    size_t room = within(f->request.max_bytes, ANSWER_BYTES_MAX);
    size_t count = 0;
    struct session_topic *first = NULL;
    struct session_topic *interest;
    DL_FOREACH (f->session->interests, interest) {
        struct queue_filter sieve = session_topic_sieve(interest);
        struct queue_delivery taken;
        while (
            interest->hand != NULL && count < most &&
            acquired_take(interest->hand, interest, &sieve, count > 0 ? room : SIZE_MAX, &taken)) {
            share_builder_deliver(&f->parcel, interest->topic_id,
                                  acquired_partition_of(interest->hand, taken.record), &taken);
            room -= taken.record->size < room ? taken.record->size : room;
            first = count++ == 0 ? interest : first;
        }
    }
    if (first != NULL) {
        DL_DELETE(f->session->interests, first);
        DL_APPEND(f->session->interests, first);
    }
    return count > 0;
}

static void on_deadline(void *context)
{
    (void)take_records(context);
    finish(context);
}

static void park_for(struct share_fetch_req *f, uint64_t most_ms)
{
    uint64_t deadline_ms = runner_now_ms(f->c.call.doorway->runner) + most_ms;
    if (deadline_ms < f->deadline_ms) {
        f->deadline_ms = deadline_ms;
        runner_timer_set(f->timer, most_ms);
    }
}

static bool on_offer(struct delayed_fetch *spot)
{
    struct share_fetch_req *f = fetching_at(spot);
    bool took = take_records(f);
    if (took) {
        finish(f);
    }
    return took;
}

static void on_passed_over(struct delayed_fetch *spot)
{
    park_for(fetching_at(spot), BRIEF_PARK_MS);
}

static void take_or_park(struct share_fetch_req *f)
{
    if (f->session == NULL || take_records(f) || f->request.max_wait_ms <= 0) {
        finish(f);
        return;
    }
    f->timer = runner_timer_new(f->c.call.doorway->runner, on_deadline, f);
    f->deadline_ms = UINT64_MAX;
    park_for(f, within(f->request.max_wait_ms, PARK_MS_MAX));
    struct session_topic *interest;
    DL_FOREACH (f->session->interests, interest) {
        if (interest->hand == NULL || runner_has_work(interest->hand->supply->queue)) {
            park_for(f, BRIEF_PARK_MS);
        }
        if (interest->hand != NULL) {
            interest->spot = (struct delayed_fetch){.offer = on_offer, .pass_over = on_passed_over};
            delayed_fetch_move(&interest->spot, &interest->hand->supply->line);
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
    struct share_fetch_req *f = sync->fetching;
    for (size_t i = 0; !durable && i < sync->topic->partition_count; i++) {
        if (sync->topic->partitions[i].batch_count > 0) {
            fail_acks(&f->parcel.items[sync->first_item + i].outcome, ERROR_KAFKA_STORAGE_ERROR,
                      "holdfast could not store this, and may deliver the records again");
        }
    }
    share_queue_release(sync->supply);
    if (--f->syncs_open == 0) {
        take_or_park(f);
    }
}

static void settle_topic(struct share_fetch_req *f, const struct share_session *session,
                         const struct share_topic *topic, size_t *budget)
{
    int16_t denial = share_authz_find(&f->c.call, topic->topic_id)->error_code;
    struct acquired *hand = session_find_hand(session, topic->topic_id);
    size_t first_item = f->parcel.count;
    bool has_settled = false;
    for (size_t i = 0; i < topic->partition_count; i++) {
        const struct share_partition *p = &topic->partitions[i];
        struct share_builder_item *item =
            share_builder_add(&f->parcel, topic->topic_id, p->partition_index);
        if (p->batch_count == 0) {
            continue;
        }
        const char *mistake = acks_find_mistake(p, f->request.is_renew_ack, budget);
        if (denial != ERROR_NONE) {
            fail_acks(&item->outcome, denial, NULL);
        } else if (mistake != NULL) {
            fail_acks(&item->outcome, ERROR_INVALID_REQUEST, mistake);
        } else if (acks_apply(p, hand)) {
            has_settled = true;
        } else {
            fail_acks(&item->outcome, ERROR_INVALID_RECORD_STATE,
                      "this member does not hold all of these records: its lease may have run out");
        }
    }
    if (has_settled) {
        acquired_tidy(hand);
        struct sync *sync = arena_array(&f->c.call.arena, 1, sizeof *sync);
        *sync = (struct sync){f, hand->supply, topic, first_item};
        hand->supply->references++;
        f->syncs_open++;
        runner_sync(hand->supply->queue, on_synced, sync);
    }
}

/* The session. */

static void note_lease(struct share_fetch_req *f, const char *group,
                       const struct authorized_topic *sight)
{
    const struct queue_settings *settings = &request_ctx_settings(f->c.call.exchange)->queues;
    int32_t lease_ms = (int32_t)queue_rule_find(settings, group, sight->name)->lease_ms;
    int32_t *told_ms = &f->head.acquisition_lock_timeout_ms;
    *told_ms = *told_ms == 0 || lease_ms < *told_ms ? lease_ms : *told_ms;
}

/* False when the session has a topic whose right this connection has not shown. */
static bool follow_rights(struct share_fetch_req *f, struct share_session *session)
{
    struct session_topic *interest;
    DL_FOREACH (session->interests, interest) {
        const struct authorized_topic *sight = share_authz_find(&f->c.call, interest->topic_id);
        if (sight == NULL) {
            return false;
        }
        if (sight->error_code != ERROR_NONE) {
            session_topic_detach(interest, QUEUE_RECALLED);
        } else if (interest->hand == NULL) {
            session_topic_attach(interest, sight->name);
        }
        for (size_t i = 0; interest->hand == NULL && i < interest->partition_count; i++) {
            share_builder_add(&f->parcel, interest->topic_id, interest->partitions[i])
                ->outcome.error_code = sight->error_code;
        }
        note_lease(f, session->sharer->team->id, sight);
    }
    return true;
}

static void continue_session(struct share_fetch_req *f, struct share_session *session)
{
    struct queue_request *call = &f->c.call;
    if (!session_update(session, &f->request)) {
        metric_add(f->c.share->teams.refusals, 1);
        call->error_code = ERROR_SHARE_SESSION_LIMIT_REACHED;
    } else if (!follow_rights(f, session)) {
        call->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
    }
    if (call->error_code != ERROR_NONE) {
        f->head.throttle_time_ms = REFUSAL_THROTTLE_MS;
        session_close(session, QUEUE_RECALLED);
    } else if (f->request.max_records > 0) {
        f->guest.dismiss = dismiss;
        f->session = session;
        session->guest = &f->guest;
    }
}

static void serve_request(struct queue_request *call)
{
    struct share_fetch_req *f = fetching_of(call);
    const struct share_request *request = &f->request;
    struct share_session *session = session_enter(&f->c.share->teams, call, request);
    if (session == NULL) {
        finish(f);
        return;
    }
    size_t budget = ACKNOWLEDGED_MAX;
    for (size_t i = 0; i < request->topic_count; i++) {
        settle_topic(f, session, &request->topics[i], &budget);
        note_lease(f, session->sharer->team->id,
                   share_authz_find(call, request->topics[i].topic_id));
    }
    if (request->share_session_epoch == SHARE_EPOCH_CLOSE) {
        session_close(session, QUEUE_LEFT);
    } else if (call->header->api_key == API_SHARE_FETCH) {
        continue_session(f, session);
    }
    if (f->syncs_open == 0) {
        take_or_park(f);
    }
}

/* On the loop. */

static void visit(struct queue_request *call)
{
    fetching_of(call)->has_room = request_ctx_has_room(call->exchange);
    queue_request_on_crowded(call, hurry);
    queue_request_visit(call, serve_request, queue_request_answer);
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

static void on_admitted(struct queue_request *call)
{
    struct share_fetch_req *f = fetching_of(call);
    const char *mistake = find_mistake(&f->request, call->header->api_key);
    if (call->error_code == ERROR_NONE && mistake == NULL) {
        share_authz_renew(call, &f->request, visit);
        return;
    }
    if (call->error_code == ERROR_NONE) {
        call->error_code = ERROR_INVALID_REQUEST;
        f->head.error_message = slice_of(mistake);
    } else if (call->error_code == ERROR_COORDINATOR_LOAD_IN_PROGRESS) {
        call->error_code = ERROR_SHARE_SESSION_NOT_FOUND;
    }
    f->head.throttle_time_ms = REFUSAL_THROTTLE_MS;
    write_answer(f);
    queue_request_answer(call);
}

void share_fetch(struct share *share, struct request_ctx *e)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    struct reader r = request_ctx_reader(e);
    struct reader start = r;
    if (share_keeper(share, e, reader_nullable_string(&start)) != SERVED_BY_HOLDFAST) {
        share_relay(e);
        return;
    }
    struct share_request request;
    if (!(header->api_key == API_SHARE_FETCH ? share_fetch_request_decode
                                             : share_acknowledge_request_decode)(
            &r, header->version, request_ctx_arena(e), &request)) {
        request_ctx_abort_malformed(e, &r);
        return;
    }
    struct share_fetch_req *f = share_call_new(share, e, sizeof *f);
    f->request = request;
    f->c.call.founds = true;
    queue_request_admit(&f->c.call, request.group_id, on_admitted);
}
