/*
 * The peer port: where other instances pass their clients' requests and their operators' orders.
 *
 * Limits  limits.connections in all. A connection has limits.handshake_timeout to prove itself and
 *         say HELLO, and the oldest of 1,024 that have not makes room for a new one.
 */
#include <openssl/crypto.h>
#include <unistd.h>
#include <utlist.h>

#include "base/net/listeners.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/forward_command.h"
#include "proxy/fleet/peer_conn.h"

enum {
    STRANGERS_MAX = 1024
};

struct visitor {
    struct port *port;
    char address[ENDPOINT_TEXT_SIZE];
    struct channel *channel;
    struct event *deadline;       /* while it is a stranger */
    struct remote_conn *stand_in; /* from its first call on */
    struct duty *duty;            /* the order that it has open */
    struct visitor *prev, *next;
};

struct port {
    struct fleet *fleet;
    struct loop *loop;
    struct listeners *listeners;
    struct visitor *strangers; /* oldest first */
    struct visitor *peers;
    size_t stranger_count;
    size_t count;
    struct task opening;
    struct task closing;
};

static void forget_deadline(struct visitor *v)
{
    event_free(v->deadline);
    v->deadline = NULL;
    DL_DELETE(v->port->strangers, v);
    v->port->stranger_count--;
}

static void visitor_free(struct visitor *v, bool by_client)
{
    struct port *port = v->port;
    if (v->deadline != NULL) {
        forget_deadline(v);
    } else {
        DL_DELETE(port->peers, v);
    }
    if (v->stand_in != NULL) {
        remote_conn_close(v->stand_in, by_client);
    }
    if (v->duty != NULL) {
        duty_abandon(v->duty);
    }
    channel_free(v->channel);
    metric_set(port->fleet->metrics.peer_connections, (int64_t)--port->count);
    free(v);
}

static void report_refusal(const struct port *port, const char *address, const char *cause)
{
    metric_add(port->fleet->metrics.peer_refusals, 1);
    log_warn(port->fleet->env->log, "refused a connection on the peer port",
             log_text("address", address), log_text("cause", cause));
}

static void refuse(struct visitor *v, const char *cause)
{
    report_refusal(v->port, v->address, cause);
    visitor_free(v, false);
}

/* Without a BYE nothing is known of the client, which may well come back through another instance.
 */
static void on_lost(void *context, const char *cause)
{
    struct visitor *v = context;
    if (v->deadline != NULL || channel_was_malformed(v->channel)) {
        refuse(v, cause);
    } else {
        log_debug(v->port->fleet->env->log, "lost a connection on the peer port",
                  log_text("address", v->address), log_text("cause", cause));
        visitor_free(v, false);
    }
}

static void greet(struct visitor *v, const struct message *m)
{
    const struct uuid *pass = &v->port->fleet->pass;
    if (m->kind != MESSAGE_HELLO || CRYPTO_memcmp(&m->pass, pass, sizeof *pass) != 0) {
        refuse(v, "it is no instance of this store, or meant one that has gone");
    } else if (message_common_version(m->version, m->version) < 0) {
        refuse(v, "this release does not speak its version of the peer protocol");
    } else {
        forget_deadline(v);
        DL_APPEND(v->port->peers, v);
        channel_allow_all_sizes(v->channel);
    }
}

static void on_step(void *context, enum remote_conn_step step, const struct request_header *header,
                    struct slice body)
{
    static const enum message_kind kinds[] = {
        [REMOTE_CONN_PROBE] = MESSAGE_PROBE,   [REMOTE_CONN_FORWARD] = MESSAGE_FORWARD,
        [REMOTE_CONN_ANSWER] = MESSAGE_ANSWER, [REMOTE_CONN_PASS] = MESSAGE_PASS,
        [REMOTE_CONN_ABORT] = MESSAGE_ABORT,   [REMOTE_CONN_DISOWN] = MESSAGE_MOVED,
    };
    const struct visitor *v = context;
    channel_send(v->channel, &(struct message){kinds[step], .header = *header, .body = body});
}

static void on_report(void *context, const struct message *m)
{
    struct visitor *v = context;
    v->duty = NULL;
    channel_send(v->channel, m);
}

