/*
 * topology: the facts about a cluster that holdfast reads with its own codec. librdkafka 2.0 has
 * no topic ids or leader epochs, and cannot log in to Kafka 4 with SCRAM.
 *
 * The codec lives a layer above, so the scout fills in this interface and the services below are
 * handed it.
 *
 * Threads  Any thread but a relay loop may call. Calls block, for about ten seconds at most.
 */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/failure.h"
#include "base/uuid.h"

/* holdfast's own, in which the ledger keeps the records of deleted topics. */
#define DELETED_TOPICS_TOPIC "__holdfast_deleted_topics"

struct partition_view {
    int32_t leader; /* -1 for none */
    int32_t leader_epoch;
    size_t replica_count;
    size_t in_sync_count;
    const struct address *leader_address; /* NULL for none that can be dialled */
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
    struct topic_view *topics; /* in the order asked */
    size_t topic_count;
};

struct epoch_end {
    int32_t leader_epoch; /* the largest that is not above the one asked for; -1 if none is */
    int64_t end_offset;   /* -1 if the leader cannot tell */
};

/* Kafka's numbers, here and in the next. */
enum config_owner {
    OWNER_TOPIC = 2,
    OWNER_BROKER = 4,
};

enum config_source {
    SOURCE_TOPIC = 1,
    SOURCE_DYNAMIC_BROKER = 2,
    SOURCE_DYNAMIC_DEFAULT = 3,
    SOURCE_STATIC_BROKER = 4,
    SOURCE_BUILT_IN = 5,
};

struct config_value {
    struct slice key;
    struct slice value; /* may be null */
    int8_t source;
    struct config_value *synonyms; /* a broker's values at every level, the one in effect first */
    size_t synonym_count;
};

struct config_view {
    struct slice name;
    const char *error; /* Kafka's name for it, or NULL */
    bool is_forbidden;
    struct config_value *values;
    size_t value_count;
};

struct log_bounds {
    const char *topic;
    int32_t partition;
    int64_t start_offset; /* either is -1 if the broker would not tell */
    int64_t end_offset;   /* the high watermark, whatever transactions are open */
};

/* A partition that is being reassigned. Metadata lists its old and its new replicas together. */
struct partition_move {
    struct slice topic;
    int32_t old_replicas;
};

struct partition_offset {
    int32_t partition;
    int64_t offset;
    struct slice metadata;
};

enum {
    /* As a time: the last stable offset, where the earliest open transaction begins. All items of a
     * request must ask for it. */
    OFFSETS_STABLE_END = -100
};

/* One request about some partitions of a topic, in rising order. */
struct offsets_call {
    enum {
        OFFSETS_BY_TIME,   /* replaces each item's time by the offset that `leader` has for it */
        OFFSETS_COMMITTED, /* fills in those of `group` */
        OFFSETS_COMMIT,    /* commits them, as no member of it */
    } kind;
    const struct address *leader;
    const char *group;
    const char *topic;
    struct partition_offset *items;
    size_t count;
    struct arena *arena;
    int16_t error_code;   /* the broker's first, or 0 */
    int64_t timestamp_ms; /* of the record that OFFSETS_BY_TIME found for the last item */
};

struct topology {
    void *context;

    /* Describes the named topics, or all when `topics` is NULL. Never creates one. */
    bool (*describe)(void *context, const char *const *topics, size_t topic_count,
                     struct arena *arena, struct cluster_view *view, struct failure *failure);

    /* Asks a partition's leader where an epoch's records end. */
    bool (*epoch_end)(void *context, const struct topic_view *topic, int32_t partition,
                      int32_t leader_epoch, struct epoch_end *end, struct failure *failure);

    /* Fills in views of which only the names, all different, are set. It asks the broker at
     * `address`, or any when that is NULL; a broker describes no other broker. */
    bool (*configs)(void *context, const struct address *address, enum config_owner owner,
                    struct config_view *views, size_t count, struct arena *arena,
                    struct failure *failure);

    /* Asks a leader for the offsets of partitions. A topic's must be next to each other. */
    bool (*bounds)(void *context, const struct address *leader, struct log_bounds *logs,
                   size_t count, struct failure *failure);

    /* Lists the reassignments under way. */
    bool (*moves)(void *context, struct arena *arena, struct partition_move **moves, size_t *count,
                  struct failure *failure);

    /* Succeeds once a broker has answered, also with an error. */
    bool (*offsets)(void *context, struct offsets_call *errand, struct failure *failure);

    /* Fails unless every broker in `view` answers, and none has a later epoch for its one topic. A
     * broker that is cut off from the controllers goes on describing the past. */
    bool (*confirm)(void *context, const struct cluster_view *view, struct failure *failure);

    /* How far a broker has read the cluster's metadata log, or -1: see finalized_features.h. */
    bool (*metadata_offset)(void *context, int64_t *offset, struct failure *failure);

    const struct fetch_conn_ops *taps; /* see fetch_types.h */
};
