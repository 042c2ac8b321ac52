/* partial_write: ends a Produce request of which some partitions are
 * rejected. */
#pragma once

#include "base/wire/request_items.h"
#include "proxy/relay/request_ctx.h"

/* Sends the other partitions to the broker, if there are any, and gives one response for all.
 * `list` must live in the request's arena. */
void partial_write(struct request_ctx *ctx, struct request_items *list, bool forces_acks);
