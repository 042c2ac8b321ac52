/*
 * The peer port: where other instances pass their clients' requests and their operators' commands.
 *
 * Limits  limits.connections in all. A connection has limits.handshake_timeout to prove itself and
 *         say HELLO, and the oldest of 1,024 that have not makes room for a new one.
 */
#include <openssl/crypto.h>
#include <unistd.h>
#include <utlist.h>

#include "base/net/listeners.h"
#include "proxy/fleet/command_json.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/queue_json.h"
#include "proxy/fleet/router.h"

enum {
    HANDSHAKING_MAX = 1024
};

struct peer_session {
    struct peer_server *server;
    char address[ENDPOINT_TEXT_SIZE];
    struct peer_conn *conn;
    struct event *deadline;          /* until it has said HELLO */
    struct remote_conn *remote_conn; /* from its first request on */
    struct peer_command *command;    /* the command that it has open */
    struct peer_session *prev, *next;
};

/* An operator's command from another instance. It goes on when its session has gone. */
struct peer_command {
    struct router router;
    struct queue_command queue;
    struct task task;
    json_t *result;               /* NULL for a group that is not here */
    struct peer_session *session; /* or NULL */
};

struct peer_server {
    struct fleet *fleet;
    struct loop *loop;
    struct listeners *listeners;
    struct peer_session *handshaking; /* oldest first */
    struct peer_session *peers;
    size_t handshaking_count;
    size_t count;
    struct task opening;
    struct task closing;
};

static void begin_accepting(struct task *task);
static void on_accepted(void *context, int fd, uint16_t port_number, const union endpoint *from);
static void on_message(void *context, const struct peer_message *m);
static void on_hello(struct peer_session *session, const struct peer_message *m);
static bool dispatch_message(struct peer_session *session, const struct peer_message *m);
static void on_step(void *context, enum remote_conn_step step, const struct request_header *header,
                    struct slice body);
static bool begin_command(struct peer_session *session, struct slice text);
static void on_owner_found(struct router *router, enum router_end end);
static void on_executed(struct command *command);
static void send_result(struct task *task);
static void on_lost(void *context, const char *cause);
static void on_deadline(evutil_socket_t fd, short events, void *context);
static void close_all(struct task *task);
static void forget_deadline(struct peer_session *session);
static void peer_session_free(struct peer_session *session, bool by_client);
static void report_refusal(const struct peer_server *server, const char *address,
                           const char *cause);
static void refuse(void *context, const char *cause);
static bool read_port(void *port_number, int fd);

struct peer_server *peer_server_open(struct fleet *fleet, const struct address *at, uint16_t *bound,
                                     struct failure *failure)
{
    struct peer_server *server = mem_alloc(sizeof *server);
    server->fleet = fleet;
    server->loop = remote_conns_loop(fleet->remote_conns);
    server->listeners = listeners_new(server->loop, fleet->env->log);
    union endpoint endpoint;
    if (!endpoint_of_address(at, &endpoint, failure) ||
        !listeners_open(server->listeners, &endpoint, failure)) {
        peer_server_close(server);
        return NULL;
    }
    CHECK(listeners_each(server->listeners, read_port, bound));
    mailbox_post(server->loop->mailbox, &server->opening, begin_accepting);
    return server;
}

static void begin_accepting(struct task *task)
{
    struct peer_server *server = CONTAINER_OF(task, struct peer_server, opening);
    listeners_start(server->listeners, on_accepted, server);
}

static void on_accepted(void *context, int fd, uint16_t port_number, const union endpoint *from)
{
    (void)port_number;
    static const struct peer_conn_events events = {on_message, on_lost, refuse};
    struct peer_server *server = context;
    const struct settings *settings = settings_acquire(server->fleet->env->settings);
    struct limit_settings limits = settings->limits;
    settings_release(settings);
    if (server->handshaking_count == HANDSHAKING_MAX ||
        (server->count >= limits.connections && server->handshaking != NULL)) {
        refuse(server->handshaking, "too many connections have yet to prove themselves");
    }
    if (server->count >= limits.connections) {
        char address[ENDPOINT_TEXT_SIZE];
        metric_add(metrics_limit(server->fleet->env->metrics, "limits.connections"), 1);
        report_refusal(server, endpoint_format(from, address), "it has limits.connections already");
        close(fd);
        return;
    }
    struct peer_session *session = mem_alloc(sizeof *session);
    session->server = server;
    endpoint_format(from, session->address);
    session->conn = peer_conn_accept(server->fleet, server->loop, fd, &events, session);
    session->deadline = loop_timer(server->loop, 0, on_deadline, session);
    loop_timer_set(session->deadline, limits.handshake_timeout_ms);
    DL_APPEND(server->handshaking, session);
    server->handshaking_count++;
    metric_set(server->fleet->metrics[FLEET_METRIC_PEER_CONNECTIONS], (int64_t)++server->count);
}