/* A peer that had not read its last answer could make answers pile up here. */
static bool take(struct visitor *v, const struct message *m)
{
    struct fleet *fleet = v->port->fleet;
    bool is_idle = channel_is_flushed(v->channel) && v->duty == NULL;
    if (m->is_too_new && is_idle) {
        struct slice cause =
            slice_of("its release does not know this version of the request: upgrade it");
        channel_send(v->channel, &(struct message){MESSAGE_ABORT, .body = cause});
        return true;
    }
    if (m->kind == MESSAGE_CALL && v->stand_in == NULL) {
        v->stand_in = remote_conn_new(fleet->stand_ins, on_step, v);
    }
    switch (m->kind) {
    case MESSAGE_CALL:
        return is_idle && remote_conn_request(v->stand_in, &m->origin, &m->header, m->body);
    case MESSAGE_REPLY:
        return is_idle && v->stand_in != NULL &&
               remote_conn_reply(v->stand_in, m->body.data != NULL ? &m->body : NULL);
    case MESSAGE_CROWDED:
        if (v->stand_in != NULL) {
            remote_conn_crowd(v->stand_in);
        }
        return true;
    case MESSAGE_ORDER:
        return is_idle && (v->duty = duty_begin(fleet, m->body, on_report, v)) != NULL;
    default:
        return false;
    }
}

static void on_message(void *context, const struct message *m)
{
    struct visitor *v = context;
    if (v->deadline != NULL) {
        greet(v, m);
    } else if (m->kind == MESSAGE_BYE) {
        visitor_free(v, m->by_client);
    } else if (!take(v, m)) {
        refuse(v, "it sent a message that is malformed or out of turn");
    }
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    refuse(context, "it did not prove itself within limits.handshake_timeout");
}

static void on_accepted(void *context, int fd, uint16_t port_number, const union endpoint *from)
{
    (void)port_number;
    static const struct channel_events events = {on_message, on_lost};
    struct port *port = context;
    const struct settings *settings = settings_acquire(port->fleet->env->settings);
    struct limit_settings limits = settings->limits;
    settings_release(settings);
    if (port->stranger_count == STRANGERS_MAX ||
        (port->count >= limits.connections && port->strangers != NULL)) {
        refuse(port->strangers, "too many connections have yet to prove themselves");
    }
    if (port->count >= limits.connections) {
        char address[ENDPOINT_TEXT_SIZE];
        metric_add(metrics_limit(port->fleet->env->metrics, "limits.connections"), 1);
        report_refusal(port, endpoint_format(from, address), "it has limits.connections already");
        close(fd);
        return;
    }
    struct visitor *v = mem_alloc(sizeof *v);
    v->port = port;
    endpoint_format(from, v->address);
    v->channel = channel_accept(port->fleet, port->loop, fd, &events, v);
    v->deadline = loop_timer(port->loop, 0, on_deadline, v);
    loop_timer_set(v->deadline, limits.handshake_timeout_ms);
    DL_APPEND(port->strangers, v);
    port->stranger_count++;
    metric_set(port->fleet->metrics.peer_connections, (int64_t)++port->count);
}

static void begin_accepting(struct task *task)
{
    struct port *port = CONTAINER_OF(task, struct port, opening);
    listeners_start(port->listeners, on_accepted, port);
}

static bool read_port(void *port_number, int fd)
{
    union endpoint at = {0};
    socklen_t size = sizeof at;
    CHECK(getsockname(fd, &at.any, &size) == 0);
    *(uint16_t *)port_number = endpoint_port(&at);
    return true;
}

static void close_all(struct task *task)
{
    struct port *port = CONTAINER_OF(task, struct port, closing);
    struct visitor *v, *next;
    DL_FOREACH_SAFE (port->strangers, v, next) {
        visitor_free(v, false);
    }
    DL_FOREACH_SAFE (port->peers, v, next) {
        visitor_free(v, false);
    }
    listeners_free(port->listeners);
    port->fleet->errand_count--;
    free(port);
}

void port_close(struct port *port)
{
    port->fleet->errand_count++;
    mailbox_post(port->loop->mailbox, &port->closing, close_all);
}

struct port *port_open(struct fleet *fleet, const struct address *at, uint16_t *bound,
                       struct failure *failure)
{
    struct port *port = mem_alloc(sizeof *port);
    port->fleet = fleet;
    port->loop = stand_ins_loop(fleet->stand_ins);
    port->listeners = listeners_new(port->loop, fleet->env->log);
    union endpoint endpoint;
    if (!endpoint_of_address(at, &endpoint, failure) ||
        !listeners_open(port->listeners, &endpoint, failure)) {
        port_close(port);
        return NULL;
    }
    CHECK(listeners_each(port->listeners, read_port, bound));
    mailbox_post(port->loop->mailbox, &port->opening, begin_accepting);
    return port;
}
