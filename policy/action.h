/* action: the kinds of harm that rules, approvals and the audit log name, and what they befall. */
#pragma once

#include "base/buffer.h"

enum action {
    ACTION_SHRINK_RETENTION,
    ACTION_RECREATE_TOPIC,
    ACTION_WEAKEN_REPLICATION,
    ACTION_DELETE_TOPIC,
    ACTION_DELETE_RECORDS,
    ACTION_ADD_PARTITIONS,
    ACTION_RESET_OFFSETS,
    ACTION_END_TRANSACTION,
    ACTION_ALTER_CLUSTER,
    ACTION_COUNT,
};

static inline uint32_t action_bit(enum action action)
{
    return 1U << action;
}

/* As users type it, such as "shrink-retention". */
const char *action_name(enum action action);
MUST_USE bool action_parse(struct slice name, enum action *action);

/* Indexed by action, and ending with NULL. */
extern const char *const action_names[ACTION_COUNT + 1];

/* Appends all names, with commas between, for a message that lists the choices. */
void action_list_names(struct buffer *out);

enum resource_kind {
    RESOURCE_TOPIC,
    RESOURCE_GROUP,
    RESOURCE_BROKER,
    RESOURCE_CLUSTER,
};

struct resource {
    enum resource_kind kind;
    const char *name; /* a broker's is its id in decimal; the cluster's is empty */
};

/* "topic", "group", "broker" or "cluster": also the flags of `holdfast approve`. */
const char *resource_kind_name(enum resource_kind kind);
MUST_USE bool resource_kind_parse(const char *name, enum resource_kind *kind);
bool resource_equal(struct resource a, struct resource b);
