#include "proxy/fleet/peer_conn.h"

#include "base/net/resolver.h"
#include "base/net/transport.h"
#include "proxy/fleet/fleet_internal.h"

enum {
    HELLO_BYTES_MAX = 1024,
    ENVELOPE_BYTES_MAX = 256 * 1024, /* what a message adds to a Kafka request */
    ANSWER_BYTES_MAX = 128 << 20,    /* one record may be larger than limits.frame */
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
    bool was_malformed;
    bool awaits_memory;

    struct uuid pass;
    uint16_t port;
    struct lookup *lookup;
    struct endpoints *endpoints; /* while it dials */
    size_t endpoints_tried;
    struct event *deadline;    /* of a dial */
    struct event *memory_poll; /* or NULL */
    struct peer_tls_keys keys;
    struct transport transport;

    size_t frame_bytes_max;
    struct buffer in;
    struct buffer out;
    size_t sent; /* of `out` */
    size_t charged_bytes;
};

static void account(struct peer_conn *ch)
{
    if (ch->sent == ch->out.size) {
        buffer_fini(&ch->out);
        ch->sent = 0;
    }
    if (ch->in.size == 0 && !ch->is_running) {
        buffer_fini(&ch->in);
    }
    size_t bytes = ch->in.capacity + ch->out.capacity;
    if (bytes != ch->charged_bytes) {
        budget_charge(&ch->fleet->budget, bytes);
        budget_refund(&ch->fleet->budget, ch->charged_bytes);
        ch->charged_bytes = bytes;
    }
}

static void stop_dialling(struct peer_conn *ch)
{
    if (ch->lookup != NULL) {
        resolver_cancel(ch->fleet->resolver, ch->lookup);
        ch->lookup = NULL;
    }
    if (ch->deadline != NULL) {
        event_free(ch->deadline);
        ch->deadline = NULL;
    }
    free(ch->endpoints);
    ch->endpoints = NULL;
}

void peer_conn_free(struct peer_conn *ch)
{
    ch->events = NULL;
    if (!ch->is_running) {
        stop_dialling(ch);
        if (ch->memory_poll != NULL) {
            event_free(ch->memory_poll);
        }
        transport_close(&ch->transport);
        buffer_fini(&ch->in);
        buffer_fini(&ch->out);
        budget_refund(&ch->fleet->budget, ch->charged_bytes);
        free(ch);
    }
}

static void lose(struct peer_conn *ch, const char *cause)
{
    ch->phase = PEER_CONN_LOST;
    ch->events->lost(ch->context, cause);
}

static void reject(struct peer_conn *ch, const char *cause)
{
    ch->was_malformed = true;
    lose(ch, cause);
}

bool peer_conn_was_malformed(const struct peer_conn *ch)
{
    return ch->was_malformed;
}

/* A write that fails is not reported here: the next read says why. */
static void flush(struct peer_conn *ch)
{
    size_t written = 0;
    if (ch->phase == PEER_CONN_OPEN && ch->transport.writable && ch->sent < ch->out.size) {
        bool is_alive = transport_write(
            &ch->transport, slice_skip(buffer_slice(&ch->out), ch->sent), false, &written);
        ch->sent = is_alive ? ch->sent + written : ch->out.size;
    }
}

void peer_conn_send(struct peer_conn *ch, const struct peer_message *m)
{
    peer_message_encode(m, &ch->out);
    flush(ch);
    account(ch);
    if (!ch->is_running) {
        transport_watch(&ch->transport);
    }
}

bool peer_conn_is_flushed(const struct peer_conn *ch)
{
    return ch->out.size == 0;
}

static bool is_open(const struct peer_conn *ch)
{
    return ch->phase == PEER_CONN_OPEN && ch->events != NULL;
}

