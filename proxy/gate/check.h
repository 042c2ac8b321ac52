/*
 * check: gathers what the gate's check needs from a cluster, the ledger and the queues' store,
 * and has it judged. It changes nothing.
 *
 * Invariants  Records and positions are read before the logs' ends, so that traffic in between
 *             cannot look like a loss.
 * Threads     As target_cluster.h.
 */
#pragma once

#include "proxy/gate/target_cluster.h"
#include "shadow/gate/gate.h"
#include "shadow/ledger/topic_baseline.h"

struct cluster_check {
    struct arena arena;
    struct topic_baseline_list recorded; /* sorted by name */
    bool has_records;
    bool is_reached; /* the cluster described its topics */
    struct cluster_look look;
    struct view live;

    bool knows_all_groups; /* every broker listed its own, and the store its queues */
    struct group_facts *groups;
    size_t group_count;

    struct gate_verdict *verdicts; /* worst first */
    size_t verdict_count;
};

void cluster_check_run(struct cluster_check *check, struct gate *gate,
                       struct target_cluster *target, const struct settings *settings);
void cluster_check_fini(struct cluster_check *check);

/* Whether that is one of Kafka's own topics. */
bool cluster_check_is_internal(const struct cluster_check *check, const char *name);
