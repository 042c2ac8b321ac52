#include "proxy/queues/share/delayed_share_fetch.h"

#include <utlist.h>

#include "base/bounds.h"
#include "proxy/queues/common/client_library.h"

enum {
    RESPONSE_BYTES_MAX = 8 << 20,
    RESPONSE_RECORDS_MAX = 10000,
    PARK_MS_MAX = 5000,
    /* For a fetch that has an error to report, or whose queue has records only in other brokers'
     * partitions. Not 0, or clients would spin. */
    BRIEF_PARK_MS = 50,
};

static bool acquire_records(struct share_fetch_req *fetch);
static void park(struct share_fetch_req *fetch);
static void on_deadline(void *context);
static void complete(struct share_fetch_req *fetch);

static size_t within(int32_t asked, size_t most)
{
    return asked <= 0 ? 0 : smaller((size_t)asked, most);
}

void delayed_share_fetch_begin(struct share_fetch_req *fetch)
{
    bool has_records = fetch->session != NULL && acquire_records(fetch);
    if (has_records || fetch->session == NULL || fetch->request.max_wait_ms <= 0) {
        complete(fetch);
    } else {
        park(fetch);
    }
}

/* What a response has been given so far. */
struct acquiring {
    struct share_fetch_req *fetch;
    size_t count;
    size_t room_bytes;
    size_t payload_bytes;
    const struct record *last;
};

/* The first record always fits. */
static void acquire_up_to(struct acquiring *a, struct session_topic *topic,
                          struct queue_filter *filter, size_t count)
{
    struct queue_delivery taken;
    while (a->count < count &&
           acquired_take(topic->acquired, topic, filter,
                         (struct queue_room){count - a->count, a->room_bytes, a->count == 0},
                         &taken)) {
        share_builder_deliver(&a->fetch->builder, topic->topic_id,
                              acquired_partition_of(topic->acquired, taken.record), &taken);
        a->room_bytes -= smaller(taken.record->size, a->room_bytes);
        a->payload_bytes += record_run_payload_bytes(taken.record);
        a->last = taken.record;
        a->count += record_run_count(taken.record);
    }
}

/* As at a broker, a consumer may get more than it asked for, so that its last batch is whole. But
 * only one that is quick about them does, or idle consumers would wait for it. */
static void acquire_topic(struct acquiring *a, struct session_topic *topic, size_t most)
{
    size_t before = a->count;
    size_t limit = before + smaller(acquired_room(topic->acquired), RESPONSE_RECORDS_MAX - before);
    struct queue_filter filter = session_topic_filter(topic);
    acquire_up_to(a, topic, &filter, smaller(most, limit));
    if (a->count == before) {
        return;
    }
    if (a->count == most && a->last->batch != NULL &&
        a->fetch->request.share_acquire_mode == SHARE_ACQUIRE_BATCH_OPTIMIZED) {
        size_t rest = (size_t)(a->last->batch->last_offset - a->last->offset - a->last->following);
        if (rest <= batch_limit_extra_records(&topic->acquired->batch_limit)) {
            acquire_up_to(a, topic, &filter, smaller(most + rest, limit));
        }
    }
    acquired_note_sent(topic->acquired);
}

/* The topic that was served first goes last the next time. */
static bool acquire_records(struct share_fetch_req *fetch)
{
    size_t quota_bytes = queue_request_quota_room(&fetch->base.req);
    bool has_room = fetch->has_room && quota_bytes > 0;
    size_t most = has_room ? within(fetch->request.max_records, RESPONSE_RECORDS_MAX) : 0;
    struct acquiring a = {fetch, .room_bytes = within(fetch->request.max_bytes,
                                                      smaller(quota_bytes, RESPONSE_BYTES_MAX))};
    struct session_topic *first = NULL;
    struct session_topic *topic;
    DL_FOREACH (fetch->session->topics, topic) {
        if (topic->acquired != NULL) {
            acquire_topic(&a, topic, most);
        }
        first = first == NULL && a.count > 0 ? topic : first;
    }
    if (first != NULL) {
        DL_DELETE(fetch->session->topics, first);
        DL_APPEND(fetch->session->topics, first);
        fetch->session->member->redirections = 0;
    }
    queue_request_quota_charge(&fetch->base.req, a.payload_bytes);
    return a.count > 0;
}

static void limit_wait(struct share_fetch_req *fetch, uint64_t most_ms)
{
    uint64_t deadline_ms = runner_now_ms(fetch->base.req.frontend->runner) + most_ms;
    if (deadline_ms < fetch->deadline_ms) {
        fetch->deadline_ms = deadline_ms;
        runner_timer_set(fetch->timer, most_ms);
    }
}

