/*
 * filter: the recovery gate on the wire.
 *
 * Held requests get errors that clients retry by themselves. A Fetch names no group, so a held
 * group is stopped by ending its members' membership: they drop their partitions, and join again
 * until they are let in. They then start from the committed offsets, which is what makes a
 * decision to replay or skip take effect without a restart. gate_fencing.h says how a member that
 * has not learnt of this yet is kept from reading.
 *
 * Invariants  A client is told that a topic or a group is held only if the broker would have let it
 *             use that. Otherwise it gets the broker's own error.
 * Threads     Every relay loop.
 */
#pragma once

#include "proxy/gate/restart_check.h"
#include "proxy/relay/gate_hook.h"
#include "shadow/gate/gate.h"

/* Noted among the topics of a waiting share group. No topic can have this name. */
#define SHARE_GROUP_MARK ":share"

struct gate_filter *gate_filter_new(const struct context *env, struct gate *gate,
                                    struct restart_check *restart_check);
void gate_filter_free(struct gate_filter *f);
struct gate_hook gate_filter_hook(struct gate_filter *f);