/* Hands on each whole frame, and returns how many bytes the next one lacks. */
static size_t take_frames(struct peer_conn *ch)
{
    struct slice rest = buffer_slice(&ch->in);
    size_t lacking = 0;
    while (is_open(ch) && rest.size >= FRAME_PREFIX_BYTES && lacking == 0) {
        struct reader r = reader_of(rest, false);
        size_t size = (uint32_t)reader_int32(&r);
        struct peer_message m;
        if (size > ch->frame_bytes_max) {
            reject(ch, "a message is too large");
        } else if (size > r.rest.size) {
            lacking = size - r.rest.size;
        } else {
            struct reader frame = reader_of(reader_take(&r, size), true);
            rest = r.rest;
            if (peer_message_decode(&frame, &m)) {
                ch->events->message(ch->context, &m);
            } else {
                reject(ch, frame.error);
            }
        }
    }
    if (rest.size < ch->in.size) {
        memmove(ch->in.data, rest.data, rest.size);
        ch->in.size = rest.size;
    }
    return lacking;
}

static void on_ready(void *context);

static void on_memory_poll(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    on_ready(context);
}

/* A large frame is given all its memory at once, so that frames cannot wait for each other. */
static bool make_room(struct peer_conn *ch, size_t lacking)
{
    if (lacking <= BUDGET_SMALL_REQUEST_BYTES || lacking <= ch->in.capacity - ch->in.size) {
        return true;
    }
    if (budget_has_room(&ch->fleet->budget, CLAIM_LARGE_REQUEST)) {
        (void)buffer_reserve(&ch->in, lacking + READ_BYTES_MIN);
        account(ch);
        ch->awaits_memory = false;
        return true;
    }
    metric_add(ch->fleet->metrics.memory_waits, !ch->awaits_memory);
    ch->awaits_memory = true;
    if (ch->memory_poll == NULL) {
        ch->memory_poll = loop_timer(ch->loop, 0, on_memory_poll, ch);
    }
    loop_timer_set(ch->memory_poll, MEMORY_POLL_MS);
    return false;
}

static void receive(struct peer_conn *ch)
{
    struct transport *t = &ch->transport;
    size_t lacking = take_frames(ch);
    for (size_t reads = 1; is_open(ch) && t->readable && make_room(ch, lacking); reads++) {
        size_t room = lacking < READ_BYTES_MIN   ? READ_BYTES_MIN
                      : lacking > READ_BYTES_MAX ? READ_BYTES_MAX
                                                 : lacking;
        size_t size = 0;
        struct failure failure;
        enum io_result result =
            transport_read(t, buffer_reserve(&ch->in, room), room, &size, &failure);
        ch->in.size += size;
        if (result == IO_DONE) {
            lacking = take_frames(ch);
            t->readable &= reads < READS_PER_WAKE || transport_has_buffered(t);
        } else if (result != IO_BLOCKED) {
            lose(ch, failure.cause);
        }
    }
}

static void secure(struct peer_conn *ch, enum peer_tls_role role)
{
    struct peer_tls *trust = fleet_trust(ch->fleet);
    transport_secure(&ch->transport, peer_tls_context(trust, role));
    peer_tls_prepare(trust, ch->transport.tls, ch->pass, &ch->keys);
    peer_tls_release(trust);
    ch->phase = PEER_CONN_SECURING;
}

/* Goes on to the peer's next IP. With none left, the channel is lost for the last one's `cause`. */
static void dial_next(struct peer_conn *ch, const char *cause)
{
    struct failure refusal;
    while (ch->endpoints != NULL && ch->endpoints_tried < ch->endpoints->count) {
        transport_close(&ch->transport);
        union endpoint *at = &ch->endpoints->items[ch->endpoints_tried++];
        endpoint_set_port(at, ch->port);
        int fd = endpoint_dial(at, &refusal);
        if (fd >= 0) {
            ch->phase = PEER_CONN_DIALLING;
            transport_open(&ch->transport, ch->loop->base, fd, on_ready, ch);
            transport_watch(&ch->transport);
            bool is_last = ch->endpoints_tried == ch->endpoints->count;
            loop_timer_set(ch->deadline, is_last ? DIAL_MS : EARLY_DIAL_MS);
            return;
        }
        cause = refusal.cause;
    }
    lose(ch, cause);
}

