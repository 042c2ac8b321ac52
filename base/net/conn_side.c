#include "base/net/conn_side.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    PIPE_BYTES = 1024 * 1024,
    /* References wait for a slow peer only if they hold no more than so many times their size. */
    HELD_FACTOR_MAX = 3,
};

static void close_pipe(struct pipe *p)
{
    if (p->is_open) {
        close(p->ends[0]);
        close(p->ends[1]);
    }
    *p = (struct pipe){0};
}

void thread_buffers_fini(struct thread_buffers *buffers)
{
    for (size_t i = 0; i < PIPES_MAX; i++) {
        close_pipe(&buffers->pipes[i]);
    }
}

/* NULL when all are held by slow peers, or there is no descriptor for another. */
static struct pipe *borrow_pipe(struct thread_buffers *buffers)
{
    for (struct pipe *p = buffers->pipes; p < buffers->pipes + PIPES_MAX; p++) {
        if (p->in_use) {
            continue;
        }
        if (!p->is_open) {
            if (pipe2(p->ends, O_NONBLOCK | O_CLOEXEC) != 0) {
                return NULL;
            }
            (void)fcntl(p->ends[0], F_SETPIPE_SZ, PIPE_BYTES); /* a smaller one works too */
            p->is_open = true;
        }
        p->in_use = true;
        return p;
    }
    return NULL;
}

static void return_pipe(struct conn_side *s)
{
    if (s->pipe->held > 0) {
        close_pipe(s->pipe); /* or its bytes would reach another client */
    }
    s->pipe->in_use = false;
    s->pipe = NULL;
}

void conn_side_free_refs(struct buffer_refs **refs, struct budget *budget)
{
    if (*refs != NULL) {
        budget_refund(budget, (*refs)->held_bytes);
        buffer_refs_fini(*refs);
        free(*refs);
        *refs = NULL;
    }
}

static void close_write(struct conn_side *s)
{
    conn_side_free_refs(&s->refs, s->buffers->budget);
    s->write_closed = true;
    s->transport.writable = true;
    s->lent = SLICE_NULL;
    iobuf_fini(&s->output, s->buffers->budget);
    if (s->pipe != NULL) {
        return_pipe(s);
    }
}

void conn_side_close(struct conn_side *s)
{
    close_write(s);
    iobuf_fini(&s->input, s->buffers->budget);
    transport_close(&s->transport);
    s->ended = true;
}

static void keep_lent(struct conn_side *s)
{
    iobuf_append(&s->output, s->buffers->budget, s->lent);
    s->lent = SLICE_NULL;
}

void conn_side_lend(struct conn_side *s, struct slice bytes)
{
    if (s->write_closed) {
        return;
    }
    if (s->lent.size > 0 && s->lent.data + s->lent.size == bytes.data) {
        s->lent.size += bytes.size;
    } else {
        keep_lent(s);
        s->lent = bytes;
    }
}

void conn_side_send(struct conn_side *s, struct slice bytes)
{
    conn_side_lend(s, bytes);
    keep_lent(s);
}

void conn_side_give(struct conn_side *s, struct iobuf *bytes)
{
    if (!s->write_closed && conn_side_is_flushed(s)) {
        s->output = iobuf_move(bytes);
    } else {
        conn_side_send(s, iobuf_slice(bytes));
        iobuf_fini(bytes, s->buffers->budget);
    }
}

void conn_side_give_with_refs(struct conn_side *s, struct iobuf *bytes, struct buffer_refs **refs)
{
    CHECK(conn_side_is_flushed(s));
    s->output = iobuf_move(bytes);
    s->refs = *refs;
    *refs = NULL;
    if (s->write_closed) {
        close_write(s);
    }
}

static bool can_write(const struct conn_side *s)
{
    return s->connected && !s->write_closed && s->transport.writable;
}

static void note_progress(struct conn_side *s, size_t written)
{
    s->stalled_ms = 0;
    metric_add(s->written_bytes, (int64_t)written);
}

static void empty_pipe(struct conn_side *s, bool more)
{
    ssize_t sent = splice(s->pipe->ends[0], NULL, s->transport.fd, NULL, s->pipe->held,
                          SPLICE_F_MOVE | SPLICE_F_NONBLOCK | (more ? SPLICE_F_MORE : 0));
    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        close_write(s);
        return;
    }
    if (sent > 0) {
        s->pipe->held -= (size_t)sent;
        note_progress(s, (size_t)sent);
    }
    s->transport.writable = s->pipe->held == 0;
    if (s->pipe->held == 0) {
        return_pipe(s);
    }
}

static size_t write_some(struct conn_side *s, struct slice bytes, bool more)
{
    size_t written = 0;
    if (!transport_write(&s->transport, bytes, more, &written)) {
        close_write(s);
        return 0;
    }
    if (written > 0) {
        note_progress(s, written);
    }
    return written;
}

static void copy_refs(struct conn_side *s)
{
    struct buffer all = {0};
    budget_refund(s->buffers->budget, s->refs->held_bytes);
    buffer_refs_copy(s->refs, iobuf_slice(&s->output), &all);
    conn_side_free_refs(&s->refs, s->buffers->budget);
    iobuf_fini(&s->output, s->buffers->budget);
    s->output = iobuf_take_buffer(&all, s->buffers->budget);
}

/* Leaves references only if the socket is full. */
static void write_refs(struct conn_side *s)
{
    while (s->refs != NULL && can_write(s)) {
        struct slice next = buffer_refs_next(s->refs, iobuf_slice(&s->output));
        bool is_last = s->output.data == NULL && s->refs->first == s->refs->count - 1;
        size_t written = write_some(s, next, !is_last);
        if (written == 0) {
            break;
        }
        iobuf_consume(&s->output, s->buffers->budget, buffer_refs_consume(s->refs, written));
        if (buffer_refs_are_consumed(s->refs)) {
            conn_side_free_refs(&s->refs, s->buffers->budget);
        }
    }
    if (s->refs != NULL && s->refs->held_bytes > HELD_FACTOR_MAX * s->refs->bytes) {
        copy_refs(s);
    }
}

void conn_side_flush(struct conn_side *s, bool more)
{
    if (s->pipe != NULL && can_write(s)) {
        empty_pipe(s, more);
    }
    write_refs(s);
    bool is_outputs_turn = s->pipe == NULL && s->refs == NULL;
    if (is_outputs_turn && s->output.data == NULL && s->lent.size > 0 && can_write(s)) {
        size_t written = write_some(s, s->lent, more);
        s->lent = slice_skip(s->lent, written);
    }
    keep_lent(s);
    if (is_outputs_turn && s->output.data != NULL && can_write(s)) {
        size_t written = write_some(s, iobuf_slice(&s->output), more);
        iobuf_consume(&s->output, s->buffers->budget, written);
    }
}

bool conn_side_splice(struct conn_side *from, struct conn_side *to, size_t size, size_t *moved)
{
    if (from->transport.tls != NULL || to->transport.tls != NULL || !can_write(to) ||
        !conn_side_is_flushed(to)) {
        return false;
    }
    to->pipe = borrow_pipe(to->buffers);
    if (to->pipe == NULL) {
        return false;
    }
    ssize_t got = splice(from->transport.fd, NULL, to->pipe->ends[1], NULL, size,
                         SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
    if (got <= 0) {
        /* Even EAGAIN is left to the read: urgent data makes splice say so for ever. */
        return_pipe(to);
        return false;
    }
    *moved = (size_t)got;
    to->pipe->held = *moved;
    from->transport.readable = false;
    return true;
}
