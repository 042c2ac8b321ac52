/*
 * Fetch on lanes. A fetch below a lane's end is served the same deliveries again, because a lost
 * response, a seek and a resumed pause all look alike, until acknowledge.c sees one repeat. A fetch
 * with nothing to serve is parked.
 *
 *     lanes_fetch  loop    decodes, and finds out which topics are queues that the client may read
 *     route        loop    refuses a bad request, and routes to the lane's owner
 *     dispatch     loop    passes the request to the runner's thread
 *     serve_fetch  runner  collects records, or parks the request until `complete` does
 *     respond      loop    encodes the response
 *
 * Limits  A response holds 8 MiB, or one larger record. A fetch is parked for 5 s at most.
 *         While limits.memory has no room, responses are empty and deliveries wait in their lanes.
 */
#include "base/wire/fetch.h"

#include "base/bounds.h"
#include "base/shared_arena.h"
#include "proxy/queues/lanes/lane_records.h"
#include "proxy/queues/lanes/lanes_internal.h"

enum {
    RESPONSE_BYTES_MAX = 8 << 20,
    LANE_BYTES = 384,  /* what a response has beside a lane's records, with its topic's name */
    RESERVE_PART = 16, /* a lane's next response may be larger by so much without being moved */

    LANES_PER_TOPIC_MAX = 2, /* a worker's own, and one that it is giving up */
    LANES_MAX = LANES_PER_TOPIC_MAX * QUEUE_TOPICS_MAX,

    PARK_MS_MAX = 5000,
    LANELESS_PARK_MS_MAX = 500, /* some clients rejoin only once their fetch has ended */
    SHARED_PARK_MS_MAX = 100,
    PIPELINED_PARK_MS = 5, /* not 0, or two fetchers on one connection would chase each other */
    RETRYING_PARK_MS = 10,
    STRAY_MS = 5000,
};

struct fetch_partition {
    struct parked_fetch parked;
    struct fetch_req *fetch;
    struct uuid id;
    struct partition_entry *entry;
    struct slice records;
    struct shared_arena *memory; /* of those, or NULL */
    bool follows_seek;
};

struct fetch_req {
    struct lanes_request base;
    struct fetch_request request;
    int16_t session_error;
    bool has_room;
    size_t quota_bytes;
    bool follows_loss; /* of the records in the connection's last response */
    struct fetch_partition *parts;
    size_t part_count;
    struct runner_timer *timer;
    uint64_t start_ms;
    uint64_t park_ms;
};

static uint64_t at_least_zero(int32_t value)
{
    return value > 0 ? (uint64_t)value : 0;
}

/* Fetch names no group to check a right on, so a lane serves only its worker's principal. */
static struct lane_assignment *lane_owner(const struct fetch_partition *part)
{
    const struct lanes_request *lanes_req = &part->fetch->base;
    struct lane_assignment *assignment =
        lane_assignment_find(&lanes_req->lanes->groups.assignments, part->id, part->entry->index);
    bool is_open = part->entry->error_code == ERROR_NONE;
    return is_open && assignment != NULL && assignment->principal == lanes_req->req.principal
               ? assignment
               : NULL;
}

/* An offset of an earlier assignment comes from the lane's former owner, which gets nothing. An
 * error would make it reset its position, and run the new owner's records. Far smaller offsets are
 * a worker's way to say "from the start". */
static bool is_stray(const struct fetch_partition *part, const struct lane_assignment *assignment)
{
    return part->entry->offset >= LANE_ASSIGNMENT_DEAD_OFFSET &&
           part->entry->offset < assignment->lane.base;
}

static struct lane_assignment *lane_assignment_of(const struct fetch_partition *part)
{
    struct lane_assignment *assignment = lane_owner(part);
    return assignment != NULL && !is_stray(part, assignment) ? assignment : NULL;
}

/* As at a broker, the first record of a response goes whatever its size. */
static struct queue_room room_left(const struct buffer *records, size_t room, size_t response_bytes)
{
    return (struct queue_room){SIZE_MAX, room - smaller(records->size, room),
                               response_bytes + records->size == 0};
}

static size_t room_for(const struct fetch_partition *part, size_t response_bytes)
{
    size_t limit = smaller(at_least_zero(part->fetch->request.max_bytes), RESPONSE_BYTES_MAX);
    limit = smaller(limit, part->fetch->quota_bytes);
    return smaller(at_least_zero(part->entry->max_bytes), limit - smaller(response_bytes, limit));
}

