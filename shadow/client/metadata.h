/* metadata: the scout's questions about topics and leaders, with answers as topology.h has them. */
#pragma once

#include "base/wire/metadata.h"
#include "shadow/client/broker_pool.h"
#include "shadow/client/topology.h"

/* Asks the broker at `address`, or any. The answer lists at least one broker. */
MUST_USE bool client_metadata(struct broker_pool *pool, const struct address *address,
                              const struct metadata_request *request, struct arena *arena,
                              struct metadata_response *response, struct call_ctx *attempt);

/* Fails when `expected` is set, and is not the id in the answer. */
MUST_USE bool client_check_cluster(const struct metadata_response *response, const char *expected,
                                   struct failure *failure);

/* `request` is what was asked, and gives the order of the topics. */
MUST_USE bool client_view(const struct metadata_request *request,
                          struct metadata_response *response, struct arena *arena,
                          struct cluster_view *view, struct failure *failure);

MUST_USE bool client_epoch_end(struct broker_pool *pool, const struct topic_view *topic,
                               int32_t partition, int32_t leader_epoch, struct epoch_end *end,
                               struct call_ctx *attempt);

MUST_USE bool client_confirm(struct broker_pool *pool, const struct cluster_view *view,
                             struct call_ctx *attempt);
