/* describe: the scout's questions about settings, log bounds and reassignments; see topology.h. */
#pragma once

#include "shadow/client/broker_pool.h"
#include "shadow/client/topology.h"

MUST_USE bool client_describe_configs(struct broker_pool *pool, const struct address *address,
                                      enum config_owner owner, struct config_view *views,
                                      size_t count, struct arena *arena, struct call_ctx *attempt);

MUST_USE bool client_describe_bounds(struct broker_pool *pool, const struct address *leader,
                                     struct log_bounds *logs, size_t count,
                                     struct call_ctx *attempt);

MUST_USE bool client_describe_moves(struct broker_pool *pool, struct arena *arena,
                                    struct partition_move **moves, size_t *count,
                                    struct call_ctx *attempt);
