/*
 * admission: what a client may do before its broker has shown that it serves the connection.
 *
 * holdfast is not told whether a listener requires SASL. A broker shows that it serves a connection
 * by accepting its login, or by answering a request that is no part of one. Where holdfast must
 * know before the client has brought that about, it sends a Metadata request on the connection, and
 * the client's request waits unread. A broker that wants a login then closes the connection, as it
 * would have for the client's request.
 *
 * Invariants  Until a connection is admitted, no other connection waits for the memory it holds.
 *             A port beyond loopback lends the relay certificate only to an authenticated client,
 *             and the relay credentials only to one that has shown a certificate.
 * Limits      Until it is admitted, a connection holds 8 KiB, or one login frame of 512 KiB. Those
 *             that hold over 8 KiB share a sixteenth of limits.memory, and the largest is closed
 *             when that is full.
 */
#include "base/wire/metadata.h"
#include "proxy/relay/connection.h"

enum {
    LOGIN_FRAME_BYTES_MAX = 512 * 1024, /* the default of Kafka's sasl.server.max.receive.size */
    SMALL_HOLDING_BYTES = 2 * BUDGET_ALLOWANCE_BYTES,
    LOGIN_MEMORY_DIVISOR = 16,
};

static void set_held_bytes(struct connection *c, size_t bytes)
{
    struct admission *a = &c->admission;
    struct io_thread *w = c->thread;
    if (bytes == a->held_bytes) {
        return;
    }
    budget_exempt(connection_budget(c), a->held_bytes, bytes);
    if (list_link_is_listed(&a->large)) {
        list_link_remove(&a->large);
        w->large_login_bytes -= a->held_bytes;
    }
    if (bytes > SMALL_HOLDING_BYTES) {
        list_append(&w->large_logins, &a->large);
        w->large_login_bytes += bytes;
    }
    a->held_bytes = bytes;
}

void admission_end(struct connection *c)
{
    set_held_bytes(c, 0);
    c->admission.is_admitted = true;
}

/* Of equals, the one that has held its bytes the longest. NULL if there is none but `spared`. */
static struct connection *largest_holder(const struct connection *spared)
{
    const struct list_link *list = &spared->thread->large_logins;
    struct connection *largest = NULL;
    for (struct list_link *link = list->next; link != list; link = link->next) {
        struct connection *c = CONTAINER_OF(link, struct connection, admission.large);
        if (c != spared &&
            (largest == NULL || c->admission.held_bytes > largest->admission.held_bytes)) {
            largest = c;
        }
    }
    return largest;
}

/* Its buffers go at once, since thousands of others may run before it does. */
static void evict(struct connection *c)
{
    if (c->phase != PHASE_CLOSED) {
        connection_cut(c, CLOSE_MEMORY,
                       "clients that have not logged in have filled their share of limits.memory, "
                       "and this one held the most");
    }
    flow_abandon(&c->requests);
    iobuf_fini(&c->broker.output, connection_budget(c));
    iobuf_fini(&c->client.output, connection_budget(c));
    conn_side_free_refs(&c->client.refs, connection_budget(c));
    set_held_bytes(c, 0);
}

void admission_count_memory(struct connection *c)
{
    set_held_bytes(c, c->client.input.capacity + c->broker.output.capacity +
                          c->client.output.capacity);
    const struct settings *settings = c->thread->setup.settings;
    size_t share = settings->limits.memory_bytes / LOGIN_MEMORY_DIVISOR / settings->threads;
    while (list_link_is_listed(&c->admission.large) && c->thread->large_login_bytes > share) {
        struct connection *largest = largest_holder(c);
        if (largest == NULL) {
            break;
        }
        evict(largest);
    }
}

void admission_reserve(struct connection *c)
{
    struct flow *f = &c->requests;
    size_t size = f->wanted - FRAME_PREFIX_BYTES;
    if (size <= LOGIN_FRAME_BYTES_MAX) {
        iobuf_resize(&c->client.input, connection_budget(c), f->wanted);
        return;
    }
    connection_refuse(c, CLOSE_OVERSIZED,
                      "a request of %zu bytes is larger than the %d that a client may send before "
                      "it has logged in",
                      size, LOGIN_FRAME_BYTES_MAX);
    flow_abandon(f);
}

