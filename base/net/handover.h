/*
 * handover: passes the listening sockets from a running process to the one that replaces it.
 *
 * They meet on a Unix socket in the state folder, which only its owner can enter:
 *
 *     old to new   'S' with a socket, for each one; then 'E'
 *     new to old   'G', once it is accepting on them
 *
 * Until 'G' the old process serves as before, so a new one that fails to start costs nothing.
 *
 * Threads  The loop of the listeners.
 */
#pragma once

#include "base/net/listeners.h"

/* The old process, which holds the state folder's lock. `replaced` is called once at most. */
MUST_USE struct handover *handover_offer(const char *state_dir, struct loop *loop,
                                         struct listeners *listeners, struct log *log,
                                         void (*replaced)(void *context), void *context,
                                         struct failure *failure);
void handover_free(struct handover *h); /* takes NULL */

/* The new process. Blocks for ten seconds at most, and returns the channel or -1. */
MUST_USE int handover_request(const char *state_dir, struct listeners *listeners,
                              struct failure *failure);

/* Tells the old process to go, and closes the channel. */
void handover_confirm(int channel);
