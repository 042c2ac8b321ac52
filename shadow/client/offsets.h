/* offsets: the scout's errands about the offsets of a log or a group; see topology.h. */
#pragma once

#include "shadow/client/broker_pool.h"
#include "shadow/client/topology.h"

MUST_USE bool offsets_ask(struct broker_pool *pool, struct offsets_call *errand,
                          struct call_ctx *attempt);
