#include "base/clock.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/sender_internal.h"

enum {
    POLL_MS = 5,
    REPLICATION_US = 2000, /* a usual wait for replicas */
    RESPONSE_GRACE_MS = 10 * 1000,
    DESCRIBE_EVERY_MS = 10 * 1000,
    IDLE_MS_MAX = 20 * 1000,
};

static void describe(struct connection *c);
static void send_due_batches(struct connection *c, bool is_screened);

/* Taking requests. */

bool sender_accepts(struct connection *c, int16_t version, struct reader topics)
{
    return produce_partitions_decode(&topics, version, &c->thread->partitions);
}

static bool keeps_acks0(const struct connection *c)
{
    return sender_has_work(c) && c->sender->identity->acks == ACKS_NONE;
}

/* The broker takes one request at a time, so others that are on their way gain only the time that
 * they spend in the network. To a distant broker, that is worth more than merging. */
bool sender_should_queue(struct connection *c, bool has_more)
{
    if (sender_owes_client(c)) {
        return true;
    }
    if ((c->inflight.count == 0 && !has_more) || keeps_acks0(c) || !c->admission.is_admitted ||
        !c->broker.connected) {
        return false;
    }
    if (c->pipeline_depth == 0) {
        c->pipeline_depth = 1 + transport_round_trip_us(&c->broker.transport) / REPLICATION_US;
    }
    return c->inflight.count >= c->pipeline_depth || c->pipeline_depth == 1;
}

static void on_poll(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    connection_run(context);
}

void sender_adopt(struct connection *c, struct accumulator_conn *kept)
{
    struct sender *s = c->sender = mem_alloc(sizeof *s);
    s->kept = kept;
    s->identity = accumulator_identity(kept);
    s->poll = loop_timer(&c->thread->loop, 0, on_poll, c);
    list_init(&s->requests);
}

static void open_sender(struct connection *c, const struct request_header *header, int16_t acks)
{
    char host[PEER_ADDRESS_SIZE];
    memcpy(host, c->peer.address, sizeof host);
    char *port = strrchr(host, ':');
    if (port != NULL) {
        *port = '\0';
    }
    const struct producer_identity identity = {
        host, c->peer.principal,        header->client_id, c->login, header->version,
        acks, buffer_slice(&c->subject)};
    sender_adopt(c, accumulator_open(c->thread->shared->accumulator, &identity));
    if (c->broker.ended) {
        sender_lose_broker(c);
    }
}

static bool pause_unless(struct sender *s, bool may_go_on)
{
    s->pauses_requests |= !may_go_on;
    return may_go_on;
}

bool sender_lets_pass(struct connection *c)
{
    struct sender *s = c->sender;
    return s == NULL ||
           pause_unless(s, s->state == SENDER_IDLE && !accumulator_status(s->kept).has_untried);
}

bool sender_prepare(struct connection *c, const struct request_header *header, int16_t acks)
{
    const struct producer_identity *identity = c->sender != NULL ? c->sender->identity : NULL;
    if (identity != NULL &&
        (identity->acks != acks || identity->version != header->version ||
         identity->login != c->login || !slice_equal(identity->client_id, header->client_id))) {
        if (!sender_lets_pass(c)) {
            return false;
        }
        sender_free(c);
    }
    if (c->sender == NULL) {
        open_sender(c, header, acks);
    }
    struct sender *s = c->sender;
    struct accumulator_status status = accumulator_status(s->kept);
    return pause_unless(s, !status.is_full && !status.is_ahead &&
                               c->inflight.count + s->request_count <
                                   connection_limits(c)->requests_in_flight + (acks == ACKS_NONE));
}

void sender_append(struct connection *c, struct iobuf frame)
{
    struct sender *s = c->sender;
    struct reader r = reader_of(slice_skip(iobuf_slice(&frame), FRAME_PREFIX_BYTES), false);
    struct request_header header;
    request_header_decode_start(&r, &header);
    request_header_decode_rest(&r, &header);
    struct produce_head head;
    struct produce_partitions *partitions = &c->thread->partitions;
    CHECK(produce_head_decode(&r, header.version, &head) &&
          produce_partitions_decode(&r, header.version, partitions));

    s->idle_ms = 0;
    c->has_kept_writes |= head.acks == ACKS_NONE;
    struct kept_request *request = accumulator_append(s->kept, frame, partitions->items,
                                                      partitions->count, clock_monotonic_ms());
    if (request != NULL) {
        request->correlation_id = header.correlation_id;
        request->timeout_ms = head.timeout_ms;
        list_append(&s->requests, &request->in_order);
        s->request_count++;
    }
    if (accumulator_status(s->kept).is_full) {
        metric_add(c->thread->shared->metrics.accumulator_waits, 1);
    }
}

