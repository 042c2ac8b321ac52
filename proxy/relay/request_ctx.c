#include "proxy/relay/request_ctx.h"

#include "proxy/relay/connection.h"
#include "proxy/relay/remote_conn.h"
#include "proxy/relay/write_failures.h"

struct callback {
    request_ctx_event_fn *call;
    void *context;
};

struct request_ctx {
    struct connection *connection;
    struct request_ctx *asker; /* the one that forwarded this request; NULL for the client's own */
    size_t filter;
    const struct settings *settings;
    struct iobuf frame;
    struct request request;
    struct produce_head produce;
    struct arena arena;
    size_t charged_bytes;

    request_ctx_response_fn *done; /* while a forwarded request or a probe is in flight */
    void *done_context;
    struct callback turn;
    struct callback pipelined;
    bool can_keep;
    bool skipped_gate; /* and so must be kept, since the sender asks the gate */
    bool is_delayed;
    bool delay_is_over;
};

static bool request_filter_wants(const struct request_filter *filter, enum api_key key)
{
    return key == API_PRODUCE ? filter->plan_produce != NULL
                              : (api_find((int)key)->handling & filter->handles) != 0;
}

/* The number of filters when none from `first` on wants it. */
static size_t next_filter(const struct connection *c, size_t first, enum api_key key)
{
    const struct shared *shared = c->thread->shared;
    while (first < shared->filter_count && !request_filter_wants(&shared->filters[first], key)) {
        first++;
    }
    return first;
}

bool request_ctx_is_wanted(const struct connection *c, enum api_key key)
{
    return next_filter(c, 0, key) < c->thread->shared->filter_count;
}

static bool is_acks0(const struct request_ctx *ctx)
{
    return ctx->request.header.api_key == API_PRODUCE && ctx->produce.acks == ACKS_NONE;
}

