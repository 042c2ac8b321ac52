/*
 * Fetches. One below a lane's end is served the same deliveries again, because a lost answer, a
 * seek and a resumed pause all look alike. One with nothing to serve is parked.
 *
 * Limits  An answer holds 8 MiB, or one larger record. A fetch is parked for 5 s at most.
 *         While limits.memory has no room, answers are empty and deliveries wait in their lanes.
 */
#include "base/wire/fetch.h"

#include "base/wire/records/record_batch_writer.h"
#include "proxy/queues/lanes/lanes_internal.h"

enum {
    ANSWER_BYTES_MAX = 8 << 20,
    ORIGIN_BYTES = 128, /* what the origin headers add to a record, at most */
    LANE_BYTES = 384,   /* what an answer has beside a lane's records, with its topic's name */
    NUMBER_TEXT_SIZE = 24,

    LANES_PER_TOPIC_MAX = 2, /* a worker's own, and one that it is giving up */
    LANES_MAX = LANES_PER_TOPIC_MAX * QUEUE_TOPICS_MAX,

    PARK_MS_MAX = 5000,
    LANELESS_PARK_MS_MAX = 500, /* some clients rejoin only once their fetch has ended */
    SHARED_PARK_MS_MAX = 100,
    CROWDED_PARK_MS = 5, /* not 0, or two fetchers on one connection would chase each other */
    STRAY_MS = 5000,
};

struct want {
    struct waiter waiter;
    struct fetch_req *fetching;
    struct uuid id;
    struct partition_entry *entry;
    struct buffer records;
};

struct fetch_req {
    struct lane_call c;
    struct fetch_request request;
    int16_t session_error;
    bool has_room;
    struct want *wants;
    size_t want_count;
    struct runner_timer *timer;
    uint64_t start_ms;
    uint64_t park_ms;
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t at_least_zero(int32_t value)
{
    return value > 0 ? (uint64_t)value : 0;
}

/* Fetch names no group to check a right on, so a lane serves only its worker's principal. */
static struct lane_assignment *lane_owner(const struct want *want)
{
    const struct lane_call *c = &want->fetching->c;
    struct lane_assignment *grant =
        lane_assignment_find(&c->lanes->roster.grants, want->id, want->entry->index);
    bool is_open = want->entry->error_code == ERROR_NONE;
    return is_open && grant != NULL && grant->principal == c->call.principal ? grant : NULL;
}

/* An offset of an earlier grant comes from the lane's former owner, which gets nothing. An error
 * would make it reset its position, and run the new owner's records. Far smaller offsets are a
 * worker's way to say "from the start". */
static bool is_stray(const struct want *want, const struct lane_assignment *grant)
{
    return want->entry->offset >= LANE_ASSIGNMENT_DEAD_OFFSET &&
           want->entry->offset < grant->lane.base;
}

static struct lane_assignment *lane_assignment_of(const struct want *want)
{
    struct lane_assignment *grant = lane_owner(want);
    return grant != NULL && !is_stray(want, grant) ? grant : NULL;
}

/* snprintf would take as long as all the rest of a delivery. */
static inline struct record_header number_header(const char *name, int64_t value,
                                                 uint8_t text[NUMBER_TEXT_SIZE])
{
    size_t at = NUMBER_TEXT_SIZE;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        text[--at] = (uint8_t)('0' + rest % 10);
    } while ((rest /= 10) > 0);
    if (value < 0) {
        text[--at] = '-';
    }
    return (struct record_header){slice_of(name), {&text[at], NUMBER_TEXT_SIZE - at}};
}

static void add_delivery(struct batch_writer *batch, const struct delivery *delivery)
{
    const struct record *record = delivery->held.record;
    uint8_t texts[3][NUMBER_TEXT_SIZE];
    const struct record_header origin[] = {
        number_header("holdfast-partition", record->partition, texts[0]),
        number_header("holdfast-offset", record->offset, texts[1]),
        number_header("holdfast-deliveries", delivery->held.deliveries, texts[2]),
    };
    batch_writer_add(batch, delivery->offset, record, origin, COUNT_OF(origin));
}

static size_t room_for(const struct want *want, size_t answer_bytes)
{
    size_t limit = smaller(at_least_zero(want->fetching->request.max_bytes), ANSWER_BYTES_MAX);
    return smaller(at_least_zero(want->entry->max_bytes), limit - smaller(answer_bytes, limit));
}

