/* requests: the rules for frames that a client sends. */
#include <inttypes.h>

#include "base/wire/sasl.h"
#include "proxy/relay/client_subject.h"
#include "proxy/relay/connection.h"
#include "proxy/relay/write_failures.h"

enum {
    HELD_PRODUCE_BYTES_MAX = 2 * 1024 * 1024 /* above what clients send unless told to */
};

/* A request of which at least the size has been read. */
struct frame {
    uint8_t *bytes;
    size_t size;
    size_t available; /* no more than `size` */
    struct request_header header;
    struct reader reader;
    bool is_spared;
    bool has_more; /* bytes have been read behind it */
};

static bool is_whole(const struct frame *f)
{
    return f->available == f->size;
}

static struct frame_plan act(const struct frame *f, enum frame_action action)
{
    return (struct frame_plan){action, f->size};
}

/* What a size that no request has is likely to be the start of. */
static const char *mistaken_protocol(struct slice start)
{
    static const struct {
        const char *start;
        const char *advice;
    } known[] = {
        {"\x16\x03", "the client speaks TLS, and this port is plaintext"},
        {"PROX", "the peer sent a PROXY header, and proxy_protocol is off"},
        {"\r\n\r\n", "the peer sent a PROXY header, and proxy_protocol is off"},
        {"GET ", "the client speaks HTTP, which belongs on the admin port"},
        {"HEAD", "the client speaks HTTP, which belongs on the admin port"},
        {"POST", "the client speaks HTTP, which belongs on the admin port"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (slice_starts_with(start, slice_of(known[i].start))) {
            return known[i].advice;
        }
    }
    return NULL;
}

static bool check_size(struct connection *c, int32_t size, struct slice start)
{
    uint64_t limit = connection_limits(c)->frame_bytes;
    bool fits = size >= 0 && (uint64_t)size <= limit;
    const char *advice = !fits || !c->client_has_sent ? mistaken_protocol(start) : NULL;
    if (advice != NULL) {
        connection_refuse(c, CLOSE_MALFORMED, "%s", advice);
    } else if (size < 0) {
        connection_refuse(c, CLOSE_MALFORMED, "a request has a negative size");
    } else if (!fits) {
        connection_refuse(c, CLOSE_OVERSIZED,
                          "a request of %d bytes is larger than limits.frame, %" PRIu64 " bytes",
                          size, limit);
    }
    return c->intake != INTAKE_DISCARDING;
}

static bool is_too_new(const struct request_header *header)
{
    return header->version > api_find((int)header->api_key)->max_version;
}

static bool check_api(struct connection *c, const struct request_header *header)
{
    const struct api *api = api_find((int)header->api_key);
    if (api == NULL) {
        connection_refuse(c, CLOSE_UNSUPPORTED, "API key %d is unknown to this holdfast",
                          (int16_t)header->api_key);
    } else if ((api->handling & API_REFUSED) != 0) {
        connection_refuse(c, CLOSE_UNSUPPORTED,
                          "%s is for brokers and controllers, and is not relayed", api->name);
    } else if (header->version < 0 || (is_too_new(header) && header->api_key != API_API_VERSIONS)) {
        connection_refuse(c, CLOSE_UNSUPPORTED, "%s v%d is not offered; the newest is v%d",
                          api->name, header->version, api->max_version);
    }
    return c->intake != INTAKE_DISCARDING;
}

/* The reader has failed, perhaps only because the rest is still to come. */
static struct frame_plan plan_unreadable(struct connection *c, const struct frame *f)
{
    if (!is_whole(f)) {
        return act(f, f->available < HEAD_BYTES_MAX ? FRAME_WAIT : FRAME_HOLD);
    }
    connection_refuse(c, CLOSE_MALFORMED, "a request is malformed: %s", f->reader.error);
    return act(f, FRAME_DROP);
}

static void count(const struct connection *c, const struct frame *f)
{
    metric_add(c->thread->shared->metrics.requests[f->header.api_key], 1);
}

static struct frame_plan stream(struct connection *c, const struct frame *f,
                                enum disposition disposition)
{
    connection_expect(c, &f->header, disposition);
    c->expects_streamed = true;
    count(c, f);
    return act(f, FRAME_STREAM);
}

static struct frame_plan hand_to_filters(struct connection *c, const struct frame *f)
{
    if (!is_whole(f)) {
        return act(f, FRAME_HOLD);
    }
    count(c, f);
    request_ctx_open(c, flow_keep(&c->requests, (struct slice){f->bytes, f->size}));
    return act(f, FRAME_DROP);
}

static bool is_stopped(enum gate_decision decide)
{
    return decide == GATE_DECISION_SCREENED || decide == GATE_DECISION_HELD;
}

static enum gate_decision gate_decision_of(struct connection *c, const struct frame *f)
{
    return gate_hook_is_clear(c) ? GATE_DECISION_OPEN : gate_hook_screen(c, &f->header);
}

static struct frame_plan hand_to_gate(struct connection *c, const struct frame *f)
{
    if (!is_whole(f)) {
        return act(f, FRAME_HOLD);
    }
    count(c, f);
    request_ctx_open_first(c, flow_keep(&c->requests, (struct slice){f->bytes, f->size}));
    return act(f, FRAME_DROP);
}

/* A response would take reading all of it. A closed connection makes a producer retry just as well.
 */
static struct frame_plan drop_held(struct connection *c, const struct frame *f, bool is_acks0)
{
    const struct gate_hook *gate_hook = &c->thread->shared->gate_hook;
    gate_hook->on_dropped(gate_hook->context);
    gate_hook->on_lost(gate_hook->context, is_acks0);
    connection_drain(c);
    return act(f, FRAME_DROP);
}

static bool is_turned_away(const struct connection *c, const struct frame *f)
{
    return c->broker.ended || (c->intake == INTAKE_DRAINING && !f->is_spared);
}

enum produce_plan requests_ask_filter(struct connection *c, const struct request_header *header,
                                      const struct produce_head *head, const struct reader *topics)
{
    const struct shared *shared = c->thread->shared;
    for (size_t i = 0; i < shared->filter_count; i++) {
        const struct request_filter *filter = &shared->filters[i];
        if (filter->plan_produce != NULL) {
            const struct produce_query query = {c->thread->setup.settings, &c->peer, header, head,
                                                &c->filter_states[i],      topics};
            return filter->plan_produce(filter->context, &query);
        }
    }
    return PRODUCE_KEEP;
}

/* The filter counts what it is asked about, so it is asked once however often the frame waits. */
static enum produce_plan filter_plan_of(struct connection *c, const struct frame *f,
                                        const struct produce_head *head)
{
    if (!c->next_write.is_planned) {
        c->next_write = (struct next_write){requests_ask_filter(c, &f->header, head, &f->reader),
                                            .is_planned = true};
    }
    return c->next_write.plan;
}

/* Whether the sender is to take the request, if its form allows. One with acks=0 goes there ahead
 * of the gate, which the sender asks when it sends. */
static bool is_for_sender(struct connection *c, const struct frame *f,
                          const struct produce_head *head, bool is_gate_stopped)
{
    if (head->transactional_id.data != NULL || !c->admission.is_admitted) {
        return false;
    }
    if (head->acks == ACKS_NONE) {
        return filter_plan_of(c, f, head) != PRODUCE_KEEP || is_gate_stopped;
    }
    return head->acks == ACKS_LEADER && !is_gate_stopped &&
           filter_plan_of(c, f, head) == PRODUCE_FORCE && sender_should_queue(c, f->has_more);
}

static struct frame_plan hand_to_sender(struct connection *c, const struct frame *f,
                                        bool is_gate_stopped)
{
    count(c, f);
    struct iobuf frame = flow_keep(&c->requests, (struct slice){f->bytes, f->size});
    if (c->next_write.plan == PRODUCE_HOLD) {
        request_ctx_open_to_keep(c, frame, is_gate_stopped);
    } else {
        sender_append(c, frame);
    }
    return act(f, FRAME_DROP);
}

static struct frame_plan plan_relayed_write(struct connection *c, const struct frame *f,
                                            const struct produce_head *head, uint8_t *body)
{
    bool is_acks0 = head->acks == ACKS_NONE;
    switch (filter_plan_of(c, f, head)) {
    case PRODUCE_HOLD:
        return hand_to_filters(c, f);
    case PRODUCE_FORCE:
        produce_force_acks(body, head);
        return stream(c, f, is_acks0 ? DISPOSITION_SWALLOW : DISPOSITION_RELAY);
    case PRODUCE_KEEP:
        break;
    }
    if (!is_acks0) {
        return stream(c, f, DISPOSITION_RELAY);
    }
    c->expects_streamed = false;
    count(c, f);
    return act(f, FRAME_STREAM);
}

static struct frame_plan plan_produce(struct connection *c, struct frame *f)
{
    uint8_t *body = f->bytes + f->available - f->reader.rest.size;
    struct produce_head head;
    if (!produce_head_decode(&f->reader, f->header.version, &head)) {
        return plan_unreadable(c, f);
    }
    bool is_acks0 = head.acks == ACKS_NONE;
    if (!is_acks0 && is_turned_away(c, f)) {
        return act(f, FRAME_DROP);
    }
    c->closing_ms = c->quiet_ms = 0;
    enum gate_decision decide = gate_decision_of(c, f);
    if (is_for_sender(c, f, &head, is_stopped(decide))) {
        if (!sender_prepare(c, &f->header, head.acks)) {
            return act(f, FRAME_WAIT);
        }
        if (!is_whole(f)) {
            c->next_write.is_acks0 = is_acks0;
            return act(f, FRAME_HOLD);
        }
        if (sender_accepts(c, f->header.version, f->reader)) {
            return hand_to_sender(c, f, is_stopped(decide));
        }
    }
    if (is_acks0 && c->broker.ended) {
        write_failures_report_lost(c, 1);
        return act(f, FRAME_DROP);
    }
    if (!sender_lets_pass(c)) {
        return act(f, FRAME_WAIT);
    }
    if (decide == GATE_DECISION_HELD && f->size > HELD_PRODUCE_BYTES_MAX) {
        return drop_held(c, f, is_acks0);
    }
    return is_stopped(decide) ? hand_to_gate(c, f) : plan_relayed_write(c, f, &head, body);
}

/* What the next frame is depends on the broker's response, so reading pauses until then. */
static struct frame_plan plan_login_step(struct connection *c, struct frame *f,
                                         enum disposition disposition)
{
    if (!is_whole(f)) {
        return act(f, FRAME_HOLD);
    }
    struct slice text = f->reader.rest;
    bool is_handshake = disposition != DISPOSITION_TOKEN && f->header.api_key == API_SASL_HANDSHAKE;
    if (disposition != DISPOSITION_TOKEN &&
        !(is_handshake ? sasl_handshake_request_decode(&f->reader, &text)
                       : sasl_authenticate_request_decode(&f->reader, &text))) {
        return plan_unreadable(c, f);
    }
    if (is_handshake) {
        sasl_observer_propose(&c->sasl, text, f->header.version);
    } else {
        sasl_observer_see_client_token(&c->sasl, text);
    }
    c->awaits_login_step = true;
    return stream(c, f, disposition);
}

static struct frame_plan plan_by_api(struct connection *c, struct frame *f)
{
    enum api_key key = f->header.api_key;
    if (key != API_PRODUCE && is_turned_away(c, f)) {
        return act(f, FRAME_DROP);
    }
    if (key != API_PRODUCE && !sender_lets_pass(c)) {
        return act(f, FRAME_WAIT);
    }
    if (c->relay_login != NULL && !relay_login_lets_pass(c, key)) {
        return act(f, c->intake == INTAKE_DISCARDING ? FRAME_DROP : FRAME_WAIT);
    }
    if (!c->admission.is_admitted) {
        if (!admission_check(c, key)) {
            return act(f, FRAME_DROP);
        }
        if (c->requests.whole == NULL && admission_probe(c, &f->header, f->size)) {
            return act(f, FRAME_WAIT);
        }
    }
    /* A frame that has been collected came this way when it began, and cannot wait now. */
    if (!gate_hook_is_clear(c) && c->requests.whole == NULL && gate_hook_identify(c, &f->header)) {
        return act(f, FRAME_WAIT);
    }
    if (is_too_new(&f->header)) {
        /* No broker has this version of ApiVersions, so each one responds with its range. */
        f->header.version = INT16_MAX;
        request_patch_version(f->bytes, f->header.version);
        return stream(c, f, DISPOSITION_RELAY);
    }
    request_header_decode_rest(&f->reader, &f->header);
    if (!reader_ok(&f->reader)) {
        return plan_unreadable(c, f);
    }
    if (key == API_PRODUCE) {
        return plan_produce(c, f);
    }
    if (!is_whole(f) && (key == API_API_VERSIONS
                             ? c->failover_serial != 0
                             : failover_replaces_ids(c, key, f->header.version, MESSAGE_REQUEST))) {
        return act(f, FRAME_HOLD);
    }
    failover_replace_ids(c, key, f->header.version, MESSAGE_REQUEST,
                         f->bytes + f->available - f->reader.rest.size, f->reader.rest.size);
    if (key == API_API_VERSIONS) {
        struct slice software = api_versions_request_software(f->reader, f->header.version);
        snprintf(c->peer.software, sizeof c->peer.software, "%.*s", SLICE_ARGS(software));
        failover_see_software(c);
    }
    if (key == API_SASL_HANDSHAKE || key == API_SASL_AUTHENTICATE) {
        return plan_login_step(c, f, DISPOSITION_RELAY);
    }
    if (is_stopped(gate_decision_of(c, f))) {
        return hand_to_gate(c, f);
    }
    return request_ctx_is_wanted(c, key) ? hand_to_filters(c, f) : stream(c, f, DISPOSITION_RELAY);
}

static struct frame_plan plan_request(struct connection *c, uint8_t *bytes, size_t available)
{
    const struct frame_plan discard = {FRAME_DROP, available};
    if (c->intake == INTAKE_DISCARDING) {
        return discard;
    }
    struct slice start = {bytes, available};
    struct frame f = {
        .bytes = bytes, .reader = reader_of(start, false), .is_spared = c->spares_collected};
    c->spares_collected = false;
    int32_t size = reader_int32(&f.reader);
    if (!reader_ok(&f.reader)) {
        return (struct frame_plan){FRAME_WAIT, 0};
    }
    if (!check_size(c, size, start)) {
        return discard;
    }
    f.size = FRAME_PREFIX_BYTES + (size_t)size;
    f.has_more = available > f.size;
    f.available = available < f.size ? available : f.size;
    f.reader.rest = slice_head(f.reader.rest, f.available - FRAME_PREFIX_BYTES);

    if (sasl_observer_expects_bare_token(&c->sasl)) {
        f.header.api_key = API_SASL_AUTHENTICATE;
        return is_turned_away(c, &f) ? act(&f, FRAME_DROP)
                                     : plan_login_step(c, &f, DISPOSITION_TOKEN);
    }
    request_header_decode_start(&f.reader, &f.header);
    if (!reader_ok(&f.reader)) {
        return plan_unreadable(c, &f);
    }
    if (!check_api(c, &f.header) || (!c->client_has_sent && !client_subject_take(c))) {
        return discard;
    }
    if (!c->client_has_sent) {
        gate_hook_drain_if_stale(c);
        c->client_has_sent = true;
        admission_begin(c);
        upstream_begin(c);
    }
    struct frame_plan plan = plan_by_api(c, &f);
    if (plan.action == FRAME_STREAM || plan.action == FRAME_DROP) {
        c->next_write = (struct next_write){0};
    }
    c->spares_collected = f.is_spared && plan.action == FRAME_WAIT;
    return plan;
}

static bool is_discarding(const struct connection *c)
{
    return c->intake == INTAKE_DISCARDING;
}

static bool is_paused(const struct connection *c)
{
    return !is_discarding(c) && (c->ctx != NULL || c->reply.data != NULL || c->awaits_login_step ||
                                 sender_pauses_requests(c) || relay_login_is_busy(c) ||
                                 c->inflight.count >= connection_limits(c)->requests_in_flight);
}

static void on_end(struct connection *c, enum io_result how, const char *cause)
{
    c->client_left_first |= c->intake == INTAKE_OPEN;
    c->closing_ms = 0;
    if (how == IO_TLS_FAILED) {
        connection_refuse(c, CLOSE_TLS, "TLS with the client: %s", cause);
    } else if (how == IO_FAILED) {
        log_debug(connection_log(c), "lost a client", log_text("cause", cause),
                  log_text("client", c->peer.address));
    }
}

static void on_too_large(struct connection *c, size_t frame_size, size_t ceiling)
{
    connection_refuse(c, CLOSE_MEMORY,
                      "a request of %zu bytes must be read whole, and limits.memory leaves %zu",
                      frame_size, ceiling);
}

const struct flow_rules request_rules = {
    .is_paused = is_paused,
    .is_urgent = is_discarding,
    .plan = plan_request,
    .claim_for = budget_claim_for_request,
    .on_end = on_end,
    .on_too_large = on_too_large,
};
