/*
 * facts: what is known of a topic and of the cluster, by a fresh look-up or from the ledger.
 *
 * On each broker, a topic's setting is the first that is present of: the topic's override, that
 * broker's dynamic setting, the cluster's default, the broker's file, Kafka's built-in default.
 * Where a broker does not report its default, as Redpanda and hosted services do not for most
 * settings, that default is unknown, and only what a topic itself reports counts.
 */
#pragma once

#include "base/arena.h"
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
    uint64_t overridden;     /* of setting_bit: those that are set on the topic itself */
    int64_t recreated_at_ms; /* Unix time at which a new topic last took this name; 0 if never */
    struct partition_facts *partitions; /* partition_count of them, or NULL */
    bool may_be_misread;                /* a record in format 1; see catalog_inherited.c */
};

struct broker_facts {
    int32_t node_id;
    struct config dynamic;      /* DYNAMIC_BROKER_CONFIG */
    struct config fixed;        /* STATIC_BROKER_CONFIG, or else DEFAULT_CONFIG */
    struct config first_listed; /* `fixed` without regard to precedence; see catalog_inherited.c */
    uint64_t seen_at_ms; /* in the ledger's own: monotonic time of the last look that showed it */
};

struct cluster_facts {
    struct config defaults;       /* DYNAMIC_DEFAULT_BROKER_CONFIG */
    struct broker_facts *brokers; /* those whose configuration could be read */
    size_t broker_count;

    /* num.partitions and default.replication.factor; 0 when unknown, or if brokers disagree. */
    int32_t default_partitions;
    int32_t default_replicas;
    bool auto_create_disabled; /* on every broker */

    /* Whether an auto-created topic gets that count from controllers whose files cannot be read. */
    bool controllers_choose_partitions;
    bool controllers_choose_replicas;
    int32_t controller_min_in_sync; /* the lowest in any controller's file; 0 when unknown */

    bool takes_cluster_properties; /* Redpanda's names for the defaults, which Kafka ignores */
    bool has_first_listed;         /* false if a holdfast that writes format 1 read the brokers */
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

/* A copy whose brokers live in the arena. */
struct cluster_facts facts_copy_cluster(const struct cluster_facts *cluster, struct arena *arena);

/* Brokers may differ, and a look-up hears from any one of them. This gives each setting that the
 * topic inherits its weakest value on any broker, so that a record does not depend on which. A
 * reported value that no broker's configuration accounts for stays as it is. */
void facts_resolve(const struct cluster_facts *cluster, struct topic_facts *topic);

/* What a topic that has just these overrides gets, at the weakest broker's values. */
struct config facts_with_defaults(const struct cluster_facts *cluster,
                                  const struct config *overrides);

/* Whether every broker's default is known, and one of them is the topic's value. */
bool facts_account_for(const struct cluster_facts *cluster, const struct topic_facts *topic,
                       enum setting s);

/* Whether the topic inherits a value that the brokers are known not to have. Their configuration
 * has then probably changed since it was read. */
bool facts_contradict(const struct cluster_facts *cluster, const struct topic_facts *topic);

/* How many records it holds at most, or -1 if some partition's offsets are not known. */
int64_t facts_record_count(const struct topic_facts *topic);

/* What a topic without an override gets on that broker. The first gives the built-in default in
 * place of an unknown one. */
int64_t facts_inherited(const struct cluster_facts *cluster, const struct broker_facts *broker,
                        enum setting s);
void facts_inherit(const struct cluster_facts *cluster, const struct broker_facts *broker,
                   enum setting s, struct config *into);
