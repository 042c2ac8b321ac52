#include "proxy/fleet/peer_conn.h"

#include "base/net/resolver.h"
#include "base/net/transport.h"
#include "proxy/fleet/fleet_internal.h"

enum {
    HELLO_BYTES_MAX = 1024,
    ENVELOPE_BYTES_MAX = 256 * 1024, /* what a message adds to a Kafka request */
    RESPONSE_BYTES_MAX = 128 << 20,  /* one record may be larger than limits.frame */
    READ_BYTES_MIN = 4096,
    READ_BYTES_MAX = 256 * 1024,
    READS_PER_WAKE = 8,
    DIAL_MS = 3000,
    EARLY_DIAL_MS = 1200, /* for an IP that is not the last, and long enough to resend a SYN */
    MEMORY_POLL_MS = 10,
};

enum peer_conn_phase {
    PEER_CONN_LOOKING_UP,
    PEER_CONN_DIALLING,
    PEER_CONN_SECURING,
    PEER_CONN_OPEN,
    PEER_CONN_LOST,
};

struct peer_conn {
    struct fleet *fleet;
    struct loop *loop;
    const struct peer_conn_events *events; /* NULL once it is to be freed */
    void *context;
    enum peer_conn_phase phase;
    bool is_running;
    bool awaits_memory;

    struct uuid peer_token;
    uint16_t port;
    struct lookup *lookup;
    struct endpoints *endpoints; /* while it dials */
    size_t endpoints_tried;
    struct event *timer; /* the deadline of a dial, and later the poll for memory */
    struct peer_tls_keys keys;
    struct transport transport;

    size_t frame_bytes_max;
    struct buffer in;
    struct buffer out;
    size_t sent; /* of `out` */
    size_t charged_bytes;
};

static void account(struct peer_conn *conn)
{
    if (conn->sent == conn->out.size) {
        buffer_fini(&conn->out);
        conn->sent = 0;
    }
    if (conn->in.size == 0 && !conn->is_running) {
        buffer_fini(&conn->in);
    }
    size_t bytes = conn->in.capacity + conn->out.capacity;
    if (bytes != conn->charged_bytes) {
        budget_charge(&conn->fleet->budget, bytes);
        budget_refund(&conn->fleet->budget, conn->charged_bytes);
        conn->charged_bytes = bytes;
    }
}

static void stop_dialling(struct peer_conn *conn)
{
    if (conn->lookup != NULL) {
        resolver_cancel(conn->fleet->resolver, conn->lookup);
        conn->lookup = NULL;
    }
    event_del(conn->timer);
    free(conn->endpoints);
    conn->endpoints = NULL;
}

void peer_conn_free(struct peer_conn *conn)
{
    conn->events = NULL;
    if (!conn->is_running) {
        stop_dialling(conn);
        event_free(conn->timer);
        transport_close(&conn->transport);
        buffer_fini(&conn->in);
        buffer_fini(&conn->out);
        budget_refund(&conn->fleet->budget, conn->charged_bytes);
        free(conn);
    }
}

static void lose(struct peer_conn *conn, const char *cause)
{
    conn->phase = PEER_CONN_LOST;
    conn->events->lost(conn->context, cause);
}

static void reject(struct peer_conn *conn, const char *cause)
{
    conn->phase = PEER_CONN_LOST;
    conn->events->malformed(conn->context, cause);
}

/* A write that fails is not reported here: the next read says why. */
static void flush(struct peer_conn *conn)
{
    size_t written = 0;
    if (conn->phase == PEER_CONN_OPEN && conn->transport.writable && conn->sent < conn->out.size) {
        bool is_alive = transport_write(
            &conn->transport, slice_skip(buffer_slice(&conn->out), conn->sent), false, &written);
        conn->sent = is_alive ? conn->sent + written : conn->out.size;
    }
}

void peer_conn_send(struct peer_conn *conn, const struct peer_message *m)
{
    peer_message_encode(m, &conn->out);
    flush(conn);
    account(conn);
    if (!conn->is_running) {
        transport_watch(&conn->transport);
    }
}

bool peer_conn_is_flushed(const struct peer_conn *conn)
{
    return conn->out.size == 0;
}

