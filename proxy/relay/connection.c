#include "proxy/relay/connection.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/format.h"
#include "proxy/relay/client_subject.h"
#include "proxy/relay/remote_conn.h"
#include "proxy/relay/write_failures.h"

enum {
    ROUNDS_PER_RUN = 4,
    SILENCE_MS = 10 * 60 * 1000, /* before the first request; the broker's own limit rules after */
    HALF_CLOSE_QUIET_MS = 2000,
    /* For a logged-in client that goes on writing with acks=0. Its rights were last shown at the
     * half-close at worst, and others may send its writes only while that is recent. */
    HALF_CLOSE_LOGGED_IN_MS = 10 * 1000,
    /* A drain spares a new connection for a moment, so that its client sees no refusal. */
    DRAIN_GRACE_MS = 1000,
    DRAIN_SILENT_GRACE_MS = 3000,
};

void connection_on_ready(void *connection)
{
    connection_run(connection);
}

static struct connection *connection_new(struct io_thread *w, const struct peer *peer)
{
    struct connection *c = mem_alloc(sizeof *c);
    c->thread = w;
    c->peer = *peer;
    c->client.buffers = c->broker.buffers = &w->buffers;
    c->client.written_bytes = w->shared->metrics.to_clients;
    c->broker.written_bytes = w->shared->metrics.to_brokers;
    c->requests = (struct flow){
        .connection = c, .rules = &request_rules, .from = &c->client, .to = &c->broker};
    c->responses = (struct flow){
        .connection = c, .rules = &response_rules, .from = &c->broker, .to = &c->client};
    list_append(&w->connections, &c->all);
    return c;
}

void connection_open(struct io_thread *w, int fd, const struct peer *peer)
{
    struct connection *c = connection_new(w, peer);
    transport_open(&c->client.transport, w->loop.base, fd, connection_on_ready, c);
    c->client.transport.writable = true;
    handshake_begin(c);
    connection_run(c);
}

void connection_open_own(struct io_thread *w, struct own_conn own)
{
    const struct producer_identity *client = accumulator_identity(own.conn);
    struct peer peer = {
        .node_id = own.leader_id != LEADER_UNKNOWN ? own.leader_id : BOOTSTRAP_NODE,
        .principal = client->principal != NULL ? mem_string(client->principal) : NULL,
    };
    snprintf(peer.address, sizeof peer.address, "%s", client->host);
    struct connection *c = connection_new(w, &peer);
    c->is_own = c->client_has_sent = c->admission.is_admitted = c->is_half_closed = true;
    c->login = client->login;
    buffer_append(&c->subject, client->subject);
    c->phase = PHASE_RELAYING;
    c->intake = INTAKE_DISCARDING;
    conn_side_close(&c->client);
    sender_adopt(c, own.conn);
    upstream_begin(c);
    if (c->login == LOGIN_RELAY) {
        relay_login_require(c);
    }
}

void connection_leave_filters(struct connection *c)
{
    const struct shared *shared = c->thread->shared;
    for (size_t i = 0; i < shared->filter_count; i++) {
        const struct request_filter *filter = &shared->filters[i];
        if (c->filter_states[i] != NULL && filter->on_close != NULL) {
            filter->on_close(filter->context, c->filter_states[i], c->client_left_first);
        }
    }
}

static void connection_free(struct connection *c)
{
    struct shared *shared = c->thread->shared;
    bool is_own = c->is_own;
    connection_leave_filters(c);
    sender_free(c);
    list_link_remove(&c->all);
    list_link_remove(&c->woken);
    request_ctx_drop_reply(c);
    admission_end(c);
    probe_forget(c);
    sasl_observer_fini(&c->sasl);
    buffer_fini(&c->subject);
    free(c->peer.principal);
    free(c);
    metric_add(shared->metrics.connections, is_own ? 0 : -1);
}

void connection_wake(struct connection *c)
{
    if (c->is_running) {
        c->runs_again = true;
    } else {
        io_thread_wake(c->thread, &c->woken);
    }
}

void connection_expect(struct connection *c, const struct request_header *header,
                       enum disposition disposition)
{
    inflight_push(&c->inflight, (struct expected){header->correlation_id, header->version,
                                                  (uint8_t)header->api_key, (uint8_t)disposition,
                                                  (uint32_t)clock_monotonic_us()});
    if (c->inflight.count == connection_limits(c)->requests_in_flight) {
        metric_add(c->thread->shared->metrics.pipeline_waits, 1);
    }
}

