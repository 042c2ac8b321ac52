#include "proxy/relay/relay_login.h"

#include "base/clock.h"
#include "proxy/relay/connection.h"
#include "shadow/client/logins.h"
#include "shadow/login/sasl_session.h"

enum {
    LOGIN_CORRELATION_ID = INT32_MAX /* Kafka's own clients keep the highest ones for SASL too */
};

enum relay_login_state {
    RELAY_LOGIN_OFFERED, /* the client may yet log in as itself */
    RELAY_LOGIN_DUE,     /* waits for the broker, a credential, or the end of a streamed request */
    RELAY_LOGIN_EXCHANGING,
    RELAY_LOGIN_DONE,
};

struct relay_login {
    enum relay_login_state state;
    struct provider *provider;
    struct sasl_session *session; /* once the broker is reached */
    struct iobuf held;
    struct event *poll; /* while it waits for a credential */
    uint32_t waited_ms; /* for that, or for the broker's response */
    bool has_logged_in;
};

static bool attach(struct connection *c, struct provider *provider)
{
    if (provider != NULL) {
        c->relay_login = mem_alloc(sizeof *c->relay_login);
        c->relay_login->provider = provider;
    }
    return provider != NULL;
}

static struct provider *acquire(const struct connection *c)
{
    return logins_acquire(c->thread->shared->env->logins, LOGIN_ROLE_RELAY);
}

bool relay_login_offer(struct connection *c, bool is_trusted)
{
    bool has_credentials = attach(c, acquire(c));
    if (!is_trusted) {
        relay_login_end(c);
    }
    return has_credentials;
}

void relay_login_require(struct connection *c)
{
    if (attach(c, acquire(c))) {
        c->relay_login->state = RELAY_LOGIN_DUE;
    } else {
        connection_lose_broker(c, CLOSE_LOGIN, "upstream.relay_credentials has been removed");
    }
}

void relay_login_connect(struct connection *c, const char *host)
{
    if (c->relay_login != NULL) {
        c->relay_login->session = sasl_session_new(c->relay_login->provider, host);
    }
}

static void stop_polling(struct relay_login *l)
{
    if (l->poll != NULL) {
        event_free(l->poll);
    }
    l->poll = NULL;
}

void relay_login_end(struct connection *c)
{
    struct relay_login *l = c->relay_login;
    if (l != NULL) {
        stop_polling(l);
        iobuf_fini(&l->held, connection_budget(c));
        sasl_session_free(l->session);
        provider_release(l->provider);
        free(l);
        c->relay_login = NULL;
    }
}

bool relay_login_is_busy(const struct connection *c)
{
    const struct relay_login *l = c->relay_login;
    return l != NULL && (l->state == RELAY_LOGIN_DUE || l->state == RELAY_LOGIN_EXCHANGING);
}

static bool knows_versions(const struct connection *c)
{
    return versions_newest(&c->versions, API_METADATA) >= 0;
}

/* A certificate's subject says more about a client than the name that all of them share. */
static void name_client(struct connection *c)
{
    if (c->peer.principal == NULL && !c->is_own) {
        c->peer.principal = provider_principal(c->relay_login->provider);
    }
}

bool relay_login_lets_pass(struct connection *c, enum api_key key)
{
    struct relay_login *l = c->relay_login;
    bool is_sasl = key == API_SASL_HANDSHAKE || key == API_SASL_AUTHENTICATE;
    if (l->state != RELAY_LOGIN_OFFERED) {
        if (is_sasl) {
            connection_refuse(c, CLOSE_REFUSED,
                              "the client began a login after other requests, for which holdfast "
                              "had logged in with upstream.relay_credentials");
        }
        return !is_sasl;
    }
    if (is_sasl) {
        relay_login_end(c);
        return true;
    }
    /* A broker responds to only one of these before a login. */
    if (key == API_API_VERSIONS && !knows_versions(c) && c->inflight.count == 0) {
        return true;
    }
    /* Already now, so that writes with acks=0 are kept even if this login fails. */
    l->state = RELAY_LOGIN_DUE;
    c->login = LOGIN_RELAY;
    name_client(c);
    admission_end(c);
    return false;
}

bool relay_login_holds(struct connection *c, struct iobuf *frame)
{
    struct relay_login *l = c->relay_login;
    if (l == NULL || l->state != RELAY_LOGIN_EXCHANGING) {
        return false;
    }
    iobuf_append(&l->held, connection_budget(c), iobuf_slice(frame));
    iobuf_fini(frame, connection_budget(c));
    return true;
}