static void on_message(void *context, const struct peer_message *m)
{
    struct peer_session *session = context;
    if (session->deadline != NULL) {
        on_hello(session, m);
    } else if (m->kind == PEER_MESSAGE_BYE) {
        peer_session_free(session, m->by_client);
    } else if (!dispatch_message(session, m)) {
        refuse(session, "it sent a message that is malformed or out of turn");
    }
}

static void on_hello(struct peer_session *session, const struct peer_message *m)
{
    const struct uuid *peer_token = &session->server->fleet->peer_token;
    if (m->kind != PEER_MESSAGE_HELLO ||
        CRYPTO_memcmp(&m->peer_token, peer_token, sizeof *peer_token) != 0) {
        refuse(session, "it is no instance of this store, or meant one that has gone");
    } else if (peer_message_common_version(m->version, m->version) < 0) {
        refuse(session, "this release does not speak its version of the peer protocol");
    } else {
        forget_deadline(session);
        DL_APPEND(session->server->peers, session);
        peer_conn_allow_all_sizes(session->conn);
    }
}

/* A peer that had not read its last response could make responses pile up here. */
static bool dispatch_message(struct peer_session *session, const struct peer_message *m)
{
    struct fleet *fleet = session->server->fleet;
    bool is_idle = peer_conn_is_flushed(session->conn) && session->command == NULL;
    if (m->is_too_new && is_idle) {
        struct slice cause =
            slice_of("its release does not know this version of the request: upgrade it");
        peer_conn_send(session->conn, &(struct peer_message){PEER_MESSAGE_ABORT, .body = cause});
        return true;
    }
    if (m->kind == PEER_MESSAGE_REQUEST && session->remote_conn == NULL) {
        session->remote_conn = remote_conn_new(fleet->remote_conns, on_step, session);
    }
    switch (m->kind) {
    case PEER_MESSAGE_REQUEST:
        return is_idle &&
               remote_conn_request(session->remote_conn, &m->origin, &m->header, m->body);
    case PEER_MESSAGE_REPLY:
        return is_idle && session->remote_conn != NULL &&
               remote_conn_reply(session->remote_conn, m->body.data != NULL ? &m->body : NULL);
    case PEER_MESSAGE_PIPELINED:
        if (session->remote_conn != NULL) {
            remote_conn_on_pipelined(session->remote_conn);
        }
        return true;
    case PEER_MESSAGE_COMMAND:
        return is_idle && begin_command(session, m->body);
    default:
        return false;
    }
}

static void on_step(void *context, enum remote_conn_step step, const struct request_header *header,
                    struct slice body)
{
    static const enum peer_message_kind kinds[] = {
        [REMOTE_CONN_PROBE] = PEER_MESSAGE_PROBE,
        [REMOTE_CONN_FORWARD] = PEER_MESSAGE_FORWARD,
        [REMOTE_CONN_RESPONSE] = PEER_MESSAGE_RESPONSE,
        [REMOTE_CONN_PASS] = PEER_MESSAGE_PASS,
        [REMOTE_CONN_ABORT] = PEER_MESSAGE_ABORT,
        [REMOTE_CONN_DISOWN] = PEER_MESSAGE_MOVED,
    };
    const struct peer_session *session = context;
    peer_conn_send(session->conn,
                   &(struct peer_message){kinds[step], .header = *header, .body = body});
}

/* False if the command is malformed. */
static bool begin_command(struct peer_session *session, struct slice text)
{
    struct fleet *fleet = session->server->fleet;
    json_t *request = field_decode(text);
    if (request == NULL) {
        return false;
    }
    struct peer_command *p = session->command = mem_alloc(sizeof *p);
    p->router = (struct router){fleet, session->server->loop, .end = on_owner_found};
    p->queue.command.done = on_executed;
    p->session = session;
    if (strcmp(field_text(request, "order"), "list") == 0) {
        p->result = json_pack("{s:o}", "queues", queues_json(fleet->runner, fleet_instance(fleet)));
        send_result(&p->task);
    } else if (!command_json_decode(&p->queue, request)) {
        on_executed(&p->queue.command);
    } else {
        p->router.key = (struct route_key){ROUTE_KEY_GROUP, .group = slice_of(p->queue.group),
                                           .is_local_only = true};
        fleet->loop_work_count++;
        router_begin(&p->router);
    }
    json_decref(request);
    return true;
}

