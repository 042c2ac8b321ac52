/* edits: what a change's config edits leave at the level (topic, broker or cluster) they name. */
#pragma once

#include "policy/change.h"

struct edited {
    struct config level;
    uint64_t touched;    /* named by an edit, or erased by being omitted */
    uint64_t removed;    /* no longer set at this level, so the next one shows through */
    uint64_t unreadable; /* named by an edit whose result is not certain; left as they were */
};

/* `cluster` says which names its brokers take. If it is NULL, every broker's names count. */
struct edited edits_apply(const struct change *c, const struct config *level,
                          const struct cluster_facts *cluster);

/* The same, for evaluating a change. SUBTRACT takes nothing from a value that was stored with
 * spaces in it, which no look-up shows, so this does not count on one that is sent as it came. */
struct edited edits_apply_at_worst(const struct change *c, const struct config *level,
                                   const struct cluster_facts *cluster);

/* Whether one edit is a SUBTRACT that should take a word from a cleanup.policy that is set at the
 * change's level. If so, gives its index and the value that should remain. */
MUST_USE bool edits_find_subtraction(const struct change *c, const struct view *live, size_t *index,
                                     int64_t *rest);

/* Takes from a broker's own dynamic settings what a change of the cluster removes there. */
void edits_drop_from_broker(const struct change *c, struct broker_facts *broker);

/* The settings that are made on the topic itself. */
struct config edits_topic_level(const struct topic_facts *topic);

enum {
    FACTOR_UNCHANGED = 0,
    FACTOR_UNREADABLE = -1,
};

/* Redpanda takes `replication.factor` as if it were a topic's setting, and moves every partition
 * to that many replicas. This gives the lowest that a change asks for. */
int32_t edits_replication_factor(const struct change *c);

/* The broker that a change names, or NULL. */
struct broker_facts *edits_broker(const struct change *c, const struct cluster_facts *cluster);
