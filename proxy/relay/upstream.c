#include <errno.h>
#include <unistd.h>

#include "base/net/resolver.h"
#include "base/net/tls.h"
#include "base/random.h"
#include "proxy/relay/broker_map.h"
#include "proxy/relay/client_subject.h"
#include "proxy/relay/connection.h"

enum upstream_phase {
    UPSTREAM_CHOOSING, /* the next address */
    UPSTREAM_RESOLVING,
    UPSTREAM_TRYING, /* the next IP of that address */
    UPSTREAM_CONNECTING,
    UPSTREAM_SECURING,
};

/* A broker has one address. For the bootstrap, each that is configured is tried, and then those
 * of the known brokers. Any address can have several IPs. */
struct upstream {
    struct setup setup; /* as at the first request: a reload must not change who the broker sees */
    enum upstream_phase phase;
    size_t addresses_tried;
    struct address address;
    struct lookup *lookup;
    struct endpoints endpoints;
    size_t endpoints_tried;
    uint64_t waited_ms; /* in this phase */
    struct subject_offer offer;
    enum close_reason reason;
    struct failure failure; /* of the last try */
};

void upstream_begin(struct connection *c)
{
    c->upstream = mem_alloc(sizeof *c->upstream);
    c->upstream->setup = setup_retain(&c->thread->setup);
    c->bootstrap_index = atomic_load(&c->thread->shared->bootstrap_to_try);
    c->failover_serial = c->thread->setup.settings->failover.serial;
    c->upstream->reason = CLOSE_UNREACHABLE;
    connection_wake(c);
}

static void cancel_lookup(struct connection *c)
{
    if (c->upstream->lookup != NULL) {
        resolver_cancel(c->thread->shared->resolver, c->upstream->lookup);
        c->upstream->lookup = NULL;
    }
}

void upstream_end(struct connection *c)
{
    if (c->upstream != NULL) {
        cancel_lookup(c);
        setup_release(&c->upstream->setup);
        free(c->upstream);
        c->upstream = NULL;
    }
}

void upstream_skip_silent_bootstrap(struct connection *c)
{
    uint32_t index = c->bootstrap_index;
    if (c->peer.node_id == BOOTSTRAP_NODE && c->client_has_sent && !c->broker_has_sent &&
        !c->is_own) {
        (void)atomic_compare_exchange_strong(&c->thread->shared->bootstrap_to_try, &index,
                                             index + 1);
    }
}

static void enter(struct upstream *d, enum upstream_phase phase)
{
    d->phase = phase;
    d->waited_ms = 0;
}

/* The cause is in the upstream's `failure`. */
static void fail_try(struct connection *c, enum close_reason reason)
{
    cancel_lookup(c);
    transport_close(&c->broker.transport);
    c->upstream->reason = reason;
    enter(c->upstream, UPSTREAM_TRYING);
}

static void on_resolved(void *context, const struct endpoints *found, const struct failure *failure)
{
    struct connection *c = context;
    c->upstream->lookup = NULL;
    if (found != NULL) {
        c->upstream->endpoints = *found;
    } else {
        c->upstream->failure = *failure;
    }
    enter(c->upstream, UPSTREAM_TRYING);
    connection_wake(c);
}

/* One that hangs, or is cut off from the controllers, must not be the only one that is asked. */
static bool pick_any_broker(struct broker_map *map, struct address *address)
{
    size_t count = 0;
    while (broker_map_pick(map, count, address)) {
        count++;
    }
    return count > 0 && broker_map_pick(map, random_u64() % count, address);
}

static bool next_address(struct connection *c)
{
    struct upstream *d = c->upstream;
    struct shared *shared = c->thread->shared;
    if (c->peer.node_id != BOOTSTRAP_NODE) {
        bool is_known = broker_map_locate(shared->broker_map, c->peer.node_id, &d->address);
        /* A client may know only the brokers of the cluster that a failover has left. Any broker of
         * this one tells it the others. */
        if (is_known || c->failover_serial == 0) {
            return is_known && d->addresses_tried == 0;
        }
        c->has_stand_in = true;
    }
    if (c->is_own && d->addresses_tried == 0 && pick_any_broker(shared->broker_map, &d->address)) {
        return true;
    }
    const struct upstream_settings *upstream = &c->thread->setup.settings->upstream;
    if (d->addresses_tried > 0) {
        upstream_skip_silent_bootstrap(c);
        c->bootstrap_index++;
    }
    if (d->addresses_tried >= upstream->bootstrap_count) {
        return broker_map_pick(shared->broker_map, d->addresses_tried - upstream->bootstrap_count,
                               &d->address);
    }
    d->address = upstream->bootstrap[c->bootstrap_index % upstream->bootstrap_count];
    return true;
}

static void give_up(struct connection *c)
{
    struct upstream *d = c->upstream;
    char text[ADDRESS_TEXT_SIZE];
    cluster_monitor_hurry(c->thread->shared->cluster_monitor);
    if (d->addresses_tried == 0) {
        connection_lose_broker(c, CLOSE_UNREACHABLE, "the cluster has no broker with this id");
    } else {
        connection_lose_broker(c, d->reason, "cannot reach the broker at %s: %s",
                               address_format(&d->address, text), d->failure.cause);
    }
}

static void succeed(struct connection *c)
{
    relay_login_connect(c, c->upstream->address.host);
    upstream_end(c);
    c->broker.connected = true;
}

