/*
 * queues: the request filters through which workers reach the queues: lanes/ and share/.
 *
 * Each front end is shown a request in turn, and decides on the connection's loop whether it is its
 * own. Everything else goes on to the broker without having left that thread.
 *
 * Ownership  `env`, the fleet and its runner outlive the front ends.
 * Threads    One thread makes, starts and frees them. The filters run on every relay loop.
 */
#pragma once

#include "base/context.h"
#include "proxy/relay/request_ctx.h"

struct fleet;

/* Also opens the front ends to the fleet's other instances. */
struct queue_frontends *queue_frontends_new(const struct context *env, struct fleet *fleet);

/* Call after runner_start(). Until then, workers are told to try again. */
void queue_frontends_start(struct queue_frontends *frontends);

/* Call when every connection has ended, after runner_stop() and before runner_free(). */
void queue_frontends_free(struct queue_frontends *frontends);

/* Goes before the guard. */
struct request_filter queue_frontends_lanes_filter(struct queue_frontends *frontends);

/* Goes before the guard, so that no approval is spent on a group's setting that is refused. */
struct request_filter queue_frontends_settings_filter(struct queue_frontends *frontends);

/* Goes behind the guard, which then evaluates a change of offsets whoever carries it out. */
struct request_filter queue_frontends_share_filter(struct queue_frontends *frontends);