static void take_frame(struct request_ctx *ctx, struct iobuf frame)
{
    ctx->frame = frame;
    struct request_header *header = &ctx->request.header;
    struct reader r = reader_of(slice_skip(iobuf_slice(&frame), FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, header);
    request_header_decode_rest(&r, header);
    ctx->request.body = r.rest;
    CHECK(header->api_key == API_PRODUCE ? produce_head_decode(&r, header->version, &ctx->produce)
                                         : reader_ok(&r));
}

static struct request_ctx *begin(struct connection *c, struct iobuf frame)
{
    struct request_ctx *ctx = mem_alloc(sizeof *ctx);
    ctx->connection = c;
    ctx->asker = c->ctx;
    ctx->settings =
        settings_retain(ctx->asker != NULL ? ctx->asker->settings : c->thread->setup.settings);
    c->ctx = ctx;
    take_frame(ctx, frame);
    return ctx;
}

/* After this the connection has moved on, but the request context's memory lasts until
 * `release`. */
static void detach(struct request_ctx *ctx)
{
    CHECK(ctx->connection->ctx == ctx && ctx->done == NULL);
    ctx->connection->ctx = ctx->asker;
    connection_wake(ctx->connection);
}

static void release(struct request_ctx *ctx)
{
    iobuf_fini(&ctx->frame, connection_budget(ctx->connection));
    budget_refund(connection_budget(ctx->connection), ctx->charged_bytes);
    settings_release(ctx->settings);
    arena_fini(&ctx->arena);
    free(ctx);
}

void request_ctx_deliver(struct connection *c, const struct slice *body)
{
    struct request_ctx *ctx = c->ctx;
    CHECK(ctx != NULL && ctx->done != NULL);
    request_ctx_response_fn *done = ctx->done;
    ctx->done = NULL;
    done(ctx->done_context, body);
}

static void send_to_broker(struct request_ctx *ctx, bool forced)
{
    struct connection *c = ctx->connection;
    bool awaits_response = ctx->asker != NULL;
    bool acks0 = is_acks0(ctx);
    detach(ctx);
    /* One that is not forced is kept too, rather than overtake what has been. */
    if (ctx->can_keep && (forced || ctx->skipped_gate || sender_has_work(c))) {
        sender_append(c, iobuf_move(&ctx->frame));
        release(ctx);
        return;
    }
    if (c->remote != NULL) {
        remote_conn_tell(c->remote, awaits_response ? REMOTE_CONN_FORWARD : REMOTE_CONN_PASS,
                         &ctx->request.header, ctx->request.body);
    } else if (!c->broker.ended) {
        if (!acks0 || forced) {
            connection_expect(c, &ctx->request.header,
                              awaits_response ? DISPOSITION_FILTER
                              : acks0         ? DISPOSITION_SWALLOW
                                              : DISPOSITION_RELAY);
        }
        connection_send_request(c, &ctx->frame);
    }
    release(ctx);
    if (c->broker.ended && awaits_response) {
        request_ctx_deliver(c, NULL);
    } else if (c->broker.ended && acks0) {
        write_failures_report_lost(c, 1);
    }
}

static void offer(struct request_ctx *ctx, size_t first_filter)
{
    const struct shared *shared = ctx->connection->thread->shared;
    ctx->filter = next_filter(ctx->connection, first_filter, ctx->request.header.api_key);
    ctx->turn = ctx->pipelined = (struct callback){0};
    ctx->is_delayed = ctx->delay_is_over = false;
    if (ctx->filter == shared->filter_count) {
        send_to_broker(ctx, false);
    } else {
        shared->filters[ctx->filter].on_request(shared->filters[ctx->filter].context, ctx);
    }
}

void request_ctx_open(struct connection *c, struct iobuf frame)
{
    CHECK(c->ctx == NULL);
    offer(begin(c, frame), 0);
}

void request_ctx_open_to_keep(struct connection *c, struct iobuf frame, bool skips_gate)
{
    CHECK(c->ctx == NULL);
    struct request_ctx *ctx = begin(c, frame);
    ctx->can_keep = true;
    ctx->skipped_gate = skips_gate;
    offer(ctx, 0);
}

static void offer_to_first(struct request_ctx *ctx)
{
    const struct request_filter *first = &ctx->connection->thread->shared->filters[0];
    first->on_request(first->context, ctx);
}

void request_ctx_open_first(struct connection *c, struct iobuf frame)
{
    CHECK(c->ctx == NULL);
    offer_to_first(begin(c, frame));
}

void request_ctx_pass(struct request_ctx *ctx)
{
    offer(ctx, ctx->filter + 1);
}

void request_ctx_pass_forced(struct request_ctx *ctx)
{
    CHECK(ctx->request.header.api_key == API_PRODUCE);
    produce_force_acks(ctx->frame.data + ctx->frame.end - ctx->request.body.size, &ctx->produce);
    send_to_broker(ctx, true);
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
    CHECK(c->ctx == NULL);
    return begin(c, request_frame(c, header, slice_of("")));
}

void request_ctx_end_own(struct request_ctx *ctx)
{
    detach(ctx);
    release(ctx);
}

bool request_ctx_can_keep(const struct request_ctx *ctx)
{
    return ctx->can_keep;
}

void request_ctx_report_refused_write(struct request_ctx *ctx,
                                      const struct produce_partition *partition, int16_t error_code,
                                      struct slice cause)
{
    write_failures_report_refusal(ctx->connection, partition, error_code, cause);
}

void request_ctx_replace(struct request_ctx *ctx, struct slice body)
{
    struct iobuf old = ctx->frame;
    take_frame(ctx, request_frame(ctx->connection, &ctx->request.header, body));
    iobuf_fini(&old, connection_budget(ctx->connection));
}

void request_ctx_respond(struct request_ctx *ctx, struct slice body)
{
    struct connection *c = ctx->connection;
    detach(ctx);
    if (ctx->asker != NULL) {
        request_ctx_deliver(c, &body);
    } else if (c->remote != NULL) {
        remote_conn_tell(c->remote, REMOTE_CONN_RESPONSE, &ctx->request.header, body);
    } else if (!is_acks0(ctx)) {
        struct buffer head = {0};
        response_head_encode(&ctx->request.header, body.size, &head);
        c->reply = frame_of(c, &head, body);
        failover_replace_ids(c, ctx->request.header.api_key, ctx->request.header.version,
                             MESSAGE_RESPONSE, c->reply.data + c->reply.end - body.size, body.size);
    }
    release(ctx);
}

void request_ctx_respond_in_place(struct request_ctx *ctx, struct buffer *room_and_body,
                                  struct buffer_refs *refs)
{
    struct connection *c = ctx->connection;
    const struct request_header *header = &ctx->request.header;
    struct slice body = slice_skip(buffer_slice(room_and_body), REQUEST_CTX_HEAD_ROOM);
    if (ctx->asker != NULL || c->remote != NULL || is_acks0(ctx) ||
        failover_replaces_ids(c, header->api_key, header->version, MESSAGE_RESPONSE)) {
        struct buffer whole = {0};
        if (refs->count > 0) {
            refs->position = REQUEST_CTX_HEAD_ROOM;
            buffer_refs_copy(refs, body, &whole);
            body = buffer_slice(&whole);
        }
        request_ctx_respond(ctx, body);
        buffer_fini(&whole);
        buffer_fini(room_and_body);
        return;
    }
    detach(ctx);
    struct buffer head = {0};
    response_head_encode(header, body.size + refs->bytes, &head);
    CHECK(head.size <= REQUEST_CTX_HEAD_ROOM);
    c->reply = iobuf_take_buffer(room_and_body, connection_budget(c));
    c->reply.start = refs->position = REQUEST_CTX_HEAD_ROOM - head.size;
    memcpy(&c->reply.data[c->reply.start], head.data, head.size);
    if (refs->count > 0) {
        budget_charge(connection_budget(c), refs->held_bytes);
        c->reply_refs = mem_alloc(sizeof *refs);
        *c->reply_refs = *refs;
        *refs = (struct buffer_refs){0};
    }
    buffer_fini(&head);
    release(ctx);
}

void request_ctx_drop_reply(struct connection *c)
{
    iobuf_fini(&c->reply, connection_budget(c));
    conn_side_free_refs(&c->reply_refs, connection_budget(c));
}

static void end_by_closing(struct request_ctx *ctx, enum close_reason reason, const char *cause)
{
    struct connection *c = ctx->connection;
    detach(ctx);
    if (c->remote != NULL) {
        if (ctx->asker == NULL) {
            remote_conn_tell(c->remote, REMOTE_CONN_ABORT, &ctx->request.header, slice_of(cause));
        }
    } else if (reason == CLOSE_MALFORMED) {
        connection_refuse(c, reason, "%s", cause);
    } else if (c->intake == INTAKE_OPEN) {
        relay_metrics_close(&c->thread->shared->metrics, LEVEL_WARN, &c->peer, reason, cause);
        connection_drain(c); /* the client did no wrong, so its later acks=0 writes still count */
    }
    if (ctx->asker != NULL) {
        request_ctx_deliver(c, NULL);
    } else if (is_acks0(ctx)) {
        write_failures_report_lost(c, 1);
    }
    release(ctx);
}

void request_ctx_abort(struct request_ctx *ctx, const char *cause)
{
    end_by_closing(ctx, CLOSE_REFUSED, cause);
}

void request_ctx_abort_malformed(struct request_ctx *ctx, const struct reader *r)
{
    struct failure failure;
    failure_set(&failure, "a %s request is malformed: %s",
                api_find((int)ctx->request.header.api_key)->name, r->error);
    end_by_closing(ctx, CLOSE_MALFORMED, failure.cause);
}

static void ask(struct request_ctx *ctx, request_ctx_response_fn *done, void *context)
{
    CHECK(ctx->connection->ctx == ctx && ctx->done == NULL);
    ctx->done = done;
    ctx->done_context = context;
}

void request_ctx_ask(struct request_ctx *ctx, enum api_key key, int16_t version, struct slice body,
                     request_ctx_response_fn *done, void *context)
{
    ask(ctx, done, context);
    struct request_header header = ctx->request.header;
    header.api_key = key;
    header.version = version;
    struct request_ctx *inner =
        begin(ctx->connection, request_frame(ctx->connection, &header, body));
    CHECK(!is_acks0(inner));
    offer(inner, ctx->filter + 1);
}

void request_ctx_send_own(struct connection *c, struct iobuf frame, bool is_screened,
                          request_ctx_response_fn *done, void *context)
{
    ask(request_ctx_open_own(c, &(struct request_header){.api_key = API_METADATA}), done, context);
    if (is_screened) {
        offer_to_first(begin(c, frame));
    } else {
        offer(begin(c, frame), 0);
    }
}

void request_ctx_forward(struct request_ctx *ctx, struct slice body, request_ctx_response_fn *done,
                         void *context)
{
    request_ctx_ask(ctx, ctx->request.header.api_key, ctx->request.header.version, body, done,
                    context);
}

void request_ctx_probe(struct request_ctx *ctx, enum api_key key, int16_t version,
                       struct slice body, request_ctx_response_fn *done, void *context)
{
    struct connection *c = ctx->connection;
    ask(ctx, done, context);
    if (c->broker.ended) {
        request_ctx_deliver(c, NULL);
        return;
    }
    struct request_header header = ctx->request.header;
    header.api_key = key;
    header.version = version;
    if (c->remote != NULL) {
        remote_conn_tell(c->remote, REMOTE_CONN_PROBE, &header, body);
        return;
    }
    struct iobuf frame = request_frame(c, &header, body);
    connection_expect(c, &header, DISPOSITION_FILTER);
    connection_send_request(c, &frame);
    connection_wake(c);
}

static bool has_turn(const struct connection *c)
{
    return c->inflight.count == 0 && c->responses.body_left == 0;
}

void request_ctx_await_turn(struct request_ctx *ctx, request_ctx_event_fn *ready, void *context)
{
    if (has_turn(ctx->connection)) {
        ready(context);
    } else {
        ctx->turn = (struct callback){ready, context};
    }
}

void request_ctx_on_pipelined(struct request_ctx *ctx, request_ctx_event_fn *pipelined,
                              void *context)
{
    ctx->pipelined = (struct callback){pipelined, context};
    connection_wake(ctx->connection);
}

void request_ctx_delay(struct request_ctx *ctx, request_ctx_event_fn *done, void *context)
{
    ctx->is_delayed = true;
    request_ctx_on_pipelined(ctx, done, context);
}

void request_ctx_tick(struct connection *c)
{
    if (c->ctx != NULL && c->ctx->is_delayed) {
        c->ctx->delay_is_over = true;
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

static bool is_pipelined(struct connection *c)
{
    if (c->remote != NULL) {
        return remote_conn_is_pipelined(c->remote);
    }
    return c->intake != INTAKE_OPEN || c->thread->stopping != STOPPING_NO ||
           flow_peek(&c->requests);
}

void request_ctx_step(struct connection *c)
{
    struct request_ctx *ctx = c->ctx;
    if (ctx != NULL && ctx->turn.call != NULL && has_turn(c)) {
        call_once(c, &ctx->turn);
    } else if (ctx != NULL && ctx->pipelined.call != NULL &&
               (ctx->delay_is_over || is_pipelined(c))) {
        call_once(c, &ctx->pipelined);
    } else if (c->reply.data != NULL && has_turn(c) && conn_side_is_flushed(&c->client)) {
        if (!c->responses_are_cut) {
            conn_side_give_with_refs(&c->client, &c->reply, &c->reply_refs);
        }
        request_ctx_drop_reply(c);
        connection_wake(c);
    }
}

struct connection *request_ctx_connection(const struct request_ctx *ctx)
{
    return ctx->connection;
}

const struct request *request_ctx_request(const struct request_ctx *ctx)
{
    return &ctx->request;
}

struct reader request_ctx_reader(const struct request_ctx *ctx)
{
    return api_reader(ctx->request.header.api_key, ctx->request.header.version, ctx->request.body);
}

struct arena *request_ctx_arena(struct request_ctx *ctx)
{
    return &ctx->arena;
}

struct slice request_ctx_keep(struct request_ctx *ctx, struct buffer *body)
{
    struct slice kept = arena_slice(request_ctx_arena(ctx), buffer_slice(body));
    buffer_fini(body);
    return kept;
}

bool request_ctx_charge(struct request_ctx *ctx, size_t bytes)
{
    if (!budget_admit(connection_budget(ctx->connection), budget_claim_for_request(bytes), bytes)) {
        return false;
    }
    ctx->charged_bytes += bytes;
    return true;
}

const struct peer *request_ctx_peer(const struct request_ctx *ctx)
{
    return &ctx->connection->peer;
}

void request_ctx_set_worker_id(struct request_ctx *ctx, uint64_t worker_id)
{
    ctx->connection->peer.worker_id = worker_id;
}

const struct settings *request_ctx_settings(const struct request_ctx *ctx)
{
    return ctx->settings;
}

struct mailbox *request_ctx_mailbox(const struct request_ctx *ctx)
{
    return ctx->connection->thread->loop.mailbox;
}

void **request_ctx_connection_state(struct request_ctx *ctx)
{
    return &ctx->connection->filter_states[ctx->filter];
}

bool request_ctx_has_room(const struct request_ctx *ctx)
{
    const struct connection *c = ctx->connection;
    return budget_has_room(connection_budget(c), CLAIM_LARGE_REQUEST) &&
           (c->remote == NULL || remote_conn_has_room(c->remote));
}

int16_t request_ctx_broker_version(const struct request_ctx *ctx, enum api_key key)
{
    const struct connection *c = ctx->connection;
    bool has_asked = versions_newest(&c->versions, API_METADATA) >= 0;
    return versions_newest(has_asked ? &c->versions : &c->thread->last_versions, key);
}

enum share_support request_ctx_share_support(const struct request_ctx *ctx)
{
    return ctx->connection->versions.share_groups;
}