bool sender_pauses_requests(const struct connection *c)
{
    return c->sender != NULL && c->sender->pauses_requests;
}

bool sender_owes_client(const struct connection *c)
{
    return c->sender != NULL && c->sender->request_count > 0;
}

bool sender_has_work(const struct connection *c)
{
    const struct sender *s = c->sender;
    return s != NULL && (s->state != SENDER_IDLE || accumulator_status(s->kept).has_work);
}

void sender_refresh(struct connection *c)
{
    bool is_closing = connection_awaits_client_end(c) && c->sender->identity->acks == ACKS_NONE;
    accumulator_refresh(c->sender->kept, is_closing, clock_monotonic_ms());
    c->sender->pauses_requests = false;
}

/* Sending. */

static bool can_send(const struct connection *c)
{
    const struct sender *s = c->sender;
    return s->state == SENDER_IDLE && accumulator_status(s->kept).has_work && c->broker.connected &&
           !c->broker.ended && !connection_is_within_request(c) && !relay_login_is_busy(c) &&
           !c->awaits_login_step && !c->sasl.under_way &&
           (s->identity->acks == ACKS_NONE ? c->ctx == NULL : c->inflight.count == 0);
}

static enum gate_decision ask_gate(struct connection *c)
{
    const struct producer_identity *identity = c->sender->identity;
    const struct request_header header = {API_PRODUCE, identity->version, 0, identity->client_id};
    if (identity->acks != ACKS_NONE || gate_hook_is_clear(c)) {
        return GATE_DECISION_OPEN;
    }
    return gate_hook_identify(c, &header) ? GATE_DECISION_HELD : gate_hook_screen(c, &header);
}

/* Meanwhile it has the broker show the client's rights, which no write can. */
static void wait_for_gate(struct connection *c)
{
    struct sender *s = c->sender;
    struct accumulator_status status = accumulator_status(s->kept);
    accumulator_hold(s->kept, GATE_HELD_MESSAGE);
    if (status.has_untried) {
        connection_wake(c);
    }
    if (status.lacks_rights && clock_monotonic_ms() >= s->next_describe_ms) {
        s->next_describe_ms = clock_monotonic_ms() + DESCRIBE_EVERY_MS;
        describe(c);
    }
}

void sender_send(struct connection *c)
{
    struct sender *s = c->sender;
    if (can_send(c)) {
        enum gate_decision decision = ask_gate(c);
        if (c->ctx != NULL && s->identity->acks == ACKS_NONE) {
            return; /* the gate is asking which cluster this is */
        }
        if (decision == GATE_DECISION_HELD) {
            wait_for_gate(c);
        } else if ((c->is_own && c->peer.node_id == BOOTSTRAP_NODE) ||
                   accumulator_status(s->kept).doubts_broker) {
            describe(c);
        } else {
            send_due_batches(c, decision == GATE_DECISION_SCREENED);
        }
    }
    struct accumulator_status status = accumulator_status(s->kept);
    if (s->state == SENDER_IDLE && c->inflight.count == 0 && status.awaits_another) {
        loop_timer_set(s->poll, POLL_MS);
    }
}

static void on_filtered_response(void *context, const struct slice *body)
{
    struct connection *c = context;
    request_ctx_end_own(c->ctx);
    if (body == NULL && !c->broker.ended) {
        connection_lose_broker(c, CLOSE_REFUSED, "a write could not be checked before it was sent");
    }
    sender_complete(c, body);
}

static bool guard_must_see(struct connection *c, const struct request_header *header,
                           struct slice frame)
{
    struct request_header decoded;
    struct reader r = reader_of(slice_skip(frame, FRAME_PREFIX_BYTES), false);
    request_header_decode_start(&r, &decoded);
    request_header_decode_rest(&r, &decoded);
    struct produce_head head;
    CHECK(produce_head_decode(&r, header->version, &head));
    return requests_ask_filter(c, header, &head, &r) == PRODUCE_HOLD;
}

