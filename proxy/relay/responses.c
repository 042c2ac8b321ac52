/* responses: the rules for frames that a broker sends. */
#include "base/clock.h"
#include "base/wire/addresses.h"
#include "base/wire/errors.h"
#include "base/wire/sasl.h"
#include "proxy/relay/broker_map.h"
#include "proxy/relay/connection.h"
#include "proxy/relay/write_failures.h"

/* A response that has been read whole. */
struct response {
    struct expected expected;
    enum api_key key;
    struct reader reader; /* at the body */
    struct buffer edited;
    bool is_edited;
};

static struct slice body_of(const struct response *a)
{
    return a->is_edited ? buffer_slice(&a->edited) : a->reader.rest;
}

static bool advertise(void *context, const struct broker_entry *broker, struct address *address)
{
    struct address real;
    return address_init(&real, broker->host, broker->port) &&
           broker_map_advertise(context, broker->node_id, &real, address);
}

static void rewrite_addresses(struct connection *c, struct response *a, struct reader *r)
{
    if (addresses_possible(a->key, a->expected.version)) {
        const struct address_map map = {c->thread->shared->broker_map, advertise};
        *r = a->reader;
        a->is_edited =
            addresses_rewrite(r, a->key, a->expected.version, &map, &a->edited) == REWRITE_CHANGED;
    }
}

static void note_unknown_topic(void *context, const struct produce_outcome *outcome)
{
    *(bool *)context |= produce_error_is_unknown_topic(outcome->error_code);
}

static void edit_produce(struct connection *c, struct response *a, struct reader *r)
{
    const struct shared *shared = c->thread->shared;
    int16_t version = a->expected.version;
    bool has_unknown_topic = false;
    if (!produce_response_scan(r, version, note_unknown_topic, &has_unknown_topic)) {
        return;
    }
    if (reader_tag_count(r) > 0) {
        rewrite_addresses(c, a, r);
    }
    for (size_t i = 0; has_unknown_topic && reader_ok(r) && i < shared->filter_count; i++) {
        const struct request_filter *filter = &shared->filters[i];
        struct buffer amended = {0};
        if (filter->amend_produce != NULL &&
            filter->amend_produce(filter->context, version, body_of(a), &amended)) {
            struct buffer replaced = a->edited;
            a->edited = amended;
            a->is_edited = true;
            amended = replaced;
        }
        buffer_fini(&amended);
    }
}

static void see_broker_token(struct connection *c, struct slice token)
{
    char *principal = NULL;
    enum mechanism mechanism = c->sasl.mechanism;
    if (sasl_observer_see_broker_token(&c->sasl, token, &principal)) {
        free(c->peer.principal);
        c->peer.principal = principal;
        bool names_user = mechanism == MECHANISM_PLAIN || mechanism == MECHANISM_SCRAM;
        c->login = names_user && principal != NULL ? LOGIN_NAMED : LOGIN_OTHER;
        probe_forget(c);
        admission_see_login(c, mechanism);
        log_debug(connection_log(c), "logged in", log_text("principal", principal),
                  log_text("client", c->peer.address));
    }
}

static void follow_login(struct connection *c, const struct response *a, struct reader *r)
{
    struct sasl_response step = {.token = r->rest};
    c->awaits_login_step = false;
    if (a->expected.disposition == DISPOSITION_TOKEN) {
        see_broker_token(c, step.token);
    } else if (a->key == API_SASL_HANDSHAKE) {
        bool accepted = sasl_handshake_response_decode(r, &step) && step.error_code == ERROR_NONE;
        if (!sasl_observer_begin(&c->sasl, accepted)) {
            connection_refuse(c, CLOSE_UNSUPPORTED,
                              "SaslHandshake v0 works with PLAIN, SCRAM and OAUTHBEARER; set the "
                              "client to use v1 for any other mechanism");
        }
    } else if (sasl_authenticate_response_decode(r, &step) && step.error_code == ERROR_NONE) {
        see_broker_token(c, step.token);
    } else {
        sasl_observer_fini(&c->sasl);
    }
}

static bool is_login_step(struct expected ctx)
{
    return ctx.disposition == DISPOSITION_TOKEN || ctx.api_key == API_SASL_HANDSHAKE ||
           ctx.api_key == API_SASL_AUTHENTICATE;
}

/* A cluster that has share groups keeps its own rows, since some groups will be relayed to it. The
 * share filter checks rights by topic id, which an older Metadata cannot be asked for. */
