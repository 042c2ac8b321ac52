/*
 * cluster_logs: reads the partitions of one cluster's snapshot, for policy/log_copy.h.
 *
 * Invariants  A broker that has failed once is not asked again, so a dead one costs one timeout.
 * Limits      One connection to each broker. Nothing is read after the deadline.
 * Threads     One, and never a relay loop. Calls block.
 */
#pragma once

#include "policy/log_copy.h"
#include "proxy/gate/target_cluster.h"
#include "shadow/client/partition_read.h"

struct cluster_logs {
    const struct target_cluster *target;
    const struct cluster_snapshot *snapshot;
    uint64_t deadline_ms;
    struct failure *failure; /* gets the cause whenever a read fails */

    /* Zero at first. */
    struct leader_conn *leaders; /* in the order of the snapshot's brokers */
    struct buffer page;
};

void cluster_logs_fini(struct cluster_logs *logs);

struct cluster_log {
    struct log_access access;
    struct cluster_logs *logs;
    const struct topic_snapshot *topic;
    int32_t partition;
};

/* False if the snapshot has no offsets of that partition. `log` must stay where it is. */
MUST_USE bool cluster_log_init(struct cluster_log *log, struct cluster_logs *logs,
                               const struct topic_snapshot *topic, int32_t partition);

/* Shows every record up to the snapshot's end. */
MUST_USE bool cluster_log_scan(const struct cluster_log *log,
                               void (*on_record)(void *context, const struct record *record),
                               void *context);