static bool is_open(const struct peer_conn *conn)
{
    return conn->phase == PEER_CONN_OPEN && conn->events != NULL;
}

/* Hands on each whole frame, and returns how many bytes the next one lacks. */
static size_t take_frames(struct peer_conn *conn)
{
    struct slice rest = buffer_slice(&conn->in);
    size_t lacking = 0;
    while (is_open(conn) && rest.size >= FRAME_PREFIX_BYTES && lacking == 0) {
        struct reader r = reader_of(rest, false);
        size_t size = (uint32_t)reader_int32(&r);
        struct peer_message m;
        if (size > conn->frame_bytes_max) {
            reject(conn, "a message is too large");
        } else if (size > r.rest.size) {
            lacking = size - r.rest.size;
        } else {
            struct reader frame = reader_of(reader_take(&r, size), true);
            rest = r.rest;
            if (peer_message_decode(&frame, &m)) {
                conn->events->message(conn->context, &m);
            } else {
                reject(conn, frame.error);
            }
        }
    }
    if (rest.size < conn->in.size) {
        memmove(conn->in.data, rest.data, rest.size);
        conn->in.size = rest.size;
    }
    return lacking;
}

static void on_ready(void *context);

/* A large frame is given all its memory at once, so that frames cannot wait for each other. */
static bool make_room(struct peer_conn *conn, size_t lacking)
{
    if (lacking <= BUDGET_SMALL_REQUEST_BYTES || lacking <= conn->in.capacity - conn->in.size) {
        return true;
    }
    if (budget_has_room(&conn->fleet->budget, CLAIM_LARGE_REQUEST)) {
        (void)buffer_reserve(&conn->in, lacking + READ_BYTES_MIN);
        account(conn);
        conn->awaits_memory = false;
        return true;
    }
    metric_add(conn->fleet->memory_waits, !conn->awaits_memory);
    conn->awaits_memory = true;
    loop_timer_set(conn->timer, MEMORY_POLL_MS);
    return false;
}

static void receive(struct peer_conn *conn)
{
    struct transport *t = &conn->transport;
    size_t lacking = take_frames(conn);
    for (size_t reads = 1; is_open(conn) && t->readable && make_room(conn, lacking); reads++) {
        size_t room = lacking < READ_BYTES_MIN   ? READ_BYTES_MIN
                      : lacking > READ_BYTES_MAX ? READ_BYTES_MAX
                                                 : lacking;
        size_t size = 0;
        struct failure failure;
        enum io_result result =
            transport_read(t, buffer_reserve(&conn->in, room), room, &size, &failure);
        conn->in.size += size;
        if (result == IO_DONE) {
            lacking = take_frames(conn);
            t->readable &= reads < READS_PER_WAKE || transport_has_buffered(t);
        } else if (result != IO_BLOCKED) {
            lose(conn, failure.cause);
        }
    }
}

static void secure(struct peer_conn *conn, enum peer_tls_role role)
{
    pthread_mutex_lock(&conn->fleet->lock);
    peer_tls_secure(&conn->fleet->tls, &conn->transport, role, conn->peer_token, &conn->keys);
    pthread_mutex_unlock(&conn->fleet->lock);
    conn->phase = PEER_CONN_SECURING;
}

/* Goes on to the peer's next IP. With none left, the connection is lost for the last one's `cause`.
 */
static void dial_next(struct peer_conn *conn, const char *cause)
{
    struct failure refusal;
    while (conn->endpoints != NULL && conn->endpoints_tried < conn->endpoints->count) {
        transport_close(&conn->transport);
        union endpoint *at = &conn->endpoints->items[conn->endpoints_tried++];
        endpoint_set_port(at, conn->port);
        int fd = endpoint_dial(at, &refusal);
        if (fd >= 0) {
            conn->phase = PEER_CONN_DIALLING;
            transport_open(&conn->transport, conn->loop->base, fd, on_ready, conn);
            transport_watch(&conn->transport);
            bool is_last = conn->endpoints_tried == conn->endpoints->count;
            loop_timer_set(conn->timer, is_last ? DIAL_MS : EARLY_DIAL_MS);
            return;
        }
        cause = refusal.cause;
    }
    lose(conn, cause);
}