void connection_send_request(struct connection *c, struct iobuf *frame)
{
    if (!relay_login_holds(c, frame)) {
        conn_side_give(&c->broker, frame);
    }
}

static void narrow_intake(struct connection *c, enum intake intake)
{
    if (intake > c->intake) {
        c->intake = intake;
        connection_wake(c);
    }
}

void connection_drain(struct connection *c)
{
    c->spares_collected |= c->intake == INTAKE_OPEN && c->requests.wanted > 0;
    narrow_intake(c, INTAKE_DRAINING);
}

static void report(struct connection *c, enum log_level level, enum close_reason reason,
                   const char *format, va_list arguments)
{
    struct failure failure = failure_of(format, arguments);
    relay_metrics_close(&c->thread->shared->metrics, level, &c->peer, reason, failure.cause);
}

void connection_refuse(struct connection *c, enum close_reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(c, LEVEL_WARN, reason, format, arguments);
    va_end(arguments);
    c->client_left_first |= c->intake == INTAKE_OPEN;
    narrow_intake(c, INTAKE_DISCARDING);
}

void connection_lose_broker(struct connection *c, enum close_reason reason, const char *format, ...)
{
    /* Brokers close idle connections as a matter of course. */
    bool is_routine =
        reason == CLOSE_BROKER_CLOSED && c->inflight.count == 0 && c->responses.body_left == 0;
    va_list arguments;
    va_start(arguments, format);
    report(c, is_routine ? LEVEL_DEBUG : LEVEL_WARN, reason, format, arguments);
    va_end(arguments);
    c->broker.ended = true;
    connection_drain(c);
    connection_wake(c);
}

void connection_cut(struct connection *c, enum close_reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(c, LEVEL_WARN, reason, format, arguments);
    va_end(arguments);
    c->phase = PHASE_CLOSED;
    connection_wake(c);
}

static void close_broker(struct connection *c)
{
    upstream_end(c);
    relay_login_end(c);
    flow_abandon(&c->responses);
    conn_side_close(&c->broker);
    c->responses_are_cut |= c->responses.body_left > 0 || c->inflight.owed > 0;
    c->responses.body_left = 0;
    c->awaits_login_step = false;

    size_t acks0 = 0;
    bool was_asked = false;
    while (c->inflight.count > 0) {
        enum disposition disposition = inflight_pop_oldest(&c->inflight).disposition;
        acks0 += disposition == DISPOSITION_SWALLOW;
        was_asked |= disposition == DISPOSITION_FILTER;
    }
    write_failures_report_lost(c, acks0);
    if (was_asked) {
        request_ctx_deliver(c, NULL);
    }
    if (c->sender != NULL) {
        sender_lose_broker(c);
    }
}

/* The broker will never answer the part of a request that it has been sent. */
static void abandon_request(struct connection *c)
{
    struct flow *f = &c->requests;
    bool is_cut = f->body_left > 0 && !f->drops_body;
    c->has_cut_request |= is_cut;
    if (is_cut && c->expects_streamed && c->inflight.count > 0) {
        (void)inflight_pop_newest(&c->inflight);
    }
    f->body_left = 0;
    flow_abandon(f);
}

static bool owes_client(const struct connection *c)
{
    return c->ctx != NULL || c->reply.data != NULL || c->inflight.owed > 0 ||
           c->responses.body_left > 0 || sender_owes_client(c) ||
           (c->requests.wanted > 0 && !c->next_write.is_acks0) || !conn_side_is_flushed(&c->client);
}

static bool has_finished(const struct connection *c)
{
    return c->client.ended && !owes_client(c) && c->inflight.count == 0 &&
           conn_side_is_flushed(&c->broker) && !sender_has_work(c);
}

static void apply_stopping(struct connection *c)
{
    enum stopping stopping = c->thread->stopping;
    if (stopping == STOPPING_NOW && c->phase != PHASE_CLOSED) {
        connection_cut(c, CLOSE_TIMEOUT, "holdfast is stopping, and its drain is over%s",
                       sender_has_work(c) ? ": writes that it has not read yet are lost uncounted"
                                          : "");
    } else if (stopping == STOPPING_DRAIN &&
               c->age_ms > (c->client_has_sent ? DRAIN_GRACE_MS : DRAIN_SILENT_GRACE_MS)) {
        connection_drain(c);
    }
}

