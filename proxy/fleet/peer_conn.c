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

enum channel_phase {
    CHANNEL_LOOKING_UP,
    CHANNEL_DIALLING,
    CHANNEL_SECURING,
    CHANNEL_OPEN,
    CHANNEL_LOST,
};

struct channel {
    struct fleet *fleet;
    struct loop *loop;
    const struct channel_events *events; /* NULL once it is to be freed */
    void *context;
    enum channel_phase phase;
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
    struct trust_keys keys;
    struct transport transport;

    size_t frame_bytes_max;
    struct buffer in;
    struct buffer out;
    size_t sent; /* of `out` */
    size_t charged_bytes;
};

static void account(struct channel *ch)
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

static void stop_dialling(struct channel *ch)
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

void channel_free(struct channel *ch)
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

static void lose(struct channel *ch, const char *cause)
{
    ch->phase = CHANNEL_LOST;
    ch->events->lost(ch->context, cause);
}

static void reject(struct channel *ch, const char *cause)
{
    ch->was_malformed = true;
    lose(ch, cause);
}

bool channel_was_malformed(const struct channel *ch)
{
    return ch->was_malformed;
}

/* A write that fails is not reported here: the next read says why. */
static void flush(struct channel *ch)
{
    size_t written = 0;
    if (ch->phase == CHANNEL_OPEN && ch->transport.writable && ch->sent < ch->out.size) {
        bool is_alive = transport_write(
            &ch->transport, slice_skip(buffer_slice(&ch->out), ch->sent), false, &written);
        ch->sent = is_alive ? ch->sent + written : ch->out.size;
    }
}

void channel_send(struct channel *ch, const struct message *m)
{
    message_encode(m, &ch->out);
    flush(ch);
    account(ch);
    if (!ch->is_running) {
        transport_watch(&ch->transport);
    }
}

bool channel_is_flushed(const struct channel *ch)
{
    return ch->out.size == 0;
}

static bool is_open(const struct channel *ch)
{
    return ch->phase == CHANNEL_OPEN && ch->events != NULL;
}

/* Hands on each whole frame, and returns how many bytes the next one lacks. */
static size_t take_frames(struct channel *ch)
{
    struct slice rest = buffer_slice(&ch->in);
    size_t lacking = 0;
    while (is_open(ch) && rest.size >= FRAME_PREFIX_BYTES && lacking == 0) {
        struct reader r = reader_of(rest, false);
        size_t size = (uint32_t)reader_int32(&r);
        struct message m;
        if (size > ch->frame_bytes_max) {
            reject(ch, "a message is too large");
        } else if (size > r.rest.size) {
            lacking = size - r.rest.size;
        } else {
            struct reader frame = reader_of(reader_take(&r, size), true);
            rest = r.rest;
            if (message_decode(&frame, &m)) {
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
static bool make_room(struct channel *ch, size_t lacking)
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

static void receive(struct channel *ch)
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

static void secure(struct channel *ch, enum trust_role role)
{
    struct trust *trust = fleet_trust(ch->fleet);
    transport_secure(&ch->transport, trust_context(trust, role));
    trust_prepare(trust, ch->transport.tls, ch->pass, &ch->keys);
    trust_release(trust);
    ch->phase = CHANNEL_SECURING;
}

/* Goes on to the peer's next IP. With none left, the channel is lost for the last one's `cause`. */
static void dial_next(struct channel *ch, const char *cause)
{
    struct failure refusal;
    while (ch->endpoints != NULL && ch->endpoints_tried < ch->endpoints->count) {
        transport_close(&ch->transport);
        union endpoint *at = &ch->endpoints->items[ch->endpoints_tried++];
        endpoint_set_port(at, ch->port);
        int fd = endpoint_dial(at, &refusal);
        if (fd >= 0) {
            ch->phase = CHANNEL_DIALLING;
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

static void establish(struct channel *ch)
{
    struct failure failure;
    if (ch->phase == CHANNEL_DIALLING) {
        if (!endpoint_dial_succeeded(ch->transport.fd, &failure)) {
            dial_next(ch, failure.cause);
            return;
        }
        loop_timer_set(ch->deadline, DIAL_MS);
        ch->transport.writable = true;
        secure(ch, TRUST_DIALLER);
    }
    enum io_result result = transport_handshake(&ch->transport, ch->loop, &failure);
    if (result == IO_DONE) {
        stop_dialling(ch);
        ch->phase = CHANNEL_OPEN;
    } else if (result == IO_TLS_FAILED) {
        failure_wrap(&failure, "the two ends differ in fleet.secret, fleet.tls or their store");
        dial_next(ch, failure.cause);
    } else if (result != IO_BLOCKED) {
        dial_next(ch, failure.cause);
    }
}

static void on_ready(void *context)
{
    struct channel *ch = context;
    ch->is_running = true;
    if (ch->phase < CHANNEL_OPEN) {
        establish(ch);
    }
    flush(ch);
    account(ch);
    receive(ch);
    ch->is_running = false;
    if (ch->events == NULL) {
        channel_free(ch);
    } else {
        account(ch);
        transport_watch(&ch->transport);
    }
}

static struct channel *channel_new(struct fleet *fleet, struct loop *loop, struct uuid pass,
                                   const struct channel_events *events, void *context)
{
    struct channel *ch = mem_alloc(sizeof *ch);
    *ch = (struct channel){
        .fleet = fleet,
        .loop = loop,
        .events = events,
        .context = context,
        .pass = pass,
        .frame_bytes_max = HELLO_BYTES_MAX,
    };
    return ch;
}

void channel_allow_all_sizes(struct channel *ch)
{
    const struct settings *settings = settings_acquire(ch->fleet->env->settings);
    size_t frame_bytes = settings->limits.frame_bytes;
    settings_release(settings);
    ch->frame_bytes_max =
        ENVELOPE_BYTES_MAX + (frame_bytes > ANSWER_BYTES_MAX ? frame_bytes : ANSWER_BYTES_MAX);
}

struct channel *channel_accept(struct fleet *fleet, struct loop *loop, int fd,
                               const struct channel_events *events, void *context)
{
    struct channel *ch = channel_new(fleet, loop, fleet->pass, events, context);
    transport_open(&ch->transport, loop->base, fd, on_ready, ch);
    ch->transport.writable = true;
    secure(ch, TRUST_LISTENER);
    transport_watch(&ch->transport);
    return ch;
}

static void on_looked_up(void *context, const struct endpoints *found,
                         const struct failure *failure)
{
    struct channel *ch = context;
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
    struct channel *ch = context;
    if (transport_awaits_turn(&ch->transport)) {
        loop_timer_set(ch->deadline, DIAL_MS);
    } else {
        dial_next(ch, "it did not accept a connection within 3 s");
    }
}

struct channel *channel_dial(struct fleet *fleet, struct loop *loop, const struct address *address,
                             struct uuid pass, const struct channel_events *events, void *context)
{
    struct channel *ch = channel_new(fleet, loop, pass, events, context);
    channel_allow_all_sizes(ch);
    ch->port = address->port;
    ch->lookup = resolver_look_up(fleet->resolver, address->host, loop->mailbox, on_looked_up, ch);
    ch->deadline = loop_timer(loop, 0, on_deadline, ch);
    loop_timer_set(ch->deadline, DIAL_MS);
    return ch;
}
