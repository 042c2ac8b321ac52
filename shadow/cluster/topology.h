/*
 * topology: the facts about a cluster that librdkafka 2.0 cannot read: topic ids and leader epochs.
 *
 * Reading them takes our own codec, which lives a layer above, so the scout fills in this
 * interface and the services below are handed it.
 *
 * Threads  Any thread but a relay loop may call. Calls block, for about ten seconds at most.
 */
#pragma once

#include "base/arena.h"
#include "base/failure.h"
#include "base/uuid.h"

struct partition_view {
    int32_t leader; /* -1 for none */
    int32_t leader_epoch;
    size_t replica_count;
    size_t in_sync_count;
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
    size_t node_count;
    struct topic_view *topics; /* in the order asked */
    size_t topic_count;
};

struct epoch_end {
    int32_t leader_epoch; /* the largest that is not above the one asked for; -1 if none is */
    int64_t end_offset;   /* -1 if the leader cannot tell */
};

struct topology {
    void *context;

    /* Describes the named topics, or all when `topics` is NULL. Never creates one. */
    bool (*describe)(void *context, const char *const *topics, size_t topic_count,
                     struct arena *arena, struct cluster_view *view, struct failure *failure);

    /* Asks a partition's leader where an epoch's records end. */
    bool (*epoch_end)(void *context, const char *topic, int32_t partition, int32_t leader_epoch,
                      struct epoch_end *end, struct failure *failure);
};