static void settle(struct connection *c)
{
    apply_stopping(c);
    if (c->client.write_closed && c->intake == INTAKE_OPEN) {
        c->client_left_first = true;
        connection_drain(c); /* the broker need not work on responses that nobody will get */
    }
    if (c->broker.ended || c->client.ended) {
        upstream_skip_silent_bootstrap(c);
    }
    if (c->broker.ended) {
        close_broker(c);
    }
    if (c->client.ended || c->intake == INTAKE_DISCARDING) {
        abandon_request(c);
    }
    if (c->has_cut_request && sender_has_work(c) && c->inflight.count == 0 &&
        c->responses.body_left == 0 && conn_side_is_flushed(&c->broker)) {
        close_broker(c); /* so that another connection sends what is kept */
    }
    if (c->phase == PHASE_RELAYING && has_finished(c)) {
        c->phase = PHASE_CLOSED;
    } else if (c->phase == PHASE_RELAYING && c->intake != INTAKE_OPEN && !c->is_half_closed &&
               !owes_client(c)) {
        transport_shut(&c->client.transport);
        c->client.write_closed = c->is_half_closed = true;
        c->closing_ms = 0;
        c->runs_again |= c->sender != NULL; /* which must know before the client can reconnect */
    }
    if (c->phase == PHASE_CLOSED) {
        c->intake = INTAKE_DISCARDING;
        abandon_request(c);
        conn_side_close(&c->client);
        close_broker(c);
    }
}

static void step(struct connection *c)
{
    if (c->phase < PHASE_RELAYING) {
        handshake_step(c);
    }
    if (c->phase == PHASE_RELAYING) {
        if (c->upstream != NULL) {
            upstream_step(c);
        }
        conn_side_flush(&c->broker, false);
        conn_side_flush(&c->client, false);
        flow_run(&c->responses);
        if (c->sender != NULL) {
            conn_side_flush(&c->client, false);
            sender_refresh(c);
        }
        if (c->relay_login != NULL) {
            relay_login_step(c);
        }
        flow_run(&c->requests);
        if (c->relay_login != NULL) {
            relay_login_step(c);
        }
        if (c->sender != NULL) {
            sender_send(c);
        }
    }
    settle(c);
    request_ctx_step(c);
}

void connection_run(struct connection *c)
{
    list_link_remove(&c->woken);
    if (c->remote != NULL) {
        remote_conn_run(c->remote);
        return;
    }
    c->is_running = c->runs_again = true;
    for (int round = 0; round < ROUNDS_PER_RUN && c->runs_again; round++) {
        c->runs_again = false;
        step(c);
    }
    c->is_running = false;
    if (c->runs_again) {
        connection_wake(c);
    } else if (c->phase == PHASE_CLOSED && c->ctx == NULL) {
        connection_free(c);
        return;
    }
    if (!c->admission.is_admitted) {
        admission_count_memory(c);
    }
    /* An ended socket is readable for ever, which must not keep the loop awake. */
    c->client.transport.readable |= c->client.ended;
    transport_watch(&c->client.transport);
    transport_watch(&c->broker.transport);
}

/* Counts a tick on a clock that is running, and returns whether it has passed its limit. */
static bool expires(uint32_t *clock_ms, bool is_running, uint64_t limit_ms)
{
    if (is_running && *clock_ms < UINT32_MAX - TICK_MS) {
        *clock_ms += TICK_MS;
    }
    return is_running && *clock_ms > limit_ms;
}

static bool tick_flow(struct connection *c, struct flow *f)
{
    bool lacks_memory = list_link_is_listed(&f->waiting);
    if (!expires(&f->waited_ms, lacks_memory || flow_awaits_peer(f),
                 connection_limits(c)->frame_timeout_ms)) {
        return false;
    }
    enum close_reason reason = lacks_memory ? CLOSE_MEMORY : CLOSE_TIMEOUT;
    const char *cause = lacks_memory ? "found no room in limits.memory" : "was not finished";
    if (f == &c->requests) {
        connection_refuse(c, reason, "a request %s within limits.frame_timeout", cause);
    } else {
        connection_lose_broker(c, reason, "the broker's answer %s within limits.frame_timeout",
                               cause);
    }
    return true;
}

