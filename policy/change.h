/*
 * change: one item of an admin request, free of its wire format, and what it does to the facts.
 */
#pragma once

#include "policy/action.h"
#include "policy/facts.h"

enum change_kind {
    CHANGE_EDIT_CONFIG,    /* IncrementalAlterConfigs */
    CHANGE_REPLACE_CONFIG, /* AlterConfigs: whatever it omits is deleted */
    CHANGE_CREATE_TOPIC,
    CHANGE_DELETE_TOPIC,
    CHANGE_ADD_PARTITIONS,
    CHANGE_DELETE_RECORDS,
    CHANGE_REASSIGN,
    CHANGE_PLAIN, /* is its action whatever the facts are, such as deleting a group */
};

/* Kafka's numbers. */
enum edit_operation {
    EDIT_SET = 0,
    EDIT_DELETE = 1,
    EDIT_APPEND = 2,
    EDIT_SUBTRACT = 3,
};

struct config_edit {
    struct slice key;
    struct slice value;
    enum edit_operation operation;
};

enum {
    NO_PARTITION = -1,
    CLUSTER_DEFAULT = -1,
    IN_SYNC_UNKNOWN = -1,
};

struct change {
    enum change_kind kind;
    struct resource resource;
    bool name_unknown; /* a topic given by an id that no known topic has; its name is the id */
    int32_t partition; /* or NO_PARTITION */

    const struct config_edit *edits; /* of a config change or a new topic, unguarded keys too */
    size_t edit_count;
    int32_t partition_count; /* of a new or growing topic; or CLUSTER_DEFAULT */
    int32_t replicas;        /* of a new topic or a reassigned partition; or CLUSTER_DEFAULT */
    int32_t moving_from;     /* its replicas before a reassignment that is under way; else 0 */
    int64_t offset;          /* records below it are deleted; -1 for all */

    enum action action; /* CHANGE_PLAIN: what it is, */
    const char *key;    /* what it changes */
    const char *value;  /* and to what */

    const char *old_value; /* CHANGE_PLAIN, unless NULL: from what, */
    const char *effect;    /* and all of it in words */

    /* CHANGE_EDIT_CONFIG of the cluster, with no edits: a feature upgrade turns on eligible leader
     * replicas. If `key` is set, the same request is also that plain change. */
    bool enables_elr;
    bool is_automatic; /* CHANGE_CREATE_TOPIC: by a Metadata request */

    /* CHANGE_REASSIGN: it cancels the one under way. Of the partition's in-sync replicas, or
     * IN_SYNC_UNKNOWN, `in_sync_kept` were not added by that. */
    bool cancels;
    int32_t in_sync;
    int32_t in_sync_kept;
};

static inline bool change_is_of_config(const struct change *c)
{
    return c->kind == CHANGE_EDIT_CONFIG || c->kind == CHANGE_REPLACE_CONFIG;
}

/*
 * These bring a record up to date with a change that the broker has made, and touch only what the
 * change does, so that drift elsewhere stays drift.
 *
 * Give a change of a broker or of the cluster to change_apply_to_cluster, then to every topic
 * along with the cluster before and after; for other changes, those two are the same. A creation
 * fills in all of `topic` but its name, id and recreated_at_ms. `partitions` becomes NULL when
 * their number changes.
 */
void change_apply_to_cluster(const struct change *c, struct cluster_facts *cluster);
void change_apply_to_topic(const struct change *c, const struct cluster_facts *before,
                           const struct cluster_facts *after, struct topic_facts *topic);
