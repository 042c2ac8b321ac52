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

struct peer_session {
    struct peer_server *port;
    char address[ENDPOINT_TEXT_SIZE];
    struct peer_conn *channel;
    struct event *deadline;       /* while it is a stranger */
    struct remote_conn *stand_in; /* from its first call on */
    struct peer_command *duty;    /* the order that it has open */
    struct peer_session *prev, *next;
};

struct peer_server {
    struct fleet *fleet;
    struct loop *loop;
    struct listeners *listeners;
    struct peer_session *strangers; /* oldest first */
    struct peer_session *peers;
    size_t stranger_count;
    size_t count;
    struct task opening;
    struct task closing;
};

static void forget_deadline(struct peer_session *v)
{
    event_free(v->deadline);
    v->deadline = NULL;
    DL_DELETE(v->port->strangers, v);
    v->port->stranger_count--;
}

static void peer_session_free(struct peer_session *v, bool by_client)
{
    struct peer_server *port = v->port;
    if (v->deadline != NULL) {
        forget_deadline(v);
    } else {
        DL_DELETE(port->peers, v);
    }
    if (v->stand_in != NULL) {
        remote_conn_close(v->stand_in, by_client);
    }
    if (v->duty != NULL) {
        peer_command_abandon(v->duty);
    }
    peer_conn_free(v->channel);
    metric_set(port->fleet->metrics.peer_connections, (int64_t)--port->count);
    free(v);
}

static void report_refusal(const struct peer_server *port, const char *address, const char *cause)
{
    metric_add(port->fleet->metrics.peer_refusals, 1);
    log_warn(port->fleet->env->log, "refused a connection on the peer port",
             log_text("address", address), log_text("cause", cause));
}

static void refuse(struct peer_session *v, const char *cause)
{
    report_refusal(v->port, v->address, cause);
    peer_session_free(v, false);
}

/* Without a BYE nothing is known of the client, which may well come back through another instance.
 */
static void on_lost(void *context, const char *cause)
{
    struct peer_session *v = context;
    if (v->deadline != NULL || peer_conn_was_malformed(v->channel)) {
        refuse(v, cause);
    } else {
        log_debug(v->port->fleet->env->log, "lost a connection on the peer port",
                  log_text("address", v->address), log_text("cause", cause));
        peer_session_free(v, false);
    }
}

static void greet(struct peer_session *v, const struct peer_message *m)
{
    const struct uuid *pass = &v->port->fleet->pass;
    if (m->kind != PEER_MESSAGE_HELLO || CRYPTO_memcmp(&m->pass, pass, sizeof *pass) != 0) {
        refuse(v, "it is no instance of this store, or meant one that has gone");
    } else if (peer_message_common_version(m->version, m->version) < 0) {
        refuse(v, "this release does not speak its version of the peer protocol");
    } else {
        forget_deadline(v);
        DL_APPEND(v->port->peers, v);
        peer_conn_allow_all_sizes(v->channel);
    }
}

static void on_step(void *context, enum remote_conn_step step, const struct request_header *header,
                    struct slice body)
{
    static const enum peer_message_kind kinds[] = {
        [REMOTE_CONN_PROBE] = PEER_MESSAGE_PROBE,   [REMOTE_CONN_FORWARD] = PEER_MESSAGE_FORWARD,
        [REMOTE_CONN_ANSWER] = PEER_MESSAGE_ANSWER, [REMOTE_CONN_PASS] = PEER_MESSAGE_PASS,
        [REMOTE_CONN_ABORT] = PEER_MESSAGE_ABORT,   [REMOTE_CONN_DISOWN] = PEER_MESSAGE_MOVED,
    };
    const struct peer_session *v = context;
    peer_conn_send(v->channel,
                   &(struct peer_message){kinds[step], .header = *header, .body = body});
}

static void on_report(void *context, const struct peer_message *m)
{
    struct peer_session *v = context;
    v->duty = NULL;
    peer_conn_send(v->channel, m);
}