/* A peer may stop reading for as long as it likes, unless others want the memory that it holds. */
static bool tick_writes(struct connection *c, struct conn_side *s)
{
    if (expires(&s->stalled_ms, s->connected && !conn_side_is_flushed(s),
                connection_limits(c)->frame_timeout_ms) &&
        io_thread_is_pressed(c->thread)) {
        connection_cut(c, CLOSE_MEMORY, "the %s has stopped reading, and limits.memory is short",
                       s == &c->client ? "client" : "broker");
    }
    return c->phase == PHASE_CLOSED;
}

bool connection_awaits_client_end(const struct connection *c)
{
    return c->is_half_closed && !c->client.ended && c->half_closed_ms < HALF_CLOSE_QUIET_MS;
}

/* How long a client may go on writing with acks=0 after the half-close. One that never reads does
 * not notice it, and cutting it off would lose what it has under way. */
static uint64_t half_close_limit_ms(const struct connection *c)
{
    const struct limit_settings *limits = connection_limits(c);
    if (!c->has_kept_writes || !c->is_half_closed) {
        return limits->frame_timeout_ms;
    }
    bool is_unlimited = login_is_repeatable(c->login) && !client_subject_has_lapsed(c);
    uint64_t limit_ms = is_unlimited ? UINT64_MAX : HALF_CLOSE_LOGGED_IN_MS;
    /* The other half is for writing what has been read by then. */
    bool must_stop = c->thread->stopping != STOPPING_NO && limits->drain_timeout_ms / 2 < limit_ms;
    return must_stop ? limits->drain_timeout_ms / 2 : limit_ms;
}

static void tick_closing(struct connection *c)
{
    bool is_listening = c->is_half_closed && flow_can_read(&c->requests);
    bool is_quiet =
        c->intake == INTAKE_DISCARDING || (c->requests.body_left == 0 && c->requests.wanted == 0);
    bool is_closing = !is_listening && (c->client.ended || c->intake != INTAKE_OPEN);
    bool awaits_writes = sender_pauses_requests(c) || sender_has_work(c);
    if (expires(&c->half_closed_ms, is_listening, half_close_limit_ms(c)) ||
        expires(&c->quiet_ms, is_listening && is_quiet, HALF_CLOSE_QUIET_MS)) {
        if (c->has_kept_writes) {
            transport_reset_at_close(&c->client.transport);
            abandon_request(c);
            conn_side_close(&c->client);
        }
        c->client.ended = true;
        c->closing_ms = 0;
        connection_wake(c);
    } else if (expires(&c->closing_ms, is_closing && (!awaits_writes || sender_owes_client(c)),
                       connection_limits(c)->frame_timeout_ms)) {
        connection_cut(c, CLOSE_TIMEOUT,
                       "it was closing, and made no progress within limits.frame_timeout");
    }
}

void connection_tick(struct connection *c)
{
    if (c->phase == PHASE_CLOSED) {
        return;
    }
    bool is_in_handshake = c->phase < PHASE_RELAYING;
    if (expires(&c->age_ms, !transport_awaits_turn(&c->client.transport),
                is_in_handshake ? connection_limits(c)->handshake_timeout_ms : SILENCE_MS) &&
        !c->client_has_sent) {
        connection_cut(c, CLOSE_TIMEOUT, "%s",
                       c->phase == PHASE_PROXY_HEADER
                           ? "no PROXY header came within limits.handshake_timeout"
                       : c->phase == PHASE_TLS
                           ? "the TLS handshake did not end within limits.handshake_timeout"
                           : "the client sent no request in ten minutes");
        return;
    }
    apply_stopping(c);
    gate_hook_drain_if_stale(c);
    failover_tick(c);
    request_ctx_tick(c);
    if (c->sender != NULL) {
        sender_tick(c);
    }
    if (c->relay_login != NULL) {
        relay_login_tick(c);
    }
    if (c->upstream != NULL) {
        upstream_tick(c);
    }
    if (!is_in_handshake && !tick_flow(c, &c->requests) && !tick_flow(c, &c->responses) &&
        !tick_writes(c, &c->client) && !tick_writes(c, &c->broker)) {
        tick_closing(c);
    }
}
