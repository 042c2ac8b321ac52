#include "proxy/relay/flow.h"

#include "base/bounds.h"
#include "proxy/relay/connection.h"

enum {
    READS_PER_RUN = 4,
    WAITING_HEAD_BYTES = 512,     /* read of a frame that may have to wait for memory */
    SPLICE_BYTES_MIN = 32 * 1024, /* below this, copying is cheaper */
    LONG_FRAME_BYTES = 2 * SPLICE_BYTES_MIN,
};

static struct budget *budget_of(const struct flow *f)
{
    return f->from->buffers->budget;
}

static bool can_take(const struct flow *f)
{
    return !f->from->ended && (f->body_left > 0 || !f->rules->is_paused(f->connection));
}

static bool body_is_long(const struct flow *f)
{
    return f->body_left >= SPLICE_BYTES_MIN && !f->drops_body;
}

/* Returns how many bytes it is done with. */
static size_t take(struct flow *f, uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && can_take(f)) {
        if (f->body_left == 0) {
            struct frame_plan plan = f->rules->plan(f->connection, bytes + done, size - done);
            if (plan.action == FRAME_WAIT || plan.action == FRAME_HOLD) {
                f->wanted = plan.action == FRAME_HOLD ? plan.size : 0;
                break;
            }
            f->body_left = plan.size;
            f->drops_body = plan.action == FRAME_DROP;
            f->was_long = plan.size >= LONG_FRAME_BYTES && !f->drops_body;
        }
        size_t part = smaller(f->body_left, size - done);
        if (!f->drops_body) {
            conn_side_lend(f->to, (struct slice){bytes + done, part});
        }
        done += part;
        f->body_left -= part;
        if (f->body_left == 0) {
            f->waited_ms = 0;
        }
    }
    conn_side_flush(f->to, body_is_long(f));
    return done;
}

static void stop_waiting(struct flow *f)
{
    if (list_link_is_listed(&f->waiting)) {
        atomic_fetch_sub(&budget_of(f)->stuck_bytes, f->from->input.capacity);
        list_link_remove(&f->waiting);
        f->waited_ms = 0;
    }
}

bool flow_admit(struct flow *f)
{
    size_t held = f->from->input.capacity;
    size_t more = f->wanted > held ? f->wanted - held : 0;
    if (!budget_admit(budget_of(f), f->rules->claim_for(f->wanted), more)) {
        return false;
    }
    stop_waiting(f);
    iobuf_resize(&f->from->input, budget_of(f), f->wanted);
    budget_refund(budget_of(f), more); /* the iobuf has charged it too */
    return true;
}

static bool is_from_unadmitted_client(const struct flow *f)
{
    return !f->connection->admission.is_admitted && f == &f->connection->requests;
}

static void reserve_wanted(struct flow *f)
{
    if (is_from_unadmitted_client(f)) {
        admission_reserve(f->connection);
        return;
    }
    struct io_thread *w = f->connection->thread;
    enum claim claim = f->rules->claim_for(f->wanted);
    size_t ceiling = budget_ceiling(budget_of(f), claim);
    if (f->wanted > ceiling) {
        f->rules->on_too_large(f->connection, f->wanted, ceiling);
        flow_abandon(f);
        return;
    }
    bool must_queue = f->wanted > BUDGET_ALLOWANCE_BYTES && io_thread_has_waiting(w, claim);
    if (must_queue || !flow_admit(f)) {
        atomic_fetch_add(&budget_of(f)->stuck_bytes, f->from->input.capacity);
        io_thread_await_memory(w, claim, &f->waiting);
    }
}

static void take_input(struct flow *f)
{
    struct iobuf *input = &f->from->input;
    iobuf_consume(input, budget_of(f), take(f, input->data + input->start, iobuf_size(input)));
    if (f->wanted > 0) {
        reserve_wanted(f);
    }
}

static void take_collected(struct flow *f)
{
    struct iobuf whole = iobuf_move(&f->from->input);
    size_t size = iobuf_size(&whole);
    f->wanted = 0;
    f->whole = &whole;
    size_t done = take(f, whole.data, size);
    f->whole = NULL;
    if (done < size) { /* the rules have paused, and will see it again */
        CHECK(done == 0 && !can_take(f));
        f->from->input = iobuf_move(&whole);
        f->wanted = size;
    }
    iobuf_fini(&whole, budget_of(f));
}

struct iobuf flow_keep(struct flow *f, struct slice frame)
{
    if (f->whole != NULL) {
        return iobuf_move(f->whole);
    }
    struct iobuf copy = {0};
    iobuf_append(&copy, budget_of(f), frame);
    return copy;
}

