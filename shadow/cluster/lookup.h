/*
 * lookup: reads fresh facts about topics and brokers, as holdfast itself.
 *
 * Shapes and ids come from the topology; configuration and log offsets come through librdkafka.
 * Its client is opened when first needed, and again after a failure, a reload of the settings or a
 * change in the brokers.
 *
 * Ownership  Results live in the arena that the caller gives.
 * Threads    One at a time, but for lookup_abort. Calls block: a request may take six seconds.
 */
#pragma once

#include "base/environment.h"
#include "policy/facts.h"
#include "shadow/cluster/topology.h"

/* One topic, as the cluster showed it. */
struct sighting {
    enum topic_presence presence;
    const char *cause;        /* of TOPIC_UNKNOWN */
    struct topic_facts facts; /* only the name, unless it is present */
    bool is_internal;
    struct property *others; /* its overrides of settings that are not guarded, sorted by name */
    size_t other_count;
};

struct survey {
    const char *cluster_id;
    int32_t *node_ids;
    size_t node_count;
    struct sighting *topics;
    size_t topic_count;
};

struct lookup *lookup_new(const struct environment *env, const struct topology *topology);
void lookup_free(struct lookup *l);

/* Makes calls fail soon, those under way too. */
void lookup_abort(struct lookup *l);

/* Closes the connections until they are next needed. */
void lookup_rest(struct lookup *l);

/* Whether Kafka allows a topic to have this name. */
bool lookup_is_topic_name(struct slice name);

/* Starts a survey of the named topics, in their order, or of all when `names` is NULL. It gives
 * their ids and partitions, for the cost of one Metadata request. Names must be distinct. */
MUST_USE bool lookup_shapes(struct lookup *l, const char *const *names, size_t count,
                            struct arena *arena, struct survey *survey, struct failure *failure);

/* Adds each present topic's configuration. One whose configuration is not to be had becomes
 * TOPIC_UNKNOWN. */
MUST_USE bool lookup_configs(struct lookup *l, struct survey *survey, struct arena *arena,
                             struct failure *failure);

/* Adds the log offsets that are still missing. Returns false if a partition that has a leader is
 * left without; that may be worth another try. */
bool lookup_offsets(struct lookup *l, struct survey *survey);

/* Reads the brokers' configuration. It fails only if none can be read. */
MUST_USE bool lookup_cluster(struct lookup *l, const struct survey *survey, struct arena *arena,
                             struct cluster_facts *cluster, struct failure *failure);