void admission_begin(struct connection *c)
{
    SSL_CTX *upstream = c->thread->setup.upstream_tls;
    const SSL *client = c->client.transport.tls;
    bool is_local = c->thread->shared->listens_on_loopback && !c->admission.has_remote_source;
    bool is_trusted = is_local || (client != NULL && SSL_get0_peer_certificate(client) != NULL);
    bool lends_certificate = upstream != NULL && SSL_CTX_get0_certificate(upstream) != NULL;
    c->admission.is_denied_credentials = relay_login_offer(c, is_trusted) && !is_trusted;
    c->admission.needs_login =
        c->admission.is_denied_credentials || (lends_certificate && !is_trusted);
}

static bool precedes_login(enum api_key key)
{
    return key == API_API_VERSIONS || key == API_SASL_HANDSHAKE || key == API_SASL_AUTHENTICATE;
}

bool admission_check(struct connection *c, enum api_key key)
{
    if (c->admission.needs_login && !precedes_login(key)) {
        connection_refuse(c, CLOSE_REFUSED,
                          "the client has neither shown a certificate nor logged in, and beyond "
                          "loopback that would give anyone the rights of %s; "
                          "set tls.client_ca, or have clients use SASL",
                          c->admission.is_denied_credentials ? "upstream.relay_credentials"
                                                             : "upstream.tls.certificate");
        return false;
    }
    return true;
}

struct admission_probe {
    struct request_ctx *ctx;
    int16_t version;
};

/* In the middle of a login a broker answers any request, but with an error, and then closes. */
static void on_probe_response(void *context, const struct slice *body)
{
    const struct admission_probe *probe = context;
    struct request_ctx *ctx = probe->ctx;
    struct connection *c = request_ctx_connection(ctx);
    if (body != NULL && !c->admission.is_admitted) {
        struct reader r = api_reader(API_METADATA, probe->version, *body);
        struct metadata_response response;
        if (metadata_response_decode(&r, probe->version, request_ctx_arena(ctx), &response) &&
            (response.broker_count > 0 || response.cluster_id.data != NULL)) {
            admission_end(c);
        } else {
            connection_refuse(c, CLOSE_REFUSED,
                              "the client sent a request in the middle of its login");
        }
    }
    request_ctx_end_own(ctx);
}

bool admission_probe(struct connection *c, const struct request_header *header, size_t frame_size)
{
    /* An acks=0 producer may never be sent a response, unless the gate hook is yet to ask. */
    bool must_know = frame_size > BUDGET_ALLOWANCE_BYTES || c->admission.has_begun_login ||
                     (header->api_key == API_PRODUCE && gate_hook_is_clear(c));
    if (!must_know || precedes_login(header->api_key) || c->broker.ended) {
        return false;
    }
    int16_t newest = versions_newest(&c->versions, API_METADATA);
    struct request_header own = {API_METADATA, METADATA_NO_AUTO_CREATE_VERSION,
                                 header->correlation_id, slice_of("holdfast")};
    if (newest >= 0 && newest < own.version) {
        own.version = newest;
    }
    struct request_ctx *ctx = request_ctx_open_own(c, &own);
    struct admission_probe *probe = arena_array(request_ctx_arena(ctx), 1, sizeof *probe);
    *probe = (struct admission_probe){ctx, own.version};
    struct buffer body = {0};
    metadata_request_encode(&(struct metadata_request){0}, own.version, &body);
    request_ctx_probe(ctx, API_METADATA, own.version, request_ctx_keep(ctx, &body),
                      on_probe_response, probe);
    return true;
}

void admission_see_response(struct connection *c, enum api_key key)
{
    c->admission.has_begun_login |= c->sasl.under_way;
    if (!precedes_login(key) && !c->admission.has_begun_login) {
        admission_end(c);
    }
}

void admission_see_login(struct connection *c, enum mechanism mechanism)
{
    c->admission.needs_login = false;
    if (mechanism != MECHANISM_OTHER) { /* which may have more steps to go */
        admission_end(c);
    }
}