/* As at a broker, the first record of an answer goes whatever its size. */
static void fill(struct want *want, struct lane_assignment *grant, size_t answer_bytes)
{
    struct batch_writer batch = batch_writer_start(&want->records);
    size_t room = room_for(want, answer_bytes);
    for (int64_t offset = want->entry->offset; offset <= grant->lane.end;) {
        size_t max_bytes = room - smaller(want->records.size + ORIGIN_BYTES, room);
        max_bytes = answer_bytes + want->records.size == 0 ? SIZE_MAX : max_bytes;
        const struct delivery *delivery = lane_seek(&grant->lane, offset);
        delivery = delivery != NULL ? delivery : lane_assignment_take(grant, max_bytes);
        if (delivery == NULL || delivery->held.record->size > max_bytes ||
            !batch_writer_reaches(&batch, delivery->offset)) {
            break;
        }
        add_delivery(&batch, delivery);
        offset = delivery->offset + 1;
    }
    batch_writer_finish(&batch);
}

/* Returns whether there is anything to tell. */
static bool collect(struct fetch_req *f)
{
    size_t answer_bytes = 0;
    bool has_error = false;
    for (size_t i = 0; i < f->want_count; i++) {
        struct want *want = &f->wants[i];
        struct partition_entry *entry = want->entry;
        struct lane_assignment *grant = lane_assignment_of(want);
        entry->high_watermark = entry->offset;
        if (grant != NULL && f->has_room) {
            fill(want, grant, answer_bytes);
            answer_bytes += want->records.size;
            entry->records = buffer_slice(&want->records);
        }
        if (grant != NULL) {
            entry->high_watermark = grant->lane.end;
        }
        has_error |= entry->error_code != ERROR_NONE;
    }
    return answer_bytes > 0 || has_error;
}

static void unpark(void *context)
{
    struct fetch_req *f = context;
    runner_timer_free(f->timer);
    for (size_t i = 0; i < f->want_count; i++) {
        waiter_cancel(&f->wants[i].waiter);
    }
    (void)collect(f);
    queue_request_return(&f->c.call);
}

static void on_wake(struct waiter *waiter)
{
    unpark(CONTAINER_OF(waiter, struct want, waiter)->fetching);
}

static void serve_hurry(struct queue_request *call)
{
    struct fetch_req *f = CONTAINER_OF(call, struct fetch_req, c.call);
    uint64_t parked_ms = runner_now_ms(call->doorway->runner) - f->start_ms;
    uint64_t park_ms = smaller(f->park_ms, CROWDED_PARK_MS);
    runner_timer_set(f->timer, park_ms - smaller(parked_ms, park_ms));
}

/* A client that fetches and commits on one connection may not send the commit until the fetch has
 * ended. It is then kept waiting for a small part of the time that its job has taken. */
static uint64_t park_limit_ms(const struct fetch_req *f, const struct lane_assignment *grant)
{
    if (grant == NULL || grant->state != LANE_ASSIGNMENT_ACTIVE) {
        return LANELESS_PARK_MS_MAX;
    }
    if (grant->coordinator->caller == f->c.call.caller && grant->lane.held > 0) {
        return smaller(1 + (f->start_ms - grant->sent_ms) / 8, SHARED_PARK_MS_MAX);
    }
    return PARK_MS_MAX;
}

static void park(struct fetch_req *f)
{
    f->park_ms = smaller(at_least_zero(f->request.max_wait_ms), PARK_MS_MAX);
    for (size_t i = 0; i < f->want_count; i++) {
        struct want *want = &f->wants[i];
        struct lane_assignment *grant = lane_assignment_of(want);
        grant = f->has_room ? grant : NULL;
        f->park_ms = smaller(f->park_ms, park_limit_ms(f, grant));
        if (grant != NULL) {
            want->waiter = (struct waiter){.wake = on_wake, .room_bytes = room_for(want, 0)};
            lane_assignment_wait(grant, &want->waiter);
        }
    }
    f->timer = runner_timer_new(f->c.call.doorway->runner, unpark, f);
    runner_timer_set(f->timer, f->park_ms);
}

static void check_position(struct fetch_req *f, struct want *want)
{
    struct lane_assignment *grant = lane_owner(want);
    if (grant == NULL) {
        return;
    }
    if (want->entry->offset > grant->lane.end) {
        want->entry->error_code = ERROR_OFFSET_OUT_OF_RANGE;
    } else if (!is_stray(want, grant)) {
        grant->was_fetched = true;
        close_watch_move(&grant->fetcher, f->c.call.caller);
    } else if (!grant->was_fetched && f->start_ms - grant->start_ms > STRAY_MS) {
        /* The owner itself may have kept its position from an earlier grant of this lane. */
        lane_assignment_recall(grant, "the worker fetches from an old position");
    }
}

