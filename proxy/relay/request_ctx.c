#include "proxy/relay/request_ctx.h"

#include "proxy/relay/connection.h"
#include "proxy/relay/remote_conn.h"

struct callback {
    request_ctx_event_fn *call;
    void *context;
};

struct request_ctx {
    struct connection *connection;
    struct request_ctx *asker; /* the one that forwarded this request; NULL for the client's own */
    size_t stage;
    const struct settings *settings;
    struct iobuf frame;
    struct request request;
    struct produce_head produce;
    struct arena arena;
    size_t charged_bytes;

    request_ctx_answer_fn *done; /* while a question is open */
    void *done_context;
    struct callback turn;
    struct callback crowded;
    bool lingers;
    bool has_lingered;
};

static bool request_filter_wants(const struct request_filter *stage, enum api_key key)
{
    return key == API_PRODUCE ? stage->plan_produce != NULL
                              : (api_find((int)key)->handling & stage->handles) != 0;
}

/* The number of stages when none from `first` on wants it. */
static size_t next_stage(const struct connection *c, size_t first, enum api_key key)
{
    const struct shared *shared = c->worker->shared;
    while (first < shared->request_filter_count &&
           !request_filter_wants(&shared->stages[first], key)) {
        first++;
    }
    return first;
}

bool request_ctx_is_wanted(const struct connection *c, enum api_key key)
{
    return next_stage(c, 0, key) < c->worker->shared->request_filter_count;
}

static bool is_unheard(const struct request_ctx *e)
{
    return e->request.header.api_key == API_PRODUCE && e->produce.acks == ACKS_NONE;
}

static struct request_ctx *begin(struct connection *c, struct iobuf frame)
{
    struct request_ctx *e = mem_alloc(sizeof *e);
    e->connection = c;
    e->asker = c->exchange;
    e->settings =
        settings_retain(e->asker != NULL ? e->asker->settings : c->worker->setup.settings);
    e->frame = frame;
    c->exchange = e;

