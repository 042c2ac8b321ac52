/*
 * standby: compares the command's target, which is another cluster, with the one that holdfast is
 * in front of, and works out where each group and queue would go on from there.
 *
 * While the source responds, records are compared (policy/log_copy.h). Without it, what is left is
 * MirrorMaker's checkpoints on the standby, and then the start of the copy.
 *
 * Invariants  It changes nothing. No offset that it gives skips a record that the copy has.
 * Limits      Records are read for STANDBY_COMPARE_MS at most. Checkpoints of 1,000,000 positions.
 * Threads     The command's.
 */
#pragma once

#include "policy/standby_check.h"
#include "proxy/gate/cluster_logs.h"
#include "proxy/gate/gate_command.h"

enum {
    STANDBY_COMPARE_MS = 60 * 1000
};

/* A recorded topic of an application. */
struct standby_topic {
    const struct topic_baseline *record;
    const struct topic_snapshot *copy;   /* NULL unless the standby has it */
    const struct topic_snapshot *source; /* NULL unless the source has the recorded log */
    int64_t *copied_to;                  /* for each partition of the copy; -1 if it is not known */
    struct copy_facts facts;
};

/* One group's positions in one topic. Each array has an item for each partition of the copy. */
struct carried_topic {
    const struct standby_topic *topic;
    struct carried_position {
        int64_t offset;   /* on the source; or -1 */
        int64_t finished; /* records after it that a queue has finished */
        int64_t checkpoint_ms;
        int64_t checkpoint_upstream;
        int64_t checkpoint_downstream; /* or -1 */
    } * positions;
    int64_t *targets; /* on the copy; -1 for none */
    struct carried_topic *next;
};

struct carried_group {
    const char *name; /* on Kafka, so for a queue that of its mirror */
    bool is_share;
    bool is_listed; /* by the source, so it has no positions there but those that were seen */
    struct carried_topic *topics;
    struct carry_facts facts;
    UT_hash_handle hh; /* `hh.next` is the next group */
};

struct standby {
    struct gate_command *cmd; /* whose `check` is of the standby */
    struct target_cluster own;
    struct cluster_check source;
    struct failure source_trouble; /* empty if the source responds */
    struct cluster_logs source_logs;
    struct cluster_logs copy_logs;
    struct failure read_trouble;

    struct standby_topic *topics; /* sorted by name */
    size_t topic_count;
    struct carried_group *groups;
    size_t position_count; /* of all those */
};

struct standby_options {
    int64_t lag_max_ms;
    bool skips_groups;
    const struct failure *source_trouble; /* if it is known to be down; else NULL */
};

/* Looks afresh, and leaves the verdicts in the command's check. If that has the recorded cluster's
 * id, or has not reached any, it is an ordinary check and this returns false. */
bool standby_survey(struct standby *s, struct gate_command *cmd, struct standby_options options);
void standby_fini(struct standby *s);

/* NULL if there is none. */
struct standby_topic *standby_find_topic(const struct standby *s, const char *name);

/* standby_groups.c: the first comes before the source is asked for its groups, so that no
 * checkpoint is newer than its group's position. */
void standby_read_checkpoints(struct standby *s);
void standby_carry_groups(struct standby *s);