static void serve_fetch(struct queue_request *call)
{
    struct fetch_req *f = CONTAINER_OF(call, struct fetch_req, c.call);
    f->start_ms = runner_now_ms(call->doorway->runner);
    for (size_t i = 0; i < f->want_count; i++) {
        check_position(f, &f->wants[i]);
    }
    if (collect(f) || f->request.max_wait_ms <= 0) {
        queue_request_return(call);
    } else {
        park(f);
    }
}

static void answer(struct queue_request *call)
{
    struct fetch_req *f = CONTAINER_OF(call, struct fetch_req, c.call);
    struct fetch_response response = {.error_code = f->session_error};
    if (f->session_error == ERROR_NONE) {
        topic_list_fail(&f->request.list, call->error_code);
        response.list = f->request.list;
    }
    /* Other answers may have taken the room since this one was begun. */
    for (size_t i = 0; i < f->want_count && !request_ctx_has_room(call->exchange); i++) {
        f->wants[i].entry->records = slice_of("");
    }
    size_t size = 0;
    for (size_t i = 0; i < f->want_count; i++) {
        size += f->wants[i].entry->records.size + LANE_BYTES;
    }
    queue_request_expect_answer(call, size);
    fetch_response_encode(&response, call->header->version, &call->answer);
    for (size_t i = 0; i < f->want_count; i++) {
        buffer_fini(&f->wants[i].records);
    }
    queue_request_answer(call);
}

/* Returns false for a client that reads lanes as it would partitions, without a group. */
static bool list_wants(struct fetch_req *f)
{
    struct topic_list *list = &f->request.list;
    size_t count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        count += list->topics[i].partition_count;
        if (list->topics[i].partition_count > LANES_PER_TOPIC_MAX || count > LANES_MAX) {
            lanes_report(&f->c, "a queue topic must be read by subscribing to it in a group",
                         SLICE_NULL, f->c.names[i].text);
            return false;
        }
    }
    f->wants = arena_array(&f->c.call.arena, count, sizeof *f->wants);
    for (size_t i = 0; i < list->topic_count; i++) {
        for (size_t j = 0; j < list->topics[i].partition_count; j++) {
            f->wants[f->want_count++] = (struct want){
                .fetching = f,
                .id = f->c.names[i].id,
                .entry = &list->topics[i].partitions[j],
            };
        }
    }
    return true;
}

static void visit(struct queue_request *call)
{
    if (call->error_code == ERROR_NONE) {
        CONTAINER_OF(call, struct fetch_req, c.call)->has_room =
            request_ctx_has_room(call->exchange);
        queue_request_on_crowded(call, serve_hurry);
    }
    queue_request_visit(call, serve_fetch, answer);
}

static void route(struct queue_request *call)
{
    struct fetch_req *f = CONTAINER_OF(call, struct fetch_req, c.call);
    if (!topic_authz_are_queues(&f->c)) {
        queue_request_pass(call);
        return;
    }
    if (f->request.session_epoch > 0) {
        /* The broker's session, from an earlier subscription. The client then asks in full. */
        f->session_error = ERROR_FETCH_SESSION_ID_NOT_FOUND;
        call->error_code = f->session_error;
    } else if (call->header->version < FETCH_RECORD_BATCH_VERSION) {
        lanes_report(&f->c, "a worker must speak the protocol of Kafka 0.11 or later", SLICE_NULL,
                     f->c.names[0].text);
        call->error_code = ERROR_UNSUPPORTED_VERSION;
    } else if (!call->doorway->is_open) {
        call->error_code = ERROR_NOT_LEADER_OR_FOLLOWER;
    } else if (!list_wants(f)) {
        call->error_code = ERROR_INVALID_TOPIC_EXCEPTION;
    }
    lanes_place(&f->c, &f->request.list, (struct route_key){0}, visit);
}

bool lanes_fetch(struct lanes *lanes, struct request_ctx *e)
{
    struct fetch_request request;
    struct reader r = request_ctx_reader(e);
    if (!fetch_request_decode(&r, request_ctx_request(e)->header.version, request_ctx_arena(e),
                              &request)) {
        request_ctx_abort_malformed(e, &r);
        return true;
    }
    struct fetch_req *f = lane_call_new(lanes, e, sizeof *f);
    f->request = request;
    topic_authz_resolve_list(&f->c, &f->request.list, TOPIC_AUTHZ_UNTIL_ORDINARY, route);
    return true;
}