static void keep_records(struct fetch_partition *part, struct buffer *records)
{
    if (records->size == 0) {
        buffer_fini(records);
        return;
    }
    struct arena arena = {0};
    arena_adopt(&arena, records->data, records->capacity);
    CHECK(part->memory == NULL);
    part->memory = shared_arena_new(&arena);
    part->records = buffer_slice(records);
}

static void fill(struct fetch_partition *part, struct lane_assignment *assignment,
                 size_t response_bytes)
{
    struct buffer records = {0};
    struct batch_writer batch = batch_writer_start(&records);
    size_t room = room_for(part, response_bytes);
    for (int64_t offset = part->entry->offset; offset <= assignment->lane.end;) {
        struct queue_room left = room_left(&records, room, response_bytes);
        const struct delivery *delivery = lane_seek(&assignment->lane, offset);
        delivery = delivery != NULL ? delivery : lane_assignment_take(assignment, left);
        if (delivery != NULL && records.data == NULL) {
            (void)buffer_reserve(&records, assignment->likely_response_bytes);
        }
        int64_t end =
            delivery != NULL ? lane_records_write(&batch, delivery, offset, left) : offset;
        if (end == offset) {
            break;
        }
        offset = end;
        if (assignment->lane.served_end < offset) {
            assignment->lane.served_end = offset;
        }
    }
    if (records.size > 0) {
        assignment->likely_response_bytes = records.size + records.size / RESERVE_PART;
    }
    const struct queue_request *req = &part->fetch->base.req;
    bool has_codec = assignment->library.has_all_codecs &&
                     (batch.codec != CODEC_ZSTD || req->header->version >= FETCH_ZSTD_VERSION);
    batch.codec = batch.codec == CODEC_NONE || has_codec ? batch.codec : CODEC_GZIP;
    batch.compressor = &req->frontend->compressor;
    batch_writer_finish(&batch);
    keep_records(part, &records);
}

/* A client that fetches and commits on one connection may not send the commit until the fetch has
 * ended. It is then kept waiting for a small part of the time that its job has taken. */
static uint64_t park_limit_ms(const struct fetch_req *fetch,
                              const struct lane_assignment *assignment)
{
    if (assignment == NULL || assignment->state != LANE_ASSIGNMENT_ACTIVE) {
        return LANELESS_PARK_MS_MAX;
    }
    if (assignment->coordinator->conn == fetch->base.req.conn && assignment->lane.held > 0) {
        return smaller(1 + (fetch->start_ms - assignment->sent_ms) / 8, SHARED_PARK_MS_MAX);
    }
    return PARK_MS_MAX;
}

static queue_request_fn route, dispatch, serve_fetch, serve_unpark, respond;
static bool list_partitions(struct fetch_req *fetch);
static void check_position(struct fetch_req *fetch, struct fetch_partition *part);
static bool collect(struct fetch_req *fetch);
static void report_troubles(struct fetch_req *fetch);
static void park(struct fetch_req *fetch);
static void on_wake(struct parked_fetch *parked);
static void complete(void *context);

bool lanes_fetch(struct lanes *lanes, struct request_ctx *ctx)
{
    struct fetch_request request;
    struct reader r = request_ctx_reader(ctx);
    if (!fetch_request_decode(&r, request_ctx_request(ctx)->header.version, request_ctx_arena(ctx),
                              &request)) {
        request_ctx_abort_malformed(ctx, &r);
        return true;
    }
    struct fetch_req *fetch = lanes_request_new(lanes, ctx, sizeof *fetch);
    fetch->request = request;
    queue_topics_resolve_list(&fetch->base, &fetch->request.list, RESOLVE_UNTIL_ORDINARY, route);
    return true;
}

static void route(struct queue_request *req)
{
    struct fetch_req *fetch = CONTAINER_OF(req, struct fetch_req, base.req);
    if (!names_are_queues(&fetch->base)) {
        queue_request_pass(req);
        return;
    }
    if (fetch->request.session_epoch > 0) {
        /* The broker's session, from an earlier subscription. The client then asks in full. */
        fetch->session_error = ERROR_FETCH_SESSION_ID_NOT_FOUND;
        req->error_code = fetch->session_error;
    } else if (req->header->version < FETCH_RECORD_BATCH_VERSION) {
        lanes_report(&fetch->base, "a worker must speak the protocol of Kafka 0.11 or later",
                     SLICE_NULL, fetch->base.names[0].text);
        req->error_code = ERROR_UNSUPPORTED_VERSION;
    } else if (!req->frontend->is_open) {
        req->error_code = ERROR_NOT_LEADER_OR_FOLLOWER;
    } else if (!list_partitions(fetch)) {
        req->error_code = ERROR_INVALID_TOPIC_EXCEPTION;
    }
    lanes_route(&fetch->base, &fetch->request.list, (struct route_key){0}, dispatch);
}

