#include "proxy/admin/connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/net/proxy_protocol.h"
#include "base/net/tls.h"

enum {
    ADMIN_CONNECTIONS_MAX = 128,
    HEADER_BYTES_MAX = 16 * 1024,
    BODY_BYTES_MAX = 32 * 1024 * 1024,
    HELD_BYTES_MAX = 2 * BODY_BYTES_MAX,
    TRANSFER_MS = 30 * 1000,
    SWEEP_MS = 1000,
};

static const uint64_t NO_DEADLINE = UINT64_MAX;

static const char LIMIT_CONNECTIONS[] = "admin.connections";
static const char LIMIT_MEMORY[] = "admin.memory";
static const char LIMIT_TIME[] = "admin.time";

/* The status page runs its own files and no others, writes no markup from text, and is shown in no
 * frame; and no other origin may load a response, even as an image or a script. */
static const struct property response_headers[] = {
    {"Connection", "close"},
    {"Cache-Control", "no-store"},
    {"X-Content-Type-Options", "nosniff"},
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Referrer-Policy", "no-referrer"},
};

struct admin_connection {
    struct admin_connections *connections;
    struct bufferevent *stream;
    struct evhttp_connection *connection; /* NULL until adopted */
    size_t received_bytes;
    uint64_t deadline_ms;
    bool is_past_proxy_header; /* or is known to have none */
    bool is_proxied;
    struct admin_connection *prev, *next;
};

struct admin_connections {
    const struct context *env;
    struct evhttp *http;
    struct evhttp_bound_socket *socket;
    struct event *sweep;
    SSL_CTX *tls;                        /* or NULL */
    const struct settings *tls_settings; /* that it was made from */
    struct admin_connection *list;       /* oldest first */
    size_t count;
    size_t held_bytes;
};

/* Takes a PROXY header off the input before evhttp sees it, and keeps evhttp waiting while one is
 * incomplete. Anything else is evhttp's to read or refuse. */
static void skip_proxy_header(struct admin_connection *peer, struct evbuffer *input)
{
    uint8_t bytes[PROXY_HEADER_BYTES_MAX];
    ssize_t available = evbuffer_copyout(input, bytes, sizeof bytes);
    struct proxy_header header = {0};
    struct failure ignored;
    size_t size = 0;
    bool may_be_header = available > 0;
    do {
        size += header.missing;
        size_t seen = size < (size_t)available ? size : (size_t)available;
        may_be_header &= proxy_header_decode((struct slice){bytes, seen}, &header, &ignored);
    } while (may_be_header && header.missing > 0 && size <= (size_t)available);

    bool waits = may_be_header && header.missing > 0;
    bufferevent_setwatermark(peer->stream, EV_READ, waits ? (size_t)available + 1 : 0, 0);
    peer->is_past_proxy_header = !waits;
    peer->is_proxied = may_be_header && !waits;
    if (peer->is_proxied) {
        evbuffer_drain(input, size);
    }
}

static void on_bytes(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    struct admin_connection *peer = context;
    if (!peer->is_past_proxy_header && change->n_added > 0) {
        skip_proxy_header(peer, input);
    }
    peer->received_bytes += change->n_added;
    peer->connections->held_bytes += change->n_added;
    if (peer->connections->held_bytes > HELD_BYTES_MAX) {
        event_active(peer->connections->sweep, EV_TIMEOUT, 0);
    }
}

static void forget(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct admin_connection *peer = context;
    struct admin_connections *connections = peer->connections;
    DL_DELETE(connections->list, peer);
    connections->count--;
    connections->held_bytes -= peer->received_bytes;
    evbuffer_remove_cb(bufferevent_get_input(peer->stream), on_bytes, peer);
    bufferevent_decref(peer->stream);
    free(peer);
}

/* Reads the certificate again after a reload, and keeps the old one if that fails. */
static bool load_certificate(struct admin_connections *connections, struct failure *failure)
{
    const struct settings *settings = settings_acquire(connections->env->settings);
    bool is_new = settings != connections->tls_settings && settings->admin_tls.certificate != NULL;
    SSL_CTX *tls = is_new ? tls_admin_context(&settings->admin_tls, failure) : NULL;
    settings_release(connections->tls_settings);
    connections->tls_settings = settings;
    if (tls != NULL) {
        SSL_CTX_free(connections->tls);
        connections->tls = tls;
    }
    return !is_new || tls != NULL || failure_wrap(failure, "admin_tls");
}

static struct bufferevent *new_stream(struct admin_connections *connections,
                                      struct event_base *base)
{
    struct failure failure;
    if (connections->tls == NULL) {
        return bufferevent_socket_new(base, -1, 0);
    }
    if (!load_certificate(connections, &failure)) {
        log_warn(connections->env->log, "kept the admin port's certificate",
                 log_text("cause", failure.cause));
    }
    SSL *session = SSL_new(connections->tls);
    CHECK(session != NULL);
    return bufferevent_openssl_socket_new(base, -1, session, BUFFEREVENT_SSL_ACCEPTING,
                                          BEV_OPT_CLOSE_ON_FREE);
}

static struct bufferevent *on_accept(struct event_base *base, void *context)
{
    struct admin_connections *connections = context;
    struct admin_connection *peer = mem_alloc(sizeof *peer);
    peer->connections = connections;
    peer->deadline_ms = clock_monotonic_ms() + TRANSFER_MS;
    peer->stream = new_stream(connections, base);
    CHECK(peer->stream != NULL);
    bufferevent_incref(peer->stream);
    evbuffer_add_cb(bufferevent_get_input(peer->stream), on_bytes, peer);
    DL_APPEND(connections->list, peer);
    connections->count++;
    event_active(connections->sweep, EV_TIMEOUT, 0);
    return peer->stream;
}

