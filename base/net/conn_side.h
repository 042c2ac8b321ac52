/*
 * conn_side: one peer of a relayed connection, with the bytes that came from it and those owed to
 * it.
 *
 * Most bytes are never kept. They are read into the loop's scratch space, lent to the other side
 * and written from there; only what the socket will not take is copied. Between plain sockets,
 * long bodies go through a kernel pipe and never enter the process.
 *
 * Invariants  Bytes leave in this order: pipe, output with its references, lent.
 *             Lent bytes stay valid until conn_side_flush, which keeps what is left of them.
 * Limits      None here: the caller reads from one side only while the other is flushed.
 * Threads     Only its loop.
 */
#pragma once

#include "base/buffer_refs.h"
#include "base/net/iobuf.h"
#include "base/net/transport.h"

enum {
    SCRATCH_BYTES = 256 * 1024,
    PIPES_MAX = 16
};

struct pipe {
    int ends[2];
    size_t held;
    bool is_open;
    bool in_use;
};

/* What the sides of one loop share. */
struct thread_buffers {
    struct budget *budget;
    struct pipe pipes[PIPES_MAX];
    uint8_t scratch[SCRATCH_BYTES];
};

struct conn_side {
    struct transport transport;
    struct thread_buffers *buffers;
    struct metric *written_bytes;
    struct iobuf input;
    struct iobuf output;
    struct buffer_refs *refs; /* of the output, or NULL */
    struct slice lent;
    struct pipe *pipe;
    uint32_t stalled_ms; /* the owner counts; any progress in writing clears it */
    bool connected;      /* until then, output piles up */
    bool write_closed;   /* writing has failed or been shut, so output is dropped */
    bool ended;          /* nothing more will be read */
};

void thread_buffers_fini(struct thread_buffers *buffers);

/* Closes the socket and drops all bytes. It is then `write_closed` and `ended`. */
void conn_side_close(struct conn_side *s);

void conn_side_lend(struct conn_side *s, struct slice bytes);
void conn_side_send(struct conn_side *s, struct slice bytes);

/* Sends the iobuf's bytes, and leaves it empty. */
void conn_side_give(struct conn_side *s, struct iobuf *bytes);

/* The same to a side that is flushed, and takes the bytes' references too. Those are NULL, or on
 * the heap, with what they hold charged to the budget. */
void conn_side_give_with_refs(struct conn_side *s, struct iobuf *bytes, struct buffer_refs **refs);
/* For such references that are not to be sent. */
void conn_side_free_refs(struct buffer_refs **refs, struct budget *budget);

/* Writes what the socket takes. `more` says that the bytes end inside a long frame. */
void conn_side_flush(struct conn_side *s, bool more);

static inline bool conn_side_is_flushed(const struct conn_side *s)
{
    return s->pipe == NULL && s->output.data == NULL && s->refs == NULL && s->lent.size == 0;
}

/* Moves up to `size` bytes through a pipe to a flushed side. Returns false when that cannot be
 * done, also at the end of the stream, and the caller should read instead. */
MUST_USE bool conn_side_splice(struct conn_side *from, struct conn_side *to, size_t size,
                               size_t *moved);