/* The records are at other brokers. A member that asks one at a time is sent on at once, and waits
 * a millisecond longer for each round of them that it has made in vain. */
static void redirect(struct share_fetch_req *fetch)
{
    struct share_member *member = fetch->session->member;
    const struct share_session *session;
    unsigned others = 0;
    DL_FOREACH (member->sessions, session) {
        others += session != fetch->session;
    }
    struct slice software = slice_of(fetch->base.req.peer->software);
    bool goes_on = client_library_of(software, SLICE_NULL).asks_brokers_in_turn;
    size_t rounds = member->redirections++ / (others + 1);
    limit_wait(fetch, goes_on ? smaller(rounds, BRIEF_PARK_MS) : BRIEF_PARK_MS);
}

/* Waits for a record of any of the session's queues, or for the deadline. */
static void park(struct share_fetch_req *fetch)
{
    fetch->timer = runner_timer_new(fetch->base.req.frontend->runner, on_deadline, fetch);
    fetch->deadline_ms = UINT64_MAX;
    limit_wait(fetch, within(fetch->request.max_wait_ms, PARK_MS_MAX));
    bool has_work = false;
    struct session_topic *topic;
    DL_FOREACH (fetch->session->topics, topic) {
        struct queue_handle *handle =
            topic->acquired != NULL ? topic->acquired->worker.handle : NULL;
        if (handle == NULL) {
            limit_wait(fetch, BRIEF_PARK_MS);
        } else {
            has_work |= runner_has_work(handle->queue);
            delayed_fetch_move(&topic->delayed, &handle->fetches.idle);
        }
    }
    if (has_work) {
        redirect(fetch);
    }
}

static bool on_offer(struct delayed_fetch *delayed)
{
    struct share_fetch_req *fetch =
        CONTAINER_OF(delayed, struct session_topic, delayed)->session->fetch;
    bool has_records = acquire_records(fetch);
    if (has_records) {
        complete(fetch);
    }
    return has_records;
}

static void on_passed_over(struct delayed_fetch *delayed)
{
    struct session_topic *topic = CONTAINER_OF(delayed, struct session_topic, delayed);
    struct queue_handle *handle = topic->acquired->worker.handle;
    if (runner_has_work(handle->queue)) {
        redirect(topic->session->fetch);
    } else {
        delayed_fetch_move(delayed, &handle->fetches.idle);
    }
}

const struct delayed_fetch_ops delayed_share_fetch_ops = {on_offer, on_passed_over, NULL};

/* Only once the fetch has waited, because clients repeat a failed one at once. They report this
 * error and outlive it. A refusal also comes with the member's next heartbeat. */
static void report_troubles(struct share_fetch_req *fetch)
{
    struct session_topic *topic;
    DL_FOREACH (fetch->session->topics, topic) {
        if (topic->acquired != NULL && topic->partition_count > 0 &&
            runner_trouble(topic->acquired->worker.handle->queue, NULL) != RUNNER_TROUBLE_NONE) {
            share_builder_add(&fetch->builder, topic->topic_id, topic->partitions[0])
                ->outcome.error_code = ERROR_UNKNOWN_SERVER_ERROR;
        }
    }
}

static void on_deadline(void *context)
{
    (void)acquire_records(context);
    report_troubles(context);
    complete(context);
}

static void leave_session(struct share_fetch_req *fetch)
{
    if (fetch->session != NULL) {
        struct session_topic *topic;
        DL_FOREACH (fetch->session->topics, topic) {
            delayed_fetch_move(&topic->delayed, NULL);
        }
        fetch->session->fetch = NULL;
        fetch->session = NULL;
    }
}

void delayed_share_fetch_cancel(struct share_fetch_req *fetch)
{
    if (fetch != NULL && fetch->timer != NULL) {
        complete(fetch);
    } else if (fetch != NULL) {
        leave_session(fetch); /* it completes once the store has its acknowledgements */
    }
}

static void complete(struct share_fetch_req *fetch)
{
    leave_session(fetch);
    runner_timer_free(fetch->timer);
    share_fetch_write_response(fetch);
    queue_request_return(&fetch->base.req);
}

void share_fetch_write_response(struct share_fetch_req *fetch)
{
    struct queue_request *req = &fetch->base.req;
    fetch->head.error_code = req->error_code;
    fetch->builder.compressor = &req->frontend->compressor;
    fetch->builder.refs = &req->refs;
    queue_request_reserve_response(req, 0); /* the builder reserves the rest */
    share_builder_write(&fetch->builder, fetch->head, req->header->api_key, req->header->version,
                        &req->response);
}
