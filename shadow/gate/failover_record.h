/*
 * failover_record: where the last failover took the fleet. It is a part of the gate's state, and is
 * saved and shared with that.
 *
 * Ownership  Counted references. It is never changed once it has a second one.
 */
#pragma once

#include <stdatomic.h>

#include "base/name_map.h"
#include "base/topic_alias.h"

struct failover_record {
    atomic_int references;
    int64_t serial; /* its Unix time in ms, but above that of the one before */
    int64_t count;  /* of failovers, with this one */
    char *cluster_id;
    char *left_cluster_id;
    struct name_map bootstrap;        /* HOST:PORT of the cluster's brokers */
    struct topic_alias_table aliases; /* from its topic ids to those that running clients know */
};

MUST_USE struct failover_record *failover_record_new(const char *cluster_id,
                                                     const char *left_cluster_id);

/* Both do nothing for NULL. */
struct failover_record *failover_record_retain(struct failover_record *record);
void failover_record_release(struct failover_record *record);