static void send_due_batches(struct connection *c, bool is_screened)
{
    struct sender *s = c->sender;
    accumulator_drain(s->kept, clock_monotonic_ms(), &s->drained);
    if (s->drained.size == 0) {
        return;
    }
    struct request_header header;
    struct iobuf frame = sender_encode_request(c, &header);
    s->waited_ms = 0;
    if (is_screened ||
        (s->identity->acks == ACKS_NONE && guard_must_see(c, &header, iobuf_slice(&frame)))) {
        s->state = SENDER_WRITING_FILTERED;
        request_ctx_send_own(c, frame, is_screened, on_filtered_response, c);
    } else {
        s->state = SENDER_WRITING;
        connection_expect(c, &header, DISPOSITION_SENDER);
        conn_side_give(&c->broker, &frame);
        conn_side_flush(&c->broker, false);
    }
}

void sender_see_response(struct connection *c, struct slice body)
{
    sender_complete(c, &body);
}

static void on_described(void *context, const struct metadata_response *response)
{
    struct connection *c = context;
    struct sender *s = c->sender;
    accumulator_learn(s->kept, response, request_ctx_arena(s->describing), clock_monotonic_ms());
    request_ctx_end_own(s->describing);
    s->state = SENDER_IDLE;
}

static void describe(struct connection *c)
{
    struct sender *s = c->sender;
    const struct request_header header = {API_METADATA, 0, 0, s->identity->client_id};
    s->state = SENDER_DESCRIBING;
    s->waited_ms = 0;
    s->describing = request_ctx_open_own(c, &header);
    size_t count = 0;
    struct topic_ref *topics =
        accumulator_topics(s->kept, request_ctx_arena(s->describing), &count);
    probe_topics(s->describing, topics, count, on_described, c);
}

/* Ends. */

/* No client waits for these responses, so none would give up on a broker that hangs. */
static void tick_response(struct connection *c)
{
    struct sender *s = c->sender;
    bool is_waiting = c->is_own ? c->inflight.count > 0 : s->state != SENDER_IDLE;
    if (!is_waiting || s->identity->acks != ACKS_NONE || c->broker.ended) {
        s->waited_ms = 0;
        return;
    }
    bool is_writing = s->state == SENDER_WRITING || s->state == SENDER_WRITING_FILTERED;
    int64_t limit_ms = RESPONSE_GRACE_MS + (int64_t)s->throttle_ms + is_writing * ACKS0_TIMEOUT_MS;
    s->waited_ms += TICK_MS;
    if (s->waited_ms > limit_ms) {
        connection_lose_broker(c, CLOSE_TIMEOUT, "the broker has not responded for %u s",
                               s->waited_ms / 1000);
    }
}

void sender_tick(struct connection *c)
{
    struct sender *s = c->sender;
    if (sender_has_work(c) || accumulator_status(s->kept).has_partitions || s->pauses_requests ||
        c->intake != INTAKE_OPEN || c->ctx != NULL) {
        connection_wake(c);
        tick_response(c);
    } else if ((s->idle_ms += TICK_MS) > IDLE_MS_MAX) {
        sender_free(c);
    }
}

void sender_lose_broker(struct connection *c)
{
    struct sender *s = c->sender;
    if (s->state == SENDER_WRITING) {
        sender_complete(c, NULL);
    }
    if (s->state != SENDER_IDLE || s->is_disconnected) {
        return; /* a filter still has the request, and will wake the connection */
    }
    s->is_disconnected = true;
    /* At a stop, the broker's last error says more. */
    accumulator_disconnect(s->kept,
                           c->thread->stopping == STOPPING_NOW
                               ? NULL
                               : "the connection ended before the broker confirmed them",
                           clock_monotonic_ms());
    c->responses_are_cut |= s->request_count > 0;
    sender_drop_requests(c);
    connection_wake(c);
}

void sender_free(struct connection *c)
{
    struct sender *s = c->sender;
    if (s != NULL) {
        if (!s->is_disconnected) {
            accumulator_disconnect(s->kept, NULL, clock_monotonic_ms());
        }
        CHECK(s->state == SENDER_IDLE && s->request_count == 0);
        accumulator_close(s->kept);
        event_free(s->poll);
        free(s);
        c->sender = NULL;
    }
}
