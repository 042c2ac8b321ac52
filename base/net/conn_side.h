/*
 * conn_side: one peer of a relayed connection, with the bytes that came from it and those owed to
 * it.
 *
 * Most bytes are never kept. They are read into the loop's scratch space, lent to the other side
 * and written from there; only what the socket will not take is copied. Between plain sockets,
 * long bodies go through a kernel pipe and never enter the process.
 *
 * Invariants  Bytes leave in this order: pipe, output, lent.
 *             Lent bytes stay valid until side_flush, which keeps what is left of them.
 * Limits      None here: the caller reads from one side only while the other is flushed.
 * Threads     Only its loop.
 */
#pragma once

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
struct commons {
    struct budget *budget;
    struct pipe pipes[PIPES_MAX];
    uint8_t scratch[SCRATCH_BYTES];
};

struct side {
    struct transport transport;
    struct commons *commons;
    struct metric *written_bytes;
    struct backlog input;
    struct backlog output;
    struct slice lent;
    struct pipe *pipe;
    uint32_t stalled_ms; /* the owner counts; any progress in writing clears it */
    bool connected;      /* until then, output piles up */
    bool deaf;           /* writing has failed or been shut, so output is dropped */
    bool ended;          /* nothing more will be read */
};

void commons_fini(struct commons *commons);

/* Closes the socket and drops all bytes. It is then deaf and ended. */
void side_close(struct side *s);

void side_lend(struct side *s, struct slice bytes);
void side_send(struct side *s, struct slice bytes);

/* Sends the backlog's bytes, and leaves it empty. */
void side_give(struct side *s, struct backlog *bytes);

/* Writes what the socket takes. `more` says that the bytes end inside a long frame. */
void side_flush(struct side *s, bool more);

static inline bool side_is_flushed(const struct side *s)
{
    return s->pipe == NULL && s->output.data == NULL && s->lent.size == 0;
}

/* Moves up to `size` bytes through a pipe to a flushed side. Returns false when that cannot be
 * done, also at the end of the stream, and the caller should read instead. */
MUST_USE bool side_splice(struct side *from, struct side *to, size_t size, size_t *moved);