/* holdfast cannot log in as a client, so it sends what one has left behind as itself. */
static void log_in_as_holdfast(struct connection *c)
{
    int fd = producer_conn_open(&c->thread->shared->own_logins, &c->upstream->address);
    if (fd < 0) {
        connection_lose_broker(c, CLOSE_LIMIT, "cannot open a connection: %s", strerror(errno));
        return;
    }
    transport_open(&c->broker.transport, c->thread->loop.base, fd, connection_on_ready, c);
    c->broker.transport.writable = true;
    succeed(c);
    connection_wake(c);
}

static void choose(struct connection *c)
{
    struct upstream *d = c->upstream;
    if (c->is_own && c->thread->shared->cluster_is_doubted) {
        connection_lose_broker(c, CLOSE_REFUSED, "upstream.expect_cluster_id is not confirmed");
        return;
    }
    if (!next_address(c)) {
        give_up(c);
        return;
    }
    if (c->is_own && !login_is_repeatable(c->login)) {
        log_in_as_holdfast(c);
        return;
    }
    if (c->subject.size > 0 && d->setup.issuer == NULL) {
        connection_lose_broker(c, CLOSE_REFUSED,
                               "upstream.tls.issuer was removed, so no connection has the rights "
                               "of the client whose writes are kept");
        return;
    }
    d->addresses_tried++;
    d->endpoints_tried = 0;
    if (endpoints_of_literal(d->address.host, &d->endpoints)) {
        enter(d, UPSTREAM_TRYING);
        return;
    }
    enter(d, UPSTREAM_RESOLVING);
    d->lookup = resolver_look_up(c->thread->shared->resolver, d->address.host,
                                 c->thread->loop.mailbox, on_resolved, c);
}

static void try_endpoint(struct connection *c)
{
    struct upstream *d = c->upstream;
    if (d->endpoints_tried == d->endpoints.count) {
        enter(d, UPSTREAM_CHOOSING);
        return;
    }
    union endpoint *at = &d->endpoints.items[d->endpoints_tried++];
    endpoint_set_port(at, d->address.port);
    int fd = endpoint_dial(at, &d->failure);
    if (fd < 0) {
        fail_try(c, CLOSE_UNREACHABLE);
    } else if (fd >= c->thread->shared->descriptor_limit) {
        close(fd);
        connection_lose_broker(c, CLOSE_LIMIT, "out of file descriptors; raise ulimit -n");
    } else {
        transport_open(&c->broker.transport, c->thread->loop.base, fd, connection_on_ready, c);
        enter(d, UPSTREAM_CONNECTING);
    }
}

static void finish_connecting(struct connection *c)
{
    struct upstream *d = c->upstream;
    struct transport *t = &c->broker.transport;
    const struct setup *setup = &d->setup;
    if (!endpoint_dial_succeeded(t->fd, &d->failure)) {
        fail_try(c, CLOSE_UNREACHABLE);
        return;
    }
    if (setup->upstream_tls == NULL) {
        succeed(c);
        return;
    }
    transport_secure(t, setup->upstream_tls);
    client_subject_offer(c, setup->issuer, &d->offer);
    if (!tls_expect_host(t->tls, d->address.host, setup->settings->upstream.tls.verify_hostname)) {
        tls_failure(NULL, &d->failure);
        fail_try(c, CLOSE_TLS);
        return;
    }
    t->readable = true;
    enter(d, UPSTREAM_SECURING);
}

static void shake_hands(struct connection *c)
{
    struct transport *t = &c->broker.transport;
    enum io_result result = transport_handshake(t, &c->thread->loop, &c->upstream->failure);
    if (result == IO_DONE) {
        client_subject_see_handshake(c);
        succeed(c);
    } else if (c->upstream->offer.is_refused) {
        connection_lose_broker(c, CLOSE_REFUSED, "the client's certificate cannot be passed on: %s",
                               c->upstream->offer.refusal.cause);
    } else if (result != IO_BLOCKED) {
        failure_wrap(&c->upstream->failure, "TLS handshake");
        fail_try(c, CLOSE_TLS);
    }
}

void upstream_step(struct connection *c)
{
    const struct transport *t = &c->broker.transport;
    while (c->upstream != NULL && !c->broker.ended) {
        enum upstream_phase phase = c->upstream->phase;
        if (phase == UPSTREAM_CHOOSING) {
            choose(c);
        } else if (phase == UPSTREAM_TRYING) {
            try_endpoint(c);
        } else if (phase == UPSTREAM_CONNECTING && t->writable) {
            finish_connecting(c);
        } else if (phase == UPSTREAM_SECURING && t->readable) {
            shake_hands(c);
            if (transport_awaits_turn(t)) {
                return;
            }
        } else {
            return;
        }
    }
}

void upstream_tick(struct connection *c)
{
    struct upstream *d = c->upstream;
    const struct limit_settings *limits = connection_limits(c);
    d->waited_ms += transport_awaits_turn(&c->broker.transport) ? 0 : TICK_MS;
    if (d->phase == UPSTREAM_SECURING && d->waited_ms > limits->handshake_timeout_ms) {
        failure_set(&d->failure, "the TLS handshake did not end within limits.handshake_timeout");
        fail_try(c, CLOSE_TIMEOUT);
        connection_wake(c);
    } else if (d->phase != UPSTREAM_SECURING && d->waited_ms > limits->connect_timeout_ms) {
        failure_set(&d->failure, "%s within limits.connect_timeout",
                    d->phase == UPSTREAM_RESOLVING ? "its name was not resolved"
                                                   : "no answer came");
        fail_try(c, CLOSE_UNREACHABLE);
        connection_wake(c);
    }
}