    struct request_header *header = &e->request.header;
    struct reader r = reader_of(slice_skip(iobuf_slice(&frame), FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, header);
    request_header_decode_rest(&r, header);
    e->request.body = r.rest;
    CHECK(header->api_key == API_PRODUCE ? produce_head_decode(&r, header->version, &e->produce)
                                         : reader_ok(&r));
    return e;
}

/* After this the connection has moved on, but the exchange's memory lasts until `release`. */
static void detach(struct request_ctx *e)
{
    CHECK(e->connection->exchange == e && e->done == NULL);
    e->connection->exchange = e->asker;
    connection_wake(e->connection);
}

static void release(struct request_ctx *e)
{
    iobuf_fini(&e->frame, connection_budget(e->connection));
    budget_refund(connection_budget(e->connection), e->charged_bytes);
    settings_release(e->settings);
    arena_fini(&e->arena);
    free(e);
}

void request_ctx_deliver(struct connection *c, const struct slice *body)
{
    struct request_ctx *e = c->exchange;
    CHECK(e != NULL && e->done != NULL);
    request_ctx_answer_fn *done = e->done;
    e->done = NULL;
    done(e->done_context, body);
}

static void send_to_broker(struct request_ctx *e, bool forced)
{
    struct connection *c = e->connection;
    bool is_question = e->asker != NULL;
    bool unheard = is_unheard(e);
    detach(e);
    if (c->stand_in != NULL) {
        remote_conn_tell(c->stand_in, is_question ? REMOTE_CONN_FORWARD : REMOTE_CONN_PASS,
                         &e->request.header, e->request.body);
    } else if (!c->broker.ended) {
        if (!unheard || forced) {
            connection_expect(c, &e->request.header,
                              is_question ? DISPOSITION_EXCHANGE
                              : unheard   ? DISPOSITION_SWALLOW
                                          : DISPOSITION_RELAY);
        }
        conn_side_give(&c->broker, &e->frame);
    }
    release(e);
    if (c->broker.ended && is_question) {
        request_ctx_deliver(c, NULL);
    } else if (c->broker.ended && unheard) {
        responses_report_lost(c, 1);
    }
}

static void offer(struct request_ctx *e, size_t first_stage)
{
    const struct shared *shared = e->connection->worker->shared;
    e->stage = next_stage(e->connection, first_stage, e->request.header.api_key);
    e->turn = e->crowded = (struct callback){0};
    e->lingers = e->has_lingered = false;
    if (e->stage == shared->request_filter_count) {
        send_to_broker(e, false);
    } else {
        shared->stages[e->stage].on_request(shared->stages[e->stage].context, e);
    }
}

void request_ctx_open(struct connection *c, struct iobuf frame)
{
    CHECK(c->exchange == NULL);
    offer(begin(c, frame), 0);
}

void request_ctx_open_first(struct connection *c, struct iobuf frame)
{
    CHECK(c->exchange == NULL);
    const struct request_filter *first = &c->worker->shared->stages[0];
    first->on_request(first->context, begin(c, frame));
}

void request_ctx_pass(struct request_ctx *e)
{
    offer(e, e->stage + 1);
}

void request_ctx_pass_forced(struct request_ctx *e)
{
    CHECK(e->request.header.api_key == API_PRODUCE);
    produce_force_acks(e->frame.data + e->frame.end - e->request.body.size, &e->produce);
    send_to_broker(e, true);
}

static struct iobuf frame_of(struct connection *c, struct buffer *head, struct slice body)
{
    struct iobuf frame = {0};
    iobuf_resize(&frame, connection_budget(c), head->size + body.size);
    iobuf_append(&frame, connection_budget(c), buffer_slice(head));
    iobuf_append(&frame, connection_budget(c), body);
    buffer_fini(head);
    return frame;
}

static struct iobuf request_frame(struct connection *c, const struct request_header *header,
                                  struct slice body)
{
    struct buffer head = {0};
    request_head_encode(header, body.size, &head);
    return frame_of(c, &head, body);
}

void request_ctx_open_body(struct connection *c, const struct request_header *header,
                           struct slice body)
{
    request_ctx_open(c, request_frame(c, header, body));
}

struct request_ctx *request_ctx_open_own(struct connection *c, const struct request_header *header)
{
    CHECK(c->exchange == NULL);
    return begin(c, request_frame(c, header, slice_of("")));
}

void request_ctx_end_own(struct request_ctx *e)
{
    detach(e);
    release(e);
}

void request_ctx_answer(struct request_ctx *e, struct slice body)
{
    struct connection *c = e->connection;
    detach(e);
    if (e->asker != NULL) {
        request_ctx_deliver(c, &body);
    } else if (c->stand_in != NULL) {
        remote_conn_tell(c->stand_in, REMOTE_CONN_ANSWER, &e->request.header, body);
    } else if (is_unheard(e)) {
        responses_report_unheard(c, e->request.header.version, body);
    } else {
        struct buffer head = {0};
        response_head_encode(&e->request.header, body.size, &head);
        c->reply = frame_of(c, &head, body);
    }
    release(e);
}

void request_ctx_answer_in_place(struct request_ctx *e, struct buffer *room_and_body)
{
    struct connection *c = e->connection;
    struct slice body = slice_skip(buffer_slice(room_and_body), REQUEST_CTX_HEAD_ROOM);
    if (e->asker != NULL || c->stand_in != NULL || is_unheard(e)) {
        request_ctx_answer(e, body);
        buffer_fini(room_and_body);
        return;
    }
    detach(e);
    struct buffer head = {0};
    response_head_encode(&e->request.header, body.size, &head);
    CHECK(head.size <= REQUEST_CTX_HEAD_ROOM && room_and_body->data != NULL);
    c->reply = (struct iobuf){room_and_body->data, REQUEST_CTX_HEAD_ROOM - head.size,
                              room_and_body->size, room_and_body->capacity};
    memcpy(&c->reply.data[c->reply.start], head.data, head.size);
    budget_charge(connection_budget(c), c->reply.capacity);
    *room_and_body = (struct buffer){0};
    buffer_fini(&head);
    release(e);
}

static void end_by_closing(struct request_ctx *e, enum close_reason reason, const char *cause)
{
    struct connection *c = e->connection;
    detach(e);
    if (c->stand_in != NULL) {
        if (e->asker == NULL) {
            remote_conn_tell(c->stand_in, REMOTE_CONN_ABORT, &e->request.header, slice_of(cause));
        }
    } else if (reason == CLOSE_MALFORMED) {
        connection_refuse(c, reason, "%s", cause);
    } else if (c->intake == INTAKE_OPEN) {
        relay_metrics_close(&c->worker->shared->tally, LEVEL_WARN, &c->peer, reason, cause);
        connection_part(c); /* the client did no wrong, so its later acks=0 writes still count */
    }
    if (e->asker != NULL) {
        request_ctx_deliver(c, NULL);
    } else if (is_unheard(e)) {
        responses_report_lost(c, 1);
    }
    release(e);
}

void request_ctx_abort(struct request_ctx *e, const char *cause)
{
    end_by_closing(e, CLOSE_REFUSED, cause);
}

void request_ctx_abort_malformed(struct request_ctx *e, const struct reader *r)
{
    struct failure failure;
    failure_set(&failure, "a %s request is malformed: %s",
                api_find((int)e->request.header.api_key)->name, r->error);
    end_by_closing(e, CLOSE_MALFORMED, failure.cause);
}

static void ask(struct request_ctx *e, request_ctx_answer_fn *done, void *context)
{
    CHECK(e->connection->exchange == e && e->done == NULL);
    e->done = done;
    e->done_context = context;
}

void request_ctx_ask(struct request_ctx *e, enum api_key key, int16_t version, struct slice body,
                     request_ctx_answer_fn *done, void *context)
{
    ask(e, done, context);
    struct request_header header = e->request.header;
    header.api_key = key;
    header.version = version;
    struct request_ctx *inner = begin(e->connection, request_frame(e->connection, &header, body));
    CHECK(!is_unheard(inner));
    offer(inner, e->stage + 1);
}

void request_ctx_forward(struct request_ctx *e, struct slice body, request_ctx_answer_fn *done,
                         void *context)
{
    request_ctx_ask(e, e->request.header.api_key, e->request.header.version, body, done, context);
}

void request_ctx_probe(struct request_ctx *e, enum api_key key, int16_t version, struct slice body,
                       request_ctx_answer_fn *done, void *context)
{
    struct connection *c = e->connection;
    ask(e, done, context);
    if (c->broker.ended) {
        request_ctx_deliver(c, NULL);
        return;
    }
    struct request_header header = e->request.header;
    header.api_key = key;
    header.version = version;
    if (c->stand_in != NULL) {
        remote_conn_tell(c->stand_in, REMOTE_CONN_PROBE, &header, body);
        return;
    }
    struct iobuf frame = request_frame(c, &header, body);
    connection_expect(c, &header, DISPOSITION_EXCHANGE);
    conn_side_give(&c->broker, &frame);
    connection_wake(c);
}

static bool has_turn(const struct connection *c)
{
    return c->inflight.count == 0 && c->answers.body_left == 0;
}

void request_ctx_await_turn(struct request_ctx *e, request_ctx_event_fn *ready, void *context)
{
    if (has_turn(e->connection)) {
        ready(context);
    } else {
        e->turn = (struct callback){ready, context};
    }
}

void request_ctx_on_crowded(struct request_ctx *e, request_ctx_event_fn *crowded, void *context)
{
    e->crowded = (struct callback){crowded, context};
    connection_wake(e->connection);
}

void request_ctx_linger(struct request_ctx *e, request_ctx_event_fn *done, void *context)
{
    e->lingers = true;
    request_ctx_on_crowded(e, done, context);
}

void request_ctx_tick(struct connection *c)
{
    if (c->exchange != NULL && c->exchange->lingers) {
        c->exchange->has_lingered = true;
        connection_wake(c);
    }
}

static void call_once(struct connection *c, struct callback *slot)
{
    struct callback callback = *slot;
    *slot = (struct callback){0};
    connection_wake(c);
    callback.call(callback.context);
}

static bool is_crowded(struct connection *c)
{
    if (c->stand_in != NULL) {
        return remote_conn_is_crowded(c->stand_in);
    }
    return c->intake != INTAKE_OPEN || c->worker->stopping != STOPPING_NO ||
           flow_peek(&c->requests);
}

void request_ctx_step(struct connection *c)
{
    struct request_ctx *e = c->exchange;
    if (e != NULL && e->turn.call != NULL && has_turn(c)) {
        call_once(c, &e->turn);
    } else if (e != NULL && e->crowded.call != NULL && (e->has_lingered || is_crowded(c))) {
        call_once(c, &e->crowded);
    } else if (c->reply.data != NULL && has_turn(c) && conn_side_is_flushed(&c->client)) {
        if (!c->responses_are_cut) {
            conn_side_give(&c->client, &c->reply);
        }
        iobuf_fini(&c->reply, connection_budget(c));
        connection_wake(c);
    }
}

struct connection *request_ctx_connection(const struct request_ctx *e)
{
    return e->connection;
}

const struct request *request_ctx_request(const struct request_ctx *e)
{
    return &e->request;
}

struct reader request_ctx_reader(const struct request_ctx *e)
{
    return api_reader(e->request.header.api_key, e->request.header.version, e->request.body);
}

struct arena *request_ctx_arena(struct request_ctx *e)
{
    return &e->arena;
}

struct slice request_ctx_keep(struct request_ctx *e, struct buffer *body)
{
    struct slice kept = arena_slice(request_ctx_arena(e), buffer_slice(body));
    buffer_fini(body);
    return kept;
}

bool request_ctx_charge(struct request_ctx *e, size_t bytes)
{
    if (!budget_admit(connection_budget(e->connection), budget_claim_for_request(bytes), bytes)) {
        return false;
    }
    e->charged_bytes += bytes;
    return true;
}

const struct peer *request_ctx_peer(const struct request_ctx *e)
{
    return &e->connection->peer;
}

const struct settings *request_ctx_settings(const struct request_ctx *e)
{
    return e->settings;
}

struct mailbox *request_ctx_mailbox(const struct request_ctx *e)
{
    return e->connection->worker->loop.mailbox;
}

void **request_ctx_connection_state(struct request_ctx *e)
{
    return &e->connection->request_filter_states[e->stage];
}

bool request_ctx_has_room(const struct request_ctx *e)
{
    const struct connection *c = e->connection;
    return budget_has_room(connection_budget(c), CLAIM_LARGE_REQUEST) &&
           (c->stand_in == NULL || remote_conn_has_room(c->stand_in));
}

int16_t request_ctx_broker_version(const struct request_ctx *e, enum api_key key)
{
    const struct connection *c = e->connection;
    bool has_asked = versions_newest(&c->versions, API_METADATA) >= 0;
    return versions_newest(has_asked ? &c->versions : &c->worker->last_versions, key);
}

enum share_support request_ctx_share_support(const struct request_ctx *e)
{
    return e->connection->versions.share_groups;
}