/* libevent 2.1 shows a connection only once it has a whole request. But as soon as on_accept has
 * returned, the connection is the context of its stream's callbacks. */
static void adopt(struct admin_connection *peer)
{
    void *connection = NULL;
    bufferevent_getcb(peer->stream, NULL, NULL, NULL, &connection);
    peer->connection = connection;
    if (connection != NULL) {
        evhttp_connection_set_closecb(connection, forget, peer);
    } else {
        forget(NULL, peer);
    }
}

/* The limit that this peer must give way to, or NULL. */
static const char *limit_passed(const struct admin_connections *connections,
                                const struct admin_connection *peer, uint64_t now_ms)
{
    if (peer->deadline_ms == NO_DEADLINE) {
        return NULL;
    }
    if (connections->count > ADMIN_CONNECTIONS_MAX) {
        return LIMIT_CONNECTIONS;
    }
    if (connections->held_bytes > HELD_BYTES_MAX && peer->received_bytes > HEADER_BYTES_MAX) {
        return LIMIT_MEMORY;
    }
    return now_ms >= peer->deadline_ms ? LIMIT_TIME : NULL;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct admin_connections *connections = context;
    uint64_t now_ms = clock_monotonic_ms();
    struct admin_connection *peer, *next;
    DL_FOREACH_SAFE (connections->list, peer, next) {
        if (peer->connection == NULL) {
            adopt(peer);
        }
    }
    DL_FOREACH_SAFE (connections->list, peer, next) {
        const char *limit = limit_passed(connections, peer, now_ms);
        if (limit != NULL) {
            log_warn(connections->env->log, "closed an admin connection", log_text("limit", limit));
            metric_add(metrics_limit(connections->env->metrics, limit), 1);
            evhttp_connection_free(peer->connection);
        }
    }
    if (connections->socket != NULL) {
        evconnlistener_enable(evhttp_bound_socket_get_listener(connections->socket));
    }
}

/* Out of descriptors, accepting again at once would spin. The next sweep resumes. */
static void on_accept_error(struct evconnlistener *listener, void *context)
{
    (void)context;
    evconnlistener_disable(listener);
}

struct admin_connections *admin_connections_new(const struct context *env, struct loop *loop,
                                                void (*on_request)(struct evhttp_request *request,
                                                                   void *context),
                                                void *context)
{
    struct evhttp *http = evhttp_new(loop->base);
    CHECK(http != NULL);
    struct admin_connections *connections = mem_alloc(sizeof *connections);
    *connections = (struct admin_connections){.env = env, .http = http};
    metrics_limit(env->metrics, LIMIT_CONNECTIONS); /* so that each series starts at 0 */
    metrics_limit(env->metrics, LIMIT_MEMORY);
    metrics_limit(env->metrics, LIMIT_TIME);
    connections->sweep = loop_timer(loop, EV_PERSIST, on_sweep, connections);
    loop_timer_set(connections->sweep, SWEEP_MS);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_gencb(http, on_request, context);
    evhttp_set_bevcb(http, on_accept, connections);
    evhttp_set_max_headers_size(http, HEADER_BYTES_MAX);
    evhttp_set_max_body_size(http, BODY_BYTES_MAX);
    return connections;
}

void admin_connections_free(struct admin_connections *connections)
{
    evhttp_free(connections->http);
    struct admin_connection *peer, *next;
    DL_FOREACH_SAFE (connections->list, peer, next) {
        forget(NULL, peer);
    }
    event_free(connections->sweep);
    SSL_CTX_free(connections->tls);
    settings_release(connections->tls_settings);
    free(connections);
}

bool admin_connections_accept(struct admin_connections *connections, int fd,
                              struct failure *failure)
{
    CHECK(connections->socket == NULL);
    if (!load_certificate(connections, failure)) {
        return false;
    }
    struct evconnlistener *listener = evconnlistener_new(event_get_base(connections->sweep), NULL,
                                                         NULL, LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    CHECK(listener != NULL);
    evconnlistener_set_error_cb(listener, on_accept_error);
    connections->socket = evhttp_bind_listener(connections->http, listener);
    CHECK(connections->socket != NULL);
    return true;
}

void admin_connections_stop_accepting(struct admin_connections *connections)
{
    if (connections->socket != NULL) {
        evhttp_del_accept_socket(connections->http, connections->socket);
        connections->socket = NULL;
    }
}

/* Returns the request's connection, or NULL if that has gone. */
static struct admin_connection *set_deadline(struct admin_connections *connections,
                                             struct evhttp_request *request, uint64_t deadline_ms)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    struct admin_connection *peer = NULL;
    DL_SEARCH_SCALAR(connections->list, peer, connection, connection);
    if (connection == NULL || peer == NULL) {
        return NULL;
    }
    peer->deadline_ms = deadline_ms;
    return peer;
}

bool admin_connections_hold(struct admin_connections *connections, struct evhttp_request *request)
{
    const struct admin_connection *peer = set_deadline(connections, request, NO_DEADLINE);
    return peer != NULL && peer->is_proxied;
}

void admin_connections_respond(struct admin_connections *connections,
                               struct evhttp_request *request, int status, const char *content_type,
                               struct slice body)
{
    set_deadline(connections, request, clock_monotonic_ms() + TRANSFER_MS);
    /* evhttp keeps an HTTP/1.0 connection alive when asked to, whatever the response says. */
    while (evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection") == 0) {
    }
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", content_type);
    for (size_t i = 0; i < COUNT_OF(response_headers); i++) {
        evhttp_add_header(headers, response_headers[i].name, response_headers[i].value);
    }
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
        evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    }
    evhttp_send_reply(request, status, NULL, NULL);
}
