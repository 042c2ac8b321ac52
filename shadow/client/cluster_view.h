/* cluster_view: a Metadata response, with its topics in order and its leaders' addresses. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/uuid.h"

struct metadata_request;
struct metadata_response;

/* holdfast's own topic, in which the ledger keeps the records of deleted topics. */
#define DELETED_TOPICS_TOPIC "__holdfast_deleted_topics"

struct partition_view {
    int32_t leader; /* -1 for none */
    int32_t leader_epoch;
    size_t replica_count;
    size_t in_sync_count;
    const struct address *leader_address; /* NULL if there is no leader, or it is unusable */
};

enum topic_presence {
    TOPIC_PRESENT,
    TOPIC_ABSENT,
    TOPIC_UNKNOWN, /* holdfast may not describe it, or the broker gave another error */
};

struct topic_view {
    const char *name;
    enum topic_presence presence;
    struct uuid id; /* zero on brokers older than 2.8 */
    bool is_internal;
    struct partition_view *partitions; /* indexed by partition */
    size_t partition_count;
};

struct cluster_view {
    const char *cluster_id;
    int32_t *node_ids;
    struct address *node_addresses; /* in the same order; one that is unusable has port 0 */
    size_t node_count;
    struct topic_view *topics; /* in the order of the request */
    size_t topic_count;
};

/* Sorts the response's topics. The view lives in `arena`, and borrows nothing from the response. */
MUST_USE bool cluster_view_init(struct cluster_view *view, const struct metadata_request *request,
                                struct metadata_response *response, struct arena *arena,
                                struct failure *failure);

/* A copy in `arena`. */
struct cluster_view cluster_view_copy(const struct cluster_view *view, struct arena *arena);
