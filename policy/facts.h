/*
 * facts: what is known of a topic and of the cluster, by a fresh look-up or from the ledger.
 *
 * On each broker, a topic's setting is the first that is present of: the topic's override, that
 * broker's dynamic setting, the cluster's default, the broker's file, Kafka's built-in default.
 */
#pragma once

#include "base/uuid.h"
#include "policy/config.h"

struct partition_facts {
    int32_t replicas;
    int32_t in_sync;
    bool has_leader;
    int64_t start_offset; /* both are -1 when they were not looked up, or could not be */
    int64_t end_offset;   /* the high watermark, whatever transactions are open */
};

struct topic_facts {
    const char *name;
    struct uuid id;
    bool gone; /* the ledger's last record of a topic that no longer exists */
    int32_t partition_count;
    int32_t replicas;        /* the fewest of any partition */
    struct config config;    /* in effect, from whichever level */
    uint32_t overridden;     /* of setting_bit: those that are set on the topic itself */
    int64_t recreated_at_ms; /* Unix time at which a new topic last took this name; 0 if never */
    struct partition_facts *partitions; /* partition_count of them, or NULL */
};

struct broker_facts {
    int32_t node_id;
    struct config dynamic; /* DYNAMIC_BROKER_CONFIG */
    struct config fixed;   /* STATIC_BROKER_CONFIG, or else DEFAULT_CONFIG */
};

struct cluster_facts {
    struct config defaults;       /* DYNAMIC_DEFAULT_BROKER_CONFIG */
    struct broker_facts *brokers; /* those whose configuration could be read */
    size_t broker_count;

    /* num.partitions and default.replication.factor; 0 when unknown, or if brokers disagree. */
    int32_t default_partitions;
    int32_t default_replicas;
    bool auto_create_disabled; /* on every broker */
};

/* One source's account of the cluster. */
struct view {
    struct cluster_facts cluster;
    struct topic_facts *topics; /* sorted by strcmp of their names */
    size_t topic_count;
    const char **unseen; /* topics that could not be looked at, sorted likewise */
    size_t unseen_count;
    const char *unseen_cause;
};

/* A zero id is an unknown one, and differs from none. */
static inline bool topic_ids_differ(struct uuid a, struct uuid b)
{
    return !uuid_is_zero(a) && !uuid_is_zero(b) && !uuid_equal(a, b);
}

/* NULL when the view has no such topic. */
const struct topic_facts *view_find(const struct view *v, const char *name);

bool view_is_blind_to(const struct view *v, const char *name);

/* Brokers may differ, and a look-up hears from any one of them. This gives each setting that the
 * topic inherits its weakest value on any broker, so that a record does not depend on which. */
void facts_resolve(const struct cluster_facts *cluster, struct topic_facts *topic);

/* How many records it holds at most, or -1 if some partition's offsets are not known. */
int64_t facts_record_count(const struct topic_facts *topic);

/* What a topic without an override gets on that broker. */
int64_t facts_inherited(const struct cluster_facts *cluster, const struct broker_facts *broker,
                        enum setting s);