static void on_owner_found(struct router *router, enum router_end end)
{
    struct peer_command *p = CONTAINER_OF(router, struct peer_command, router);
    struct fleet *fleet = router->fleet;
    if (end == ROUTER_HERE) {
        runner_submit_command(fleet->runner, &p->queue);
    } else {
        send_result(&p->task);
    }
    fleet->loop_work_count--;
}

/* Any thread. */
static void on_executed(struct command *command)
{
    struct peer_command *p = CONTAINER_OF(command, struct peer_command, queue.command);
    p->result = command_json_encode_result(&p->queue, fleet_instance(p->router.fleet));
    mailbox_post(p->router.loop->mailbox, &p->task, send_result);
}

static void send_result(struct task *task)
{
    struct peer_command *p = CONTAINER_OF(task, struct peer_command, task);
    if (p->session != NULL) {
        char *text = p->result != NULL ? field_encode(p->result) : NULL;
        enum peer_message_kind kind = text != NULL ? PEER_MESSAGE_RESULT : PEER_MESSAGE_MOVED;
        p->session->command = NULL;
        peer_conn_send(p->session->conn, &(struct peer_message){kind, .body = slice_of(text)});
        free(text);
    }
    json_decref(p->result);
    arena_fini(&p->queue.arena);
    free(p);
}

/* Without a BYE nothing is known of the client, which may well come back through another instance.
 */
static void on_lost(void *context, const char *cause)
{
    struct peer_session *session = context;
    if (session->deadline != NULL) {
        refuse(session, cause);
    } else {
        log_debug(session->server->fleet->env->log, "lost a connection on the peer port",
                  log_text("address", session->address), log_text("cause", cause));
        peer_session_free(session, false);
    }
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    refuse(context, "it did not prove itself within limits.handshake_timeout");
}

void peer_server_close(struct peer_server *server)
{
    server->fleet->loop_work_count++;
    mailbox_post(server->loop->mailbox, &server->closing, close_all);
}

static void close_all(struct task *task)
{
    struct peer_server *server = CONTAINER_OF(task, struct peer_server, closing);
    struct peer_session *session, *next;
    DL_FOREACH_SAFE (server->handshaking, session, next) {
        peer_session_free(session, false);
    }
    DL_FOREACH_SAFE (server->peers, session, next) {
        peer_session_free(session, false);
    }
    listeners_free(server->listeners);
    server->fleet->loop_work_count--;
    free(server);
}

static void forget_deadline(struct peer_session *session)
{
    event_free(session->deadline);
    session->deadline = NULL;
    DL_DELETE(session->server->handshaking, session);
    session->server->handshaking_count--;
}

static void peer_session_free(struct peer_session *session, bool by_client)
{
    struct peer_server *server = session->server;
    if (session->deadline != NULL) {
        forget_deadline(session);
    } else {
        DL_DELETE(server->peers, session);
    }
    if (session->remote_conn != NULL) {
        remote_conn_close(session->remote_conn, by_client);
    }
    if (session->command != NULL) {
        session->command->session = NULL;
    }
    peer_conn_free(session->conn);
    metric_set(server->fleet->metrics[FLEET_METRIC_PEER_CONNECTIONS], (int64_t)--server->count);
    free(session);
}

static void report_refusal(const struct peer_server *server, const char *address, const char *cause)
{
    metric_add(server->fleet->metrics[FLEET_METRIC_PEER_REFUSALS], 1);
    log_warn(server->fleet->env->log, "refused a connection on the peer port",
             log_text("address", address), log_text("cause", cause));
}

static void refuse(void *context, const char *cause)
{
    struct peer_session *session = context;
    report_refusal(session->server, session->address, cause);
    peer_session_free(session, false);
}

static bool read_port(void *port_number, int fd)
{
    union endpoint at = {0};
    socklen_t size = sizeof at;
    CHECK(getsockname(fd, &at.any, &size) == 0);
    *(uint16_t *)port_number = endpoint_port(&at);
    return true;
}