/* Returns false for a client that reads lanes as it would partitions, without a group. */
static bool list_partitions(struct fetch_req *fetch)
{
    struct topic_list *list = &fetch->request.list;
    size_t count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        count += list->topics[i].partition_count;
        if (list->topics[i].partition_count > LANES_PER_TOPIC_MAX || count > LANES_MAX) {
            lanes_report(&fetch->base, "a queue topic must be read by subscribing to it in a group",
                         SLICE_NULL, fetch->base.names[i].text);
            return false;
        }
    }
    fetch->parts = arena_array(&fetch->base.req.arena, count, sizeof *fetch->parts);
    for (size_t i = 0; i < list->topic_count; i++) {
        for (size_t j = 0; j < list->topics[i].partition_count; j++) {
            fetch->parts[fetch->part_count++] = (struct fetch_partition){
                .fetch = fetch,
                .id = fetch->base.names[i].id,
                .entry = &list->topics[i].partitions[j],
            };
        }
    }
    return true;
}

static void dispatch(struct queue_request *req)
{
    if (req->error_code == ERROR_NONE) {
        struct fetch_req *fetch = CONTAINER_OF(req, struct fetch_req, base.req);
        fetch->has_room = request_ctx_has_room(req->ctx);
        fetch->follows_loss = req->conn->has_dropped_records;
        queue_request_on_pipelined(req, serve_unpark);
    }
    queue_request_dispatch(req, serve_fetch, respond);
}

static void serve_fetch(struct queue_request *req)
{
    struct fetch_req *fetch = CONTAINER_OF(req, struct fetch_req, base.req);
    fetch->start_ms = runner_now_ms(req->frontend->runner);
    for (size_t i = 0; i < fetch->part_count; i++) {
        check_position(fetch, &fetch->parts[i]);
    }
    if (collect(fetch) || fetch->request.max_wait_ms <= 0) {
        report_troubles(fetch);
        queue_request_return(req);
    } else {
        park(fetch);
    }
}

static void check_position(struct fetch_req *fetch, struct fetch_partition *part)
{
    struct lane_assignment *assignment = lane_owner(part);
    if (assignment == NULL) {
        return;
    }
    if (!is_stray(part, assignment)) {
        lanes_learn_start(assignment, part->entry->offset);
    }
    if (part->entry->offset > assignment->lane.end) {
        part->entry->error_code = ERROR_OFFSET_OUT_OF_RANGE;
    } else if (!is_stray(part, assignment)) {
        assignment->was_fetched = true;
        if (assignment->fetcher.conn != fetch->base.req.conn || fetch->follows_loss ||
            !fetch->has_room || queue_request_quota_room(&fetch->base.req) == 0) {
            lane_forget_fetches(&assignment->lane);
        }
        close_watch_move(&assignment->fetcher, fetch->base.req.conn);
        part->follows_seek = assignment->has_sought_back;
        assignment->has_sought_back = part->entry->offset < assignment->lane.served_end;
        lane_assignment_note_fetch(assignment, part->entry->offset);
    } else if (!assignment->was_fetched && fetch->start_ms - assignment->start_ms > STRAY_MS) {
        /* The owner itself may have kept its position from an earlier assignment of this lane. */
        lane_assignment_recall(assignment, "the worker fetches from an old position");
    }
}