/* A peer that had not read its last answer could make answers pile up here. */
static bool take(struct peer_session *v, const struct peer_message *m)
{
    struct fleet *fleet = v->port->fleet;
    bool is_idle = peer_conn_is_flushed(v->channel) && v->duty == NULL;
    if (m->is_too_new && is_idle) {
        struct slice cause =
            slice_of("its release does not know this version of the request: upgrade it");
        peer_conn_send(v->channel, &(struct peer_message){PEER_MESSAGE_ABORT, .body = cause});
        return true;
    }
    if (m->kind == PEER_MESSAGE_CALL && v->stand_in == NULL) {
        v->stand_in = remote_conn_new(fleet->stand_ins, on_step, v);
    }
    switch (m->kind) {
    case PEER_MESSAGE_CALL:
        return is_idle && remote_conn_request(v->stand_in, &m->origin, &m->header, m->body);
    case PEER_MESSAGE_REPLY:
        return is_idle && v->stand_in != NULL &&
               remote_conn_reply(v->stand_in, m->body.data != NULL ? &m->body : NULL);
    case PEER_MESSAGE_CROWDED:
        if (v->stand_in != NULL) {
            remote_conn_crowd(v->stand_in);
        }
        return true;
    case PEER_MESSAGE_ORDER:
        return is_idle && (v->duty = peer_command_begin(fleet, m->body, on_report, v)) != NULL;
    default:
        return false;
    }
}

static void on_message(void *context, const struct peer_message *m)
{
    struct peer_session *v = context;
    if (v->deadline != NULL) {
        greet(v, m);
    } else if (m->kind == PEER_MESSAGE_BYE) {
        peer_session_free(v, m->by_client);
    } else if (!take(v, m)) {
        refuse(v, "it sent a message that is malformed or out of turn");
    }
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    refuse(context, "it did not prove itself within limits.handshake_timeout");
}

static void on_accepted(void *context, int fd, uint16_t peer_server_number,
                        const union endpoint *from)
{
    (void)peer_server_number;
    static const struct peer_conn_events events = {on_message, on_lost};
    struct peer_server *port = context;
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
    struct peer_session *v = mem_alloc(sizeof *v);
    v->port = port;
    endpoint_format(from, v->address);
    v->channel = peer_conn_accept(port->fleet, port->loop, fd, &events, v);
    v->deadline = loop_timer(port->loop, 0, on_deadline, v);
    loop_timer_set(v->deadline, limits.handshake_timeout_ms);
    DL_APPEND(port->strangers, v);
    port->stranger_count++;
    metric_set(port->fleet->metrics.peer_connections, (int64_t)++port->count);
}

static void begin_accepting(struct task *task)
{
    struct peer_server *port = CONTAINER_OF(task, struct peer_server, opening);
    listeners_start(port->listeners, on_accepted, port);
}

static bool read_port(void *peer_server_number, int fd)
{
    union endpoint at = {0};
    socklen_t size = sizeof at;
    CHECK(getsockname(fd, &at.any, &size) == 0);
    *(uint16_t *)peer_server_number = endpoint_port(&at);
    return true;
}

static void close_all(struct task *task)
{
    struct peer_server *port = CONTAINER_OF(task, struct peer_server, closing);
    struct peer_session *v, *next;
    DL_FOREACH_SAFE (port->strangers, v, next) {
        peer_session_free(v, false);
    }
    DL_FOREACH_SAFE (port->peers, v, next) {
        peer_session_free(v, false);
    }
    listeners_free(port->listeners);
    port->fleet->forward_command_count--;
    free(port);
}

void peer_server_close(struct peer_server *port)
{
    port->fleet->forward_command_count++;
    mailbox_post(port->loop->mailbox, &port->closing, close_all);
}

struct peer_server *peer_server_open(struct fleet *fleet, const struct address *at, uint16_t *bound,
                                     struct failure *failure)
{
    struct peer_server *port = mem_alloc(sizeof *port);
    port->fleet = fleet;
    port->loop = stand_ins_loop(fleet->stand_ins);
    port->listeners = listeners_new(port->loop, fleet->env->log);
    union endpoint endpoint;
    if (!endpoint_of_address(at, &endpoint, failure) ||
        !listeners_open(port->listeners, &endpoint, failure)) {
        peer_server_close(port);
        return NULL;
    }
    CHECK(listeners_each(port->listeners, read_port, bound));
    mailbox_post(port->loop->mailbox, &port->opening, begin_accepting);
    return port;
}