static bool offers_share(const struct connection *c)
{
    enum share_mode mode = c->thread->setup.settings->queues.share;
    bool has_none = c->versions.share_groups == SHARE_SUPPORT_OFF ||
                    (c->versions.lacks_share_version && !c->thread->shared->brokers_enable_share);
    return request_ctx_is_wanted(c, API_SHARE_FETCH) &&
           versions_newest(&c->versions, API_METADATA) >= METADATA_BY_ID_VERSION &&
           (mode == SHARE_SERVE || (mode == SHARE_AUTO && has_none));
}

static void edit_versions(struct connection *c, struct response *a, struct reader *r)
{
    struct reader start = *r;
    a->is_edited = api_versions_cut(r, &c->versions, &a->edited);
    if (versions_newest(&c->versions, API_METADATA) >= 0) {
        c->thread->last_versions = c->versions;
    }
    if (a->is_edited && reader_int16(&start) == ERROR_NONE && offers_share(c)) {
        struct buffer cut = a->edited;
        struct reader again = reader_of(buffer_slice(&cut), r->flexible);
        a->edited = (struct buffer){0};
        api_versions_offer_share(&again, &a->edited);
        buffer_fini(&cut);
    }
    if (a->is_edited && c->keeps_topic_ids) {
        topic_aliases_limit_versions(r->flexible, a->edited.data, a->edited.size);
    }
}

static bool shows_old_ids(const struct connection *c, struct expected expected)
{
    return expected.disposition == DISPOSITION_RELAY &&
           failover_replaces_ids(c, expected.api_key, expected.version, MESSAGE_RESPONSE);
}

static void show_old_ids(const struct connection *c, struct response *a)
{
    if (!a->is_edited) {
        buffer_append(&a->edited, a->reader.rest);
        a->is_edited = true;
    }
    failover_replace_ids(c, a->key, a->expected.version, MESSAGE_RESPONSE, a->edited.data,
                         a->edited.size);
}

/* Learns from the response and changes what must change. Returns why it is malformed, or NULL. */
static const char *digest(struct connection *c, struct response *a)
{
    struct reader r = a->reader;
    if (is_login_step(a->expected)) {
        if (a->expected.disposition != DISPOSITION_LOGIN) {
            follow_login(c, a, &r);
        }
    } else if (a->key == API_PRODUCE) {
        edit_produce(c, a, &r);
    } else if (a->key == API_API_VERSIONS) {
        edit_versions(c, a, &r);
    } else {
        rewrite_addresses(c, a, &r);
    }
    if (reader_ok(&r) && shows_old_ids(c, a->expected)) {
        show_old_ids(c, a);
    }
    return r.error;
}

static enum frame_action dispatch(struct connection *c, const struct response *a)
{
    struct slice body = body_of(a);
    if (a->expected.disposition == DISPOSITION_SWALLOW) {
        write_failures_report_response(c, a->expected.version, body);
    } else if (a->expected.disposition == DISPOSITION_SENDER) {
        sender_see_response(c, body);
    } else if (a->expected.disposition == DISPOSITION_FILTER) {
        request_ctx_deliver(c, &body);
    } else if (a->expected.disposition == DISPOSITION_LOGIN) {
        relay_login_see_response(c, a->key, a->reader);
    } else if (a->is_edited) {
        const struct request_header request = {a->key, a->expected.version,
                                               a->expected.correlation_id, SLICE_NULL};
        struct buffer head = {0};
        response_head_encode(&request, body.size, &head);
        conn_side_send(&c->client, buffer_slice(&head));
        conn_side_send(&c->client, body);
        buffer_fini(&head);
    } else {
        return FRAME_STREAM;
    }
    return FRAME_DROP;
}

static void take_off_ring(struct connection *c)
{
    struct expected ctx = inflight_pop_oldest(&c->inflight);
    histogram_observe(c->thread->shared->metrics.durations[ctx.api_key],
                      (uint32_t)clock_monotonic_us() - ctx.sent_us);
    c->closing_ms = 0;
    c->broker_has_sent = true;
    if (!c->admission.is_admitted) {
        admission_see_response(c, ctx.api_key);
    }
}

static enum frame_action take_whole(struct connection *c, struct expected expected,
                                    struct slice content)
{
    struct response a = {expected, expected.api_key, reader_of(content, false), {0}, false};
    if (expected.disposition != DISPOSITION_TOKEN) {
        (void)response_header_decode(&a.reader, a.key, expected.version);
    }
    const char *error = reader_ok(&a.reader) ? digest(c, &a) : a.reader.error;
    enum frame_action action = FRAME_DROP;
    if (error != NULL) {
        connection_lose_broker(c, CLOSE_MALFORMED, "the broker's answer to %s is malformed: %s",
                               api_find((int)a.key)->name, error);
    } else {
        take_off_ring(c);
        action = dispatch(c, &a);
    }
    buffer_fini(&a.edited);
    return action;
}