/* Fills in each lane's records. Returns whether there is a record or an error to send. */
static bool collect(struct fetch_req *fetch)
{
    size_t response_bytes = 0;
    bool has_error = false;
    fetch->quota_bytes = queue_request_quota_room(&fetch->base.req);
    for (size_t i = 0; i < fetch->part_count; i++) {
        struct fetch_partition *part = &fetch->parts[i];
        struct partition_entry *entry = part->entry;
        struct lane_assignment *assignment = lane_assignment_of(part);
        entry->high_watermark = entry->offset;
        if (assignment != NULL && fetch->has_room && fetch->quota_bytes > 0) {
            fill(part, assignment, response_bytes);
            response_bytes += part->records.size;
        }
        /* On an empty lane, a worker that has been reset is at the end. */
        if (assignment != NULL && assignment->lane.end > assignment->lane.base) {
            entry->high_watermark = assignment->lane.end;
        }
        has_error |= entry->error_code != ERROR_NONE;
    }
    queue_request_quota_charge(&fetch->base.req, response_bytes);
    return response_bytes > 0 || has_error;
}

/* Only once the fetch has waited, because some clients repeat a failed one at once. */
static void report_troubles(struct fetch_req *fetch)
{
    for (size_t i = 0; i < fetch->part_count; i++) {
        const struct lane_assignment *assignment = lane_assignment_of(&fetch->parts[i]);
        if (assignment != NULL) {
            fetch->parts[i].entry->error_code = lanes_fetch_error(assignment);
        }
    }
}

static void park(struct fetch_req *fetch)
{
    fetch->park_ms = smaller(at_least_zero(fetch->request.max_wait_ms), PARK_MS_MAX);
    for (size_t i = 0; i < fetch->part_count; i++) {
        struct fetch_partition *part = &fetch->parts[i];
        struct lane_assignment *assignment = lane_assignment_of(part);
        assignment = fetch->has_room && fetch->quota_bytes > 0 ? assignment : NULL;
        fetch->park_ms = smaller(fetch->park_ms, park_limit_ms(fetch, assignment));
        if (part->follows_seek) { /* Java cannot fetch for its next try until this has ended */
            fetch->park_ms = smaller(fetch->park_ms, RETRYING_PARK_MS);
        }
        if (assignment != NULL) {
            part->parked = (struct parked_fetch){.wake = on_wake, .room_bytes = room_for(part, 0)};
            lane_assignment_park(assignment, &part->parked);
        }
    }
    fetch->timer = runner_timer_new(fetch->base.req.frontend->runner, complete, fetch);
    runner_timer_set(fetch->timer, fetch->park_ms);
}

static void on_wake(struct parked_fetch *parked)
{
    complete(CONTAINER_OF(parked, struct fetch_partition, parked)->fetch);
}

static void serve_unpark(struct queue_request *req)
{
    struct fetch_req *fetch = CONTAINER_OF(req, struct fetch_req, base.req);
    uint64_t parked_ms = runner_now_ms(req->frontend->runner) - fetch->start_ms;
    uint64_t park_ms = smaller(fetch->park_ms, PIPELINED_PARK_MS);
    runner_timer_set(fetch->timer, park_ms - smaller(parked_ms, park_ms));
}

static void complete(void *context)
{
    struct fetch_req *fetch = context;
    runner_timer_free(fetch->timer);
    for (size_t i = 0; i < fetch->part_count; i++) {
        parked_fetch_cancel(&fetch->parts[i].parked);
    }
    (void)collect(fetch);
    report_troubles(fetch);
    queue_request_return(&fetch->base.req);
}

static void append_records(const void *context, struct buffer *out)
{
    const struct fetch_partition *part = context;
    buffer_refs_append(&part->fetch->base.req.refs, out, part->records, part->memory);
}

static void respond(struct queue_request *req)
{
    struct fetch_req *fetch = CONTAINER_OF(req, struct fetch_req, base.req);
    struct fetch_response response = {.error_code = fetch->session_error};
    if (fetch->session_error == ERROR_NONE) {
        topic_list_fail(&fetch->request.list, req->error_code);
        response.list = fetch->request.list;
    }
    /* Other responses may have taken the room since this one was begun. */
    req->conn->has_dropped_records = !request_ctx_has_room(req->ctx);
    for (size_t i = 0; i < fetch->part_count && !req->conn->has_dropped_records; i++) {
        struct fetch_partition *part = &fetch->parts[i];
        part->entry->served_records =
            (struct byte_source){append_records, part, part->records.size, &req->refs};
    }
    queue_request_reserve_response(req, fetch->part_count * LANE_BYTES);
    fetch_response_encode(&response, req->header->version, &req->response);
    for (size_t i = 0; i < fetch->part_count; i++) {
        if (fetch->parts[i].memory != NULL) {
            shared_arena_release(fetch->parts[i].memory);
        }
    }
    queue_request_respond(req);
}
