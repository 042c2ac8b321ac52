/*
 * groups: the groups that there are to decide: those with offsets or a queue, and those whose
 * members have come to the gate.
 */
#pragma once

#include "proxy/gate/gate_command.h"

struct gate_group {
    char *name;
    struct name_map topics;              /* number: whether the group reads it as a queue */
    const struct group_facts *committed; /* its offsets, but for those of its queues; or NULL */
    bool has_queue;
    bool is_share;
    bool is_waiting;
    const char *trouble; /* why its offsets could not be read; or NULL */
    UT_hash_handle hh;   /* `hh.next` is the next group */
};

/* Returns the first group, or NULL. They last no longer than the command. */
MUST_USE struct gate_group *gate_groups_new(struct gate_command *cmd);
void gate_groups_free(struct gate_group *groups);

/* Finds the group, or adds it. NULL if the name is not UTF-8. */
struct gate_group *gate_groups_add(struct gate_group **groups, const char *name);

enum offset_store {
    KEPT_AS_OFFSETS, /* by a consumer or streams group */
    KEPT_BY_SHARE_GROUP,
    KEPT_BY_QUEUE,
};

/* Where the group's position in a topic is kept. */
enum offset_store gate_group_offset_store(const struct gate_command *cmd,
                                          const struct gate_group *group, const char *topic);

/* What is done to one group. */
struct offset_reset {
    struct gate_command *cmd;
    const struct gate_group *group;
    uint64_t deadline_ms; /* until which it tries again */
    int64_t moved;
    int64_t unset; /* partitions that hold records, and in which a resumed group has no offset */
    struct failure failure;
};

/* reset_offsets.c: one target for each partition. A negative one leaves it alone. It blocks. */
MUST_USE bool offset_reset_set(struct offset_reset *reset, const struct topic_facts *topic,
                               const int64_t *targets);
