/*
 * outage_detector: tells whether the cluster has been there without a break, by keeping a
 * connection open to each of two brokers. Polling could miss a quick restart; a connection cannot
 * outlive one.
 *
 * Threads  One, whose calls block; but any may call outage_detector_saw_none.
 */
#pragma once

#include "base/context.h"
#include "shadow/client/client.h"

/* Calls give up once `stop_fd` is readable. */
struct outage_detector *outage_detector_new(const struct context *env, const struct client *client,
                                            int stop_fd);
void outage_detector_free(struct outage_detector *c);

/* Starts afresh, with a connection to at least one broker. */
MUST_USE bool outage_detector_begin(struct outage_detector *c, struct failure *failure);

/* Whether some connection has been open at every moment since then, to the cluster that these
 * settings name. It does not block. */
bool outage_detector_saw_none(struct outage_detector *c, const struct settings *settings);

/* Until an outage: tries the connections every few seconds, and replaces one that is lost. */
void outage_detector_maintain(struct outage_detector *c);

/* Waits until a connection closes, `fd` is readable, or the time is up. */
void outage_detector_wait(struct outage_detector *c, int fd, int timeout_ms);
