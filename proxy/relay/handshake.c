#include "base/net/proxy_protocol.h"
#include "base/net/tls.h"
#include "proxy/relay/broker_map.h"
#include "proxy/relay/connection.h"

_Static_assert((int)ENDPOINT_TEXT_SIZE <= (int)PEER_ADDRESS_SIZE, "a peer's address must fit");

static void begin_relaying(struct connection *c)
{
    c->phase = PHASE_RELAYING;
    c->client.connected = true;
}

static void begin_tls(struct connection *c)
{
    SSL_CTX *context = c->thread->setup.listener_tls;
    if (context == NULL) {
        begin_relaying(c);
        return;
    }
    c->phase = PHASE_TLS;
    transport_secure(&c->client.transport, context);
}

void handshake_begin(struct connection *c)
{
    if (c->thread->setup.settings->proxy_protocol) {
        c->phase = PHASE_PROXY_HEADER;
    } else {
        begin_tls(c);
    }
}

/* A peer that connects and leaves without a byte is a health check, and is not worth a line. */
static void give_up(struct connection *c, bool heard_anything, enum close_reason reason,
                    const struct failure *failure)
{
    if (heard_anything) {
        connection_cut(c, reason, "%s", failure->cause);
    } else {
        c->phase = PHASE_CLOSED;
    }
}

static void read_proxy_header(struct connection *c)
{
    struct conn_side *client = &c->client;
    uint8_t *scratch = client->buffers->scratch;
    struct proxy_header header;
    struct failure failure;
    while (proxy_header_decode(iobuf_slice(&client->input), &header, &failure)) {
        if (header.missing == 0) {
            if (header.has_source) {
                (void)endpoint_format(&header.source, c->peer.address);
                c->admission.has_remote_source = !endpoint_is_loopback(&header.source);
            }
            iobuf_fini(&client->input, connection_budget(c));
            begin_tls(c);
            return;
        }
        size_t size = 0;
        enum io_result result =
            client->transport.readable
                ? transport_read(&client->transport, scratch, header.missing, &size, &failure)
                : IO_BLOCKED;
        if (result == IO_BLOCKED) {
            return;
        }
        if (result != IO_DONE) {
            failure_wrap(&failure, "inside its PROXY header");
            break;
        }
        iobuf_append(&client->input, connection_budget(c), (struct slice){scratch, size});
    }
    give_up(c, client->input.data != NULL, CLOSE_PROXY_PROTOCOL, &failure);
}

static void shake_hands(struct connection *c)
{
    struct transport *t = &c->client.transport;
    struct failure failure;
    enum io_result result =
        t->readable ? transport_handshake(t, &c->thread->loop, &failure) : IO_BLOCKED;
    if (result == IO_BLOCKED) {
        return;
    }
    if (result != IO_DONE) {
        failure_wrap(&failure, "TLS handshake with the client");
        give_up(c, BIO_number_read(SSL_get_rbio(t->tls)) > 0, CLOSE_TLS, &failure);
        return;
    }
    c->peer.principal = tls_peer_subject(t->tls);
    begin_relaying(c);
    const char *name = SSL_get_servername(t->tls, TLSEXT_NAMETYPE_host_name);
    if (!broker_map_route_name(c->thread->shared->broker_map, name, &c->peer.node_id)) {
        connection_refuse(c, CLOSE_TLS,
                          "the TLS server name %s is not the advertised host, and does not match "
                          "tls.sni",
                          name);
    }
}

void handshake_step(struct connection *c)
{
    if (c->phase == PHASE_PROXY_HEADER) {
        read_proxy_header(c);
    }
    if (c->phase == PHASE_TLS) {
        shake_hands(c);
    }
}
