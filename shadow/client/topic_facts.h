/*
 * topic_facts: reads fresh facts about topics and brokers, as holdfast itself.
 *
 * Ownership  Results live in the arena that the caller gives.
 * Threads    Any but a relay loop. Calls block, for as many of the client's calls as they take.
 */
#pragma once

#include "base/settings.h"
#include "base/topic_name.h"
#include "policy/facts.h"
#include "shadow/client/client.h"

/* A record by which a log is known again on a cluster without topic ids: the first one that has
 * this timestamp or a later one. */
struct log_marker {
    int64_t timestamp_ms; /* 0 if there is no marker */
    int64_t offset;
    int32_t partition;
};

enum log_identity {
    LOG_NOT_COMPARED, /* with a marker; the topic may have an id */
    LOG_SAME,
    LOG_OTHER,
    LOG_UNKNOWN,  /* its leader did not answer, or it ends before the marker */
    LOG_UNMARKED, /* there is no marker, or retention or compaction has removed its record */
};

/* One topic, as the cluster showed it. */
struct topic_snapshot {
    enum topic_presence presence;
    const char *cause;        /* of TOPIC_UNKNOWN */
    struct topic_facts facts; /* only the name, unless it is present */
    int32_t *leaders;         /* by partition */
    bool is_internal;
    struct property *others; /* its overrides of settings that are not guarded, sorted by name */
    size_t other_count;
    enum log_identity identity; /* from topic_identity_compare, like the next */
    struct log_marker marker;
};

struct cluster_snapshot {
    const char *cluster_id;
    int32_t *node_ids;
    struct address *node_addresses;
    size_t node_count;
    struct topic_snapshot *topics;
    size_t topic_count;
};

/* Starts a snapshot of the named topics, in their order, or of all when `names` is NULL. It gives
 * their ids and partitions, for the cost of one Metadata request. Names must be distinct. */
MUST_USE bool topic_facts_read_partitions(const struct client *client, const char *const *names,
                                          size_t count, struct arena *arena,
                                          struct cluster_snapshot *snapshot,
                                          struct failure *failure);

/* Adds each present topic's configuration. One whose configuration is not to be had becomes
 * TOPIC_UNKNOWN. */
MUST_USE bool topic_facts_read_configs(const struct client *client,
                                       struct cluster_snapshot *snapshot, struct arena *arena,
                                       struct failure *failure);

/* Fills in the value of each of these settings that the topic has. The list ends with a NULL name.
 * `is_forbidden` says whether a failure was for want of a right. */
MUST_USE bool topic_facts_read_settings(const struct client *client, const char *topic,
                                        struct property *settings, bool *is_forbidden,
                                        struct arena *arena, struct failure *failure);
/* The same from an answer that is at hand. */
MUST_USE bool topic_facts_pick_settings(const struct config_view *view, const char *topic,
                                        struct property *settings, struct arena *arena,
                                        struct failure *failure);

/* Takes the replicas that a reassignment is still adding off each topic's count, if the cluster
 * will tell. Those of its partitions stay as Metadata has them. */
void topic_facts_read_reassignments(const struct client *client, struct cluster_snapshot *snapshot);

/* Adds the log offsets that are still missing. Returns false if a partition that has a leader is
 * left without; that may be worth another try. */
bool topic_facts_read_offsets(const struct client *client, struct cluster_snapshot *snapshot);

/* Reads the brokers' configuration. It fails only if none can be read. */
MUST_USE bool topic_facts_read_brokers(const struct client *client,
                                       const struct cluster_snapshot *snapshot, struct arena *arena,
                                       struct cluster_facts *cluster, struct failure *failure);

/* Whether a topic inherits a value that these brokers do not have. Read them again before the
 * snapshot is recorded, or the value of one restarted broker is taken for that of all. */
bool topic_facts_contradict_brokers(const struct cluster_snapshot *snapshot,
                                    const struct cluster_facts *cluster);
