/*
 * continuity: tells whether the cluster has been there without a break, by keeping a connection
 * open to each of two brokers. Polling could miss a quick restart; a connection cannot outlive one.
 *
 * Threads  One, whose calls block; but any may call continuity_is_unbroken.
 */
#pragma once

#include "base/context.h"
#include "shadow/client/client.h"

/* Calls give up once `stop_fd` is readable. */
struct continuity *continuity_new(const struct context *env, const struct client *client,
                                  int stop_fd);
void continuity_free(struct continuity *c);

/* Starts afresh, with a connection to at least one broker. */
MUST_USE bool continuity_begin(struct continuity *c, struct failure *failure);

/* Whether some connection has been open at every moment since then, to the cluster that these
 * settings name. It does not block. */
bool continuity_is_unbroken(struct continuity *c, const struct settings *settings);

/* While it is unbroken: tries the connections every few seconds, and replaces one that is lost. */
void continuity_maintain(struct continuity *c);

/* Waits until a connection closes, `fd` is readable, or the time is up. */
void continuity_wait(struct continuity *c, int fd, int timeout_ms);