static void establish(struct peer_conn *conn)
{
    struct failure failure;
    if (conn->phase == PEER_CONN_DIALLING) {
        if (!endpoint_dial_succeeded(conn->transport.fd, &failure)) {
            dial_next(conn, failure.cause);
            return;
        }
        loop_timer_set(conn->timer, DIAL_MS);
        conn->transport.writable = true;
        secure(conn, PEER_TLS_CONNECTOR);
    }
    enum io_result result = transport_handshake(&conn->transport, conn->loop, &failure);
    if (result == IO_DONE) {
        stop_dialling(conn);
        conn->phase = PEER_CONN_OPEN;
    } else if (result == IO_TLS_FAILED) {
        failure_wrap(&failure, "an instance has just been restarted, or the two ends differ in "
                               "fleet.secret, fleet.tls or their store");
        dial_next(conn, failure.cause);
    } else if (result != IO_BLOCKED) {
        dial_next(conn, failure.cause);
    }
}

static void on_ready(void *context)
{
    struct peer_conn *conn = context;
    conn->is_running = true;
    if (conn->phase < PEER_CONN_OPEN) {
        establish(conn);
    }
    flush(conn);
    account(conn);
    receive(conn);
    conn->is_running = false;
    if (conn->events == NULL) {
        peer_conn_free(conn);
    } else {
        account(conn);
        transport_watch(&conn->transport);
    }
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct peer_conn *conn = context;
    if (conn->phase == PEER_CONN_OPEN) {
        on_ready(conn);
    } else if (transport_awaits_turn(&conn->transport)) {
        loop_timer_set(conn->timer, DIAL_MS);
    } else {
        dial_next(conn, "it did not accept a connection within 3 s");
    }
}

static struct peer_conn *peer_conn_new(struct fleet *fleet, struct loop *loop,
                                       struct uuid peer_token,
                                       const struct peer_conn_events *events, void *context)
{
    struct peer_conn *conn = mem_alloc(sizeof *conn);
    *conn = (struct peer_conn){
        .fleet = fleet,
        .loop = loop,
        .events = events,
        .context = context,
        .peer_token = peer_token,
        .frame_bytes_max = HELLO_BYTES_MAX,
        .timer = loop_timer(loop, 0, on_timer, conn),
    };
    return conn;
}

void peer_conn_allow_all_sizes(struct peer_conn *conn)
{
    const struct settings *settings = settings_acquire(conn->fleet->env->settings);
    size_t frame_bytes = settings->limits.frame_bytes;
    settings_release(settings);
    conn->frame_bytes_max =
        ENVELOPE_BYTES_MAX + (frame_bytes > RESPONSE_BYTES_MAX ? frame_bytes : RESPONSE_BYTES_MAX);
}

struct peer_conn *peer_conn_accept(struct fleet *fleet, struct loop *loop, int fd,
                                   const struct peer_conn_events *events, void *context)
{
    struct peer_conn *conn = peer_conn_new(fleet, loop, fleet->peer_token, events, context);
    transport_open(&conn->transport, loop->base, fd, on_ready, conn);
    conn->transport.writable = true;
    secure(conn, PEER_TLS_LISTENER);
    transport_watch(&conn->transport);
    return conn;
}

static void on_looked_up(void *context, const struct endpoints *found,
                         const struct failure *failure)
{
    struct peer_conn *conn = context;
    conn->lookup = NULL;
    if (found == NULL) {
        lose(conn, failure->cause);
        return;
    }
    conn->endpoints = mem_alloc(sizeof *conn->endpoints);
    *conn->endpoints = *found;
    dial_next(conn, "its name has no address");
}

struct peer_conn *peer_conn_dial(struct fleet *fleet, struct loop *loop,
                                 const struct address *address, struct uuid peer_token,
                                 const struct peer_conn_events *events, void *context)
{
    struct peer_conn *conn = peer_conn_new(fleet, loop, peer_token, events, context);
    peer_conn_allow_all_sizes(conn);
    conn->port = address->port;
    conn->lookup =
        resolver_look_up(fleet->resolver, address->host, loop->mailbox, on_looked_up, conn);
    loop_timer_set(conn->timer, DIAL_MS);
    return conn;
}