/* A login's first request follows all that are in flight. Each later one goes ahead of the held. */
static void send_request(struct connection *c, struct sasl_request request)
{
    const struct request_header header = {request.key, request.version, LOGIN_CORRELATION_ID,
                                          slice_of("holdfast")};
    connection_expect(c, &header, DISPOSITION_LOGIN);
    if (c->relay_login->state == RELAY_LOGIN_EXCHANGING) {
        inflight_move_newest_to_front(&c->inflight);
    }
    c->relay_login->state = RELAY_LOGIN_EXCHANGING;
    c->relay_login->waited_ms = 0;
    struct buffer head = {0};
    request_head_encode(&header, request.body.size, &head);
    conn_side_send(&c->broker, buffer_slice(&head));
    conn_side_send(&c->broker, request.body);
    conn_side_flush(&c->broker, false);
    buffer_fini(&head);
}

static void give_up(struct connection *c, const struct failure *failure)
{
    connection_lose_broker(c, CLOSE_LOGIN, "%s", failure->cause);
}

static void on_poll(evutil_socket_t fd, short events, void *connection)
{
    (void)fd, (void)events;
    connection_run(connection);
}

static void begin(struct connection *c)
{
    struct relay_login *l = c->relay_login;
    struct failure failure;
    enum credential_state state = sasl_session_begin(l->session, &c->versions, &failure);
    if (state == CREDENTIAL_READY) {
        stop_polling(l);
        send_request(c, sasl_session_request(l->session));
    } else if (state == CREDENTIAL_PENDING &&
               l->waited_ms <= connection_limits(c)->connect_timeout_ms) {
        l->poll = l->poll != NULL ? l->poll : loop_timer(&c->thread->loop, 0, on_poll, c);
        loop_timer_set(l->poll, CREDENTIAL_POLL_MS);
    } else if (c->inflight.count == 0 && c->responses.body_left == 0) {
        give_up(c, &failure); /* the client has the responses that it was owed */
    }
}

void relay_login_step(struct connection *c)
{
    struct relay_login *l = c->relay_login;
    if (l->state == RELAY_LOGIN_DONE && sasl_session_is_due(l->session, clock_monotonic_ms())) {
        l->state = RELAY_LOGIN_DUE;
    }
    if (l->state != RELAY_LOGIN_DUE || l->session == NULL || c->broker.ended ||
        connection_is_within_request(c)) {
        return;
    }
    if (l->has_logged_in || knows_versions(c)) {
        begin(c);
    } else if (c->inflight.count == 0) {
        send_request(c, (struct sasl_request){API_API_VERSIONS, 0, slice_of("")});
    }
}

void relay_login_tick(struct connection *c)
{
    struct relay_login *l = c->relay_login;
    bool is_next = c->inflight.count > 0 && c->responses.body_left == 0 &&
                   inflight_oldest(&c->inflight).disposition == DISPOSITION_LOGIN;
    l->waited_ms += l->poll != NULL || is_next ? TICK_MS : 0;
    if (is_next && l->waited_ms > connection_limits(c)->frame_timeout_ms) {
        connection_lose_broker(c, CLOSE_TIMEOUT,
                               "the broker did not respond to a login within limits.frame_timeout");
    }
    if (provider_is_retired(l->provider)) {
        connection_drain(c);
    }
    if (l->state == RELAY_LOGIN_DUE ||
        (l->state == RELAY_LOGIN_DONE && sasl_session_is_due(l->session, clock_monotonic_ms()))) {
        connection_wake(c);
    }
}

void relay_login_see_response(struct connection *c, enum api_key key, struct reader body)
{
    struct relay_login *l = c->relay_login;
    struct failure failure;
    l->waited_ms = 0;
    connection_wake(c);
    if (key == API_API_VERSIONS) {
        l->state = RELAY_LOGIN_DUE;
        if (!knows_versions(c)) {
            connection_lose_broker(c, CLOSE_LOGIN, "the peer lacks Metadata, so it is no broker");
        }
        return;
    }
    switch (sasl_session_take(l->session, &body, &failure)) {
    case SASL_SEND_NEXT:
        send_request(c, sasl_session_request(l->session));
        break;
    case SASL_LOGGED_IN:
        name_client(c);
        l->state = RELAY_LOGIN_DONE;
        l->has_logged_in = true;
        conn_side_give(&c->broker, &l->held);
        break;
    case SASL_FAILED:
        give_up(c, &failure);
        break;
    }
}
