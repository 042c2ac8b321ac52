/*
 * resolver: looks host names up off the event loops, with the system's resolver.
 *
 * Each name has a thread of its own while it is being looked up, so one that hangs delays no
 * other, and any number of connections share that one look-up.
 *
 * Limits   A result is reused for two seconds.
 * Threads  Any. A look-up is cancelled and answered on the thread that owns its mailbox.
 */
#pragma once

#include "base/mailbox.h"
#include "base/net/endpoint.h"

/* `found` is NULL when there is a failure. */
typedef void lookup_fn(void *context, const struct endpoints *found, const struct failure *failure);

struct resolver *resolver_new(void);

/* Every look-up must have ended or been cancelled. It does not wait for a name that hangs. */
void resolver_free(struct resolver *r);

/* Calls back once, never from within this call. The result is void from then on. */
struct lookup *resolver_look_up(struct resolver *r, const char *host, struct mailbox *mailbox,
                                lookup_fn *done, void *context);
void resolver_cancel(struct resolver *r, struct lookup *lookup);
