/*
 * listeners: every listening socket of the process.
 *
 * A socket that an older process handed over is used in place of a new one on the same address,
 * so that its queue of connections is never lost.
 *
 * Limits   When descriptors run out, accepting pauses for a tenth of a second at a time.
 * Threads  listeners_open: any. The rest, and the callback: the loop that it was given.
 */
#pragma once

#include "base/log.h"
#include "base/net/endpoint.h"
#include "base/net/loop.h"

/* Takes over `fd`, which came in on `port`. */
typedef void accept_fn(void *context, int fd, uint16_t port, const union endpoint *peer);

struct listeners *listeners_new(struct loop *loop, struct log *log);

/* Call when no other thread can be opening a port. */
void listeners_free(struct listeners *l);

/* Takes over a socket that is already listening. */
void listeners_inherit(struct listeners *l, int fd);

/* Binds a port whose connections go to the callback of listeners_start. */
MUST_USE bool listeners_open(struct listeners *l, const union endpoint *at,
                             struct failure *failure);

/* Binds a port on which the caller accepts. The socket is only lent; -1 on failure. */
MUST_USE int listeners_lend(struct listeners *l, const union endpoint *at, struct failure *failure);

/* Closes the inherited sockets that nobody asked for, and starts accepting. */
void listeners_start(struct listeners *l, accept_fn *accepted, void *context);

/* Closes all but the lent sockets. Ports that are opened from then on are not bound. */
void listeners_stop(struct listeners *l);

/* Shows each socket to `visit` until that returns false, and returns whether none did. */
MUST_USE bool listeners_each(struct listeners *l, bool (*visit)(void *context, int fd),
                             void *context);