static void establish(struct peer_conn *ch)
{
    struct failure failure;
    if (ch->phase == PEER_CONN_DIALLING) {
        if (!endpoint_dial_succeeded(ch->transport.fd, &failure)) {
            dial_next(ch, failure.cause);
            return;
        }
        loop_timer_set(ch->deadline, DIAL_MS);
        ch->transport.writable = true;
        secure(ch, PEER_TLS_DIALLER);
    }
    enum io_result result = transport_handshake(&ch->transport, ch->loop, &failure);
    if (result == IO_DONE) {
        stop_dialling(ch);
        ch->phase = PEER_CONN_OPEN;
    } else if (result == IO_TLS_FAILED) {
        failure_wrap(&failure, "the two ends differ in fleet.secret, fleet.tls or their store");
        dial_next(ch, failure.cause);
    } else if (result != IO_BLOCKED) {
        dial_next(ch, failure.cause);
    }
}

static void on_ready(void *context)
{
    struct peer_conn *ch = context;
    ch->is_running = true;
    if (ch->phase < PEER_CONN_OPEN) {
        establish(ch);
    }
    flush(ch);
    account(ch);
    receive(ch);
    ch->is_running = false;
    if (ch->events == NULL) {
        peer_conn_free(ch);
    } else {
        account(ch);
        transport_watch(&ch->transport);
    }
}

static struct peer_conn *peer_conn_new(struct fleet *fleet, struct loop *loop, struct uuid pass,
                                       const struct peer_conn_events *events, void *context)
{
    struct peer_conn *ch = mem_alloc(sizeof *ch);
    *ch = (struct peer_conn){
        .fleet = fleet,
        .loop = loop,
        .events = events,
        .context = context,
        .pass = pass,
        .frame_bytes_max = HELLO_BYTES_MAX,
    };
    return ch;
}

void peer_conn_allow_all_sizes(struct peer_conn *ch)
{
    const struct settings *settings = settings_acquire(ch->fleet->env->settings);
    size_t frame_bytes = settings->limits.frame_bytes;
    settings_release(settings);
    ch->frame_bytes_max =
        ENVELOPE_BYTES_MAX + (frame_bytes > ANSWER_BYTES_MAX ? frame_bytes : ANSWER_BYTES_MAX);
}

struct peer_conn *peer_conn_accept(struct fleet *fleet, struct loop *loop, int fd,
                                   const struct peer_conn_events *events, void *context)
{
    struct peer_conn *ch = peer_conn_new(fleet, loop, fleet->pass, events, context);
    transport_open(&ch->transport, loop->base, fd, on_ready, ch);
    ch->transport.writable = true;
    secure(ch, PEER_TLS_LISTENER);
    transport_watch(&ch->transport);
    return ch;
}

static void on_looked_up(void *context, const struct endpoints *found,
                         const struct failure *failure)
{
    struct peer_conn *ch = context;
    ch->lookup = NULL;
    if (found == NULL) {
        lose(ch, failure->cause);
        return;
    }
    ch->endpoints = mem_alloc(sizeof *ch->endpoints);
    *ch->endpoints = *found;
    dial_next(ch, "its name has no address");
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct peer_conn *ch = context;
    if (transport_awaits_turn(&ch->transport)) {
        loop_timer_set(ch->deadline, DIAL_MS);
    } else {
        dial_next(ch, "it did not accept a connection within 3 s");
    }
}

struct peer_conn *peer_conn_dial(struct fleet *fleet, struct loop *loop,
                                 const struct address *address, struct uuid pass,
                                 const struct peer_conn_events *events, void *context)
{
    struct peer_conn *ch = peer_conn_new(fleet, loop, pass, events, context);
    peer_conn_allow_all_sizes(ch);
    ch->port = address->port;
    ch->lookup = resolver_look_up(fleet->resolver, address->host, loop->mailbox, on_looked_up, ch);
    ch->deadline = loop_timer(loop, 0, on_deadline, ch);
    loop_timer_set(ch->deadline, DIAL_MS);
    return ch;
}
