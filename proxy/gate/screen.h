/*
 * screen: the recovery gate on the wire.
 *
 * Held requests get errors that clients retry by themselves. A Fetch names no group, so a held
 * group is stopped by ending its members' membership: they drop their partitions, and join again
 * until they are let in. They then start from the committed offsets, which is what makes a
 * decision to replay or skip take effect without a restart.
 *
 * Threads  Every relay loop.
 */
#pragma once

#include "proxy/relay/checkpoint.h"
#include "shadow/ledger/gate.h"

struct screen *screen_new(const struct environment *env, struct gate *gate);
void screen_free(struct screen *s);
struct checkpoint screen_checkpoint(struct screen *s);
