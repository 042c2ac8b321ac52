/*
 * transport: a non-blocking socket, plain or under TLS.
 *
 * `readable` and `writable` say whether a try is worth a system call. The loop watches for just
 * those that are false. So an owner that stops reading need say nothing: the watch ends by itself
 * at the first byte that it leaves unread, and steady traffic never changes the watch.
 *
 * Threads  Only its loop.
 */
#pragma once

#include <event2/event.h>
#include <openssl/ssl.h>

#include "base/failure.h"
#include "base/net/loop.h"
#include "base/slice.h"

enum io_result {
    IO_DONE,
    IO_BLOCKED,
    IO_ENDED, /* the peer has closed its end in good order */
    IO_FAILED,
    IO_TLS_FAILED,
};

struct transport {
    struct event *read_event; /* NULL while closed */
    struct event *write_event;
    SSL *tls;
    void (*on_ready)(void *context);
    void *context;
    struct transport **waiting_list; /* of a handshake_queue, while it waits there */
    struct transport *prev, *next;
    int fd;
    bool has_turn;
    bool readable;
    bool writable;
    bool watches_reads;
};

/* Takes over `fd`. It starts as neither readable nor writable. */
void transport_open(struct transport *t, struct event_base *base, int fd,
                    void (*on_ready)(void *context), void *context);

/* Leaves it zeroed, which is closed. */
void transport_close(struct transport *t);

static inline bool transport_is_open(const struct transport *t)
{
    return t->read_event != NULL;
}

/* Call before returning to the loop. */
void transport_watch(struct transport *t);

/* Begins TLS in the role that `context` was made for. Call transport_handshake whenever it is
 * readable, until that is done: it is IO_BLOCKED also while it waits for its turn on `loop`. */
void transport_secure(struct transport *t, SSL_CTX *context);
MUST_USE enum io_result transport_handshake(struct transport *t, struct loop *loop,
                                            struct failure *failure);

/* Whether its handshake waits for holdfast, and not for the peer. */
static inline bool transport_awaits_turn(const struct transport *t)
{
    return t->waiting_list != NULL;
}

/* On IO_DONE, `size` is at least 1. */
MUST_USE enum io_result transport_read(struct transport *t, uint8_t *room, size_t room_size,
                                       size_t *size, struct failure *failure);

/* Writes what the socket takes; false if it never will again. The bytes that are left over must
 * start the next call. `more` says that the caller expects to write again at once. */
MUST_USE bool transport_write(struct transport *t, struct slice bytes, bool more, size_t *written);

/* Tells the peer that nothing more will be written. */
void transport_shut(struct transport *t);

/* Makes the close a reset, so that the peer's very next write fails. After an orderly close, that
 * write would seem to succeed. */
void transport_reset_at_close(struct transport *t);

/* The shortest round trip that TCP has seen, or 0. */
uint32_t transport_round_trip_us(const struct transport *t);

/* Whether TLS holds received bytes, of which the loop cannot know. */
bool transport_has_buffered(const struct transport *t);