static size_t read_some(struct flow *f, uint8_t *room, size_t room_size)
{
    size_t size = 0;
    struct failure failure;
    enum io_result result = transport_read(&f->from->transport, room, room_size, &size, &failure);
    if (result != IO_DONE && result != IO_BLOCKED) {
        f->rules->on_end(f->connection, result, failure.cause);
        f->from->ended = true;
    }
    return size;
}

static void collect(struct flow *f)
{
    struct iobuf *input = &f->from->input;
    input->end += read_some(f, input->data + input->end, f->wanted - input->end);
}

static size_t read_size(const struct flow *f)
{
    bool expects_pipe = f->was_long && f->body_left < SPLICE_BYTES_MIN &&
                        f->from->transport.tls == NULL && f->to->transport.tls == NULL;
    bool is_unadmitted = is_from_unadmitted_client(f);
    if (f->body_left == 0 &&
        (is_unadmitted ||
         io_thread_has_waiting(f->connection->thread, f->rules->claim_for(SIZE_MAX)))) {
        return WAITING_HEAD_BYTES;
    }
    if (is_unadmitted || budget_is_tight(budget_of(f)) || !f->to->connected) {
        return BUDGET_ALLOWANCE_BYTES;
    }
    return expects_pipe ? f->body_left + HEAD_BYTES_MAX : SCRATCH_BYTES;
}

static void read_and_take(struct flow *f)
{
    uint8_t *scratch = f->from->buffers->scratch;
    struct iobuf *input = &f->from->input;
    size_t kept = iobuf_size(input);
    CHECK(kept < HEAD_BYTES_MAX);
    size_t size = kept + read_some(f, scratch + kept, smaller(read_size(f), SCRATCH_BYTES - kept));
    if (size == kept) {
        return;
    }
    if (kept > 0) {
        memcpy(scratch, input->data + input->start, kept);
        iobuf_fini(input, budget_of(f));
    }
    size_t done = take(f, scratch, size);
    iobuf_append(input, budget_of(f), (struct slice){scratch + done, size - done});
    if (f->wanted > 0) {
        reserve_wanted(f);
    }
}

static bool splice_body(struct flow *f)
{
    size_t moved = 0;
    if (!body_is_long(f) || !conn_side_splice(f->from, f->to, f->body_left, &moved)) {
        return false;
    }
    f->body_left -= moved;
    if (f->body_left == 0) {
        f->waited_ms = 0;
    }
    conn_side_flush(f->to, body_is_long(f));
    return true;
}

static bool has_room(const struct flow *f)
{
    return conn_side_is_flushed(f->to) || f->rules->is_urgent(f->connection);
}

bool flow_can_read(const struct flow *f)
{
    return f->from->connected && can_take(f) && !list_link_is_listed(&f->waiting) && has_room(f);
}

void flow_run(struct flow *f)
{
    struct transport *t = &f->from->transport;
    for (int reads = 0;; reads++) {
        if (f->wanted > 0 && f->wanted == iobuf_size(&f->from->input) && can_take(f)) {
            take_collected(f);
        } else if (f->wanted == 0 && f->from->input.data != NULL && can_take(f)) {
            take_input(f);
        }
        if (!t->readable || !flow_can_read(f)) {
            return;
        }
        if (reads == READS_PER_RUN) {
            break;
        }
        if (f->wanted > 0) {
            collect(f);
        } else if (!splice_body(f)) {
            read_and_take(f);
        }
    }
    if (transport_has_buffered(t)) {
        io_thread_wake(f->connection->thread, &f->connection->woken);
    } else {
        t->readable = false; /* the loop will say so again, after the others have had a turn */
    }
}

bool flow_peek(struct flow *f)
{
    struct conn_side *from = f->from;
    if (from->input.data == NULL && !from->ended && from->transport.readable) {
        uint8_t *scratch = from->buffers->scratch;
        size_t size = read_some(f, scratch, HEAD_BYTES_MAX);
        iobuf_append(&from->input, budget_of(f), (struct slice){scratch, size});
    }
    return from->input.data != NULL || from->ended;
}

bool flow_awaits_peer(const struct flow *f)
{
    return flow_can_read(f) && (f->body_left > 0 || f->from->input.data != NULL ||
                                transport_has_buffered(&f->from->transport));
}

void flow_abandon(struct flow *f)
{
    stop_waiting(f);
    iobuf_fini(&f->from->input, budget_of(f));
    f->wanted = 0;
    f->waited_ms = 0;
}