static bool must_be_whole(struct expected ctx)
{
    return ctx.disposition != DISPOSITION_RELAY || ctx.api_key == API_PRODUCE ||
           ctx.api_key == API_API_VERSIONS || is_login_step(ctx) ||
           addresses_possible(ctx.api_key, ctx.version);
}

/* Returns why this cannot be the start of the expected response, or NULL. */
static const char *check_start(const struct connection *c, struct slice start)
{
    static const uint8_t tls_alert[] = {0x15, 0x03};
    if (c->inflight.count == 0) {
        return "the broker sent an answer to no request";
    }
    struct expected expected = inflight_oldest(&c->inflight);
    if (expected.api_key != API_FETCH &&
        slice_starts_with(start, (struct slice){tls_alert, sizeof tls_alert})) {
        return "the broker speaks TLS; set upstream.tls.enabled";
    }
    struct reader r = reader_of(start, false);
    int32_t size = reader_int32(&r);
    if (size <
        (expected.disposition == DISPOSITION_TOKEN ? 0 : (int32_t)sizeof expected.correlation_id)) {
        return "the broker's answer has an impossible size";
    }
    int32_t correlation_id = reader_int32(&r);
    if (expected.disposition != DISPOSITION_TOKEN && reader_ok(&r) &&
        correlation_id != expected.correlation_id) {
        return "the answer's correlation id is not that of the oldest request; is this a broker?";
    }
    return NULL;
}

static struct frame_plan plan_response(struct connection *c, uint8_t *bytes, size_t available)
{
    struct slice start = {bytes, available};
    struct reader r = reader_of(start, false);
    size_t size = FRAME_PREFIX_BYTES + (uint32_t)reader_int32(&r);
    if (!reader_ok(&r)) {
        return (struct frame_plan){FRAME_WAIT, 0};
    }
    if (failover_drop_broker(c)) {
        return (struct frame_plan){FRAME_DROP, available};
    }
    const char *error = check_start(c, start);
    if (error != NULL) {
        connection_lose_broker(c, CLOSE_MALFORMED, "%s", error);
        return (struct frame_plan){FRAME_DROP, available};
    }
    struct expected expected = inflight_oldest(&c->inflight);
    if (available < size && r.rest.size < sizeof expected.correlation_id) {
        return (struct frame_plan){FRAME_WAIT, size};
    }
    if (!must_be_whole(expected) && !shows_old_ids(c, expected)) {
        take_off_ring(c);
        return (struct frame_plan){FRAME_STREAM, size};
    }
    if (available < size) {
        return (struct frame_plan){FRAME_HOLD, size};
    }
    return (struct frame_plan){
        take_whole(c, expected, slice_head(r.rest, size - FRAME_PREFIX_BYTES)), size};
}

static bool is_paused(const struct connection *c)
{
    (void)c;
    return false;
}

/* A filter may hold a lock while it waits, and other connections may wait for the sender, so a
 * client that does not read must not delay either. */
static bool is_urgent(const struct connection *c)
{
    if (c->responses.body_left > 0 || c->inflight.count == 0) {
        return false;
    }
    enum disposition next = inflight_oldest(&c->inflight).disposition;
    return next == DISPOSITION_FILTER || next == DISPOSITION_LOGIN ||
           (next == DISPOSITION_SENDER && !sender_owes_client(c));
}

static enum claim claim_for(size_t frame_size)
{
    (void)frame_size;
    return CLAIM_RESPONSE;
}

static void on_end(struct connection *c, enum io_result how, const char *cause)
{
    if (how == IO_TLS_FAILED) {
        connection_lose_broker(c, CLOSE_TLS, "TLS with the broker: %s", cause);
    } else if (how == IO_FAILED) {
        connection_lose_broker(c, CLOSE_BROKER_CLOSED, "the broker's connection failed: %s", cause);
    } else if (c->inflight.count > 0) {
        struct expected oldest = inflight_oldest(&c->inflight);
        connection_lose_broker(c, CLOSE_BROKER_CLOSED,
                               "the broker closed the connection without answering %s",
                               is_login_step(oldest) ? "a login" : api_find(oldest.api_key)->name);
    } else {
        connection_lose_broker(c, CLOSE_BROKER_CLOSED, "the broker closed the connection");
    }
}

static void on_too_large(struct connection *c, size_t frame_size, size_t ceiling)
{
    connection_lose_broker(c, CLOSE_MEMORY,
                           "an answer of %zu bytes must be read whole, and limits.memory is %zu",
                           frame_size, ceiling);
}

const struct flow_rules response_rules = {
    .is_paused = is_paused,
    .is_urgent = is_urgent,
    .plan = plan_response,
    .claim_for = claim_for,
    .on_end = on_end,
    .on_too_large = on_too_large,
};
