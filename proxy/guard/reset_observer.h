/*
 * reset_observer: a relay filter that counts and audits the records which a consumer group skips
 * when its offset is out of range, and auto.offset.reset moves it.
 *
 * The broker's OFFSET_OUT_OF_RANGE is inside a Fetch response, which the relay does not read. So
 * this goes by what the consumer does next, in three steps:
 *
 *     1. ListOffsets gives it an offset.
 *     2. Its next Fetch of that partition is at that offset. The log's start is noted.
 *     3. It commits that offset or a later one, while the group's is still below that start.
 *
 * Invariants  Every request and response passes unchanged. What it asks, it asks on the client's
 *             own connection, and it reports only a commit that the broker has taken.
 * Limits      Steps 2 and 3 each cost a request, once. Any other Fetch costs a hash, and is decoded
 *             only within 30 s of its client's ListOffsets. Each commit is decoded. See also
 *             reset_tracker.h.
 * Threads     Every relay loop.
 */
#pragma once

#include "proxy/relay/request_ctx.h"
#include "shadow/ledger/ledger.h"

struct reset_observer *reset_observer_new(const struct context *env, struct ledger *ledger);
void reset_observer_free(struct reset_observer *o);

/* It goes after the lanes' filter, and so sees only real topics. */
struct request_filter reset_observer_filter(struct reset_observer *o);
