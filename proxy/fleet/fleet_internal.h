/*
 * The fleet's state. Only proxy/fleet includes this.
 *
 * Threads  `lock` is over all that follows it. Only the membership thread changes the ownership
 * table, the instances and the owned groups, so it reads them without the lock. The lock is never
 * held during I/O, nor while the runner's is taken.
 */
#pragma once

#include <pthread.h>

#include "base/executor.h"
#include "base/name_map.h"
#include "base/net/budget.h"
#include "proxy/fleet/fleet.h"
#include "proxy/fleet/lane_reservations.h"
#include "proxy/fleet/peer_tls.h"
#include "proxy/relay/remote_conn.h"

enum owned_group_state {
    OWNED_GROUP_KEPT,
    OWNED_GROUP_YIELDED, /* goes to another instance once its queues are saved */
    OWNED_GROUP_UNUSED,  /* has no queue, and goes from the ownership table */
};

/* A group that this instance owns. */
struct owned_group {
    char *group;
    uint64_t term;
    enum owned_group_state state;
    _Atomic uint64_t requested_ms;
    UT_hash_handle hh;

    /* The membership thread's. */
    uint64_t ending_ms; /* when it stopped being kept */
    bool has_queue;
    bool had_queue;
    size_t workers;
    struct metric *gauge;
};

enum fleet_metric {
    FLEET_METRIC_INSTANCES,
    FLEET_METRIC_OWNED_GROUPS,
    FLEET_METRIC_UNOWNED_GROUPS,
    FLEET_METRIC_TAKEOVERS,
    FLEET_METRIC_HANDOVERS,
    FLEET_METRIC_LAPSES,
    FLEET_METRIC_FORWARDED,
    FLEET_METRIC_PEER_CONNECTIONS,
    FLEET_METRIC_PEER_FAILURES,
    FLEET_METRIC_PEER_REFUSALS,
    FLEET_METRIC_COUNT,
};

/* Once its thread has started, others use only `executor`. */
struct membership {
    struct fleet *fleet;
    struct executor *executor;
    const struct settings *settings; /* the newest that it has seen */
    struct store *store;             /* or NULL */
    struct failure failure;

    struct instance instance;
    struct uuid former_id; /* whose lease has yet to be released */
    uint64_t renew_ms;
    uint64_t list_all_ms;
    uint64_t backlog_ms;
    struct name_map backlogs; /* of this instance, during a round */
};

struct fleet {
    const struct context *env;
    struct runner *runner;
    bool is_shared;
    bool owns_queues;
    uint64_t lease_ms;
    struct uuid peer_token;
    void (*evict)(void *context, const char *group);
    void *evict_context;

    struct lane_reservations *reservations;
    struct remote_conns *remote_conns; /* their loop also runs the port and forwarded commands */
    struct resolver *resolver;
    struct budget budget;
    struct metric *metrics[FLEET_METRIC_COUNT];
    struct metric *group_limit;
    struct metric *memory_waits;
    struct peer_server *server; /* or NULL */
    struct membership membership;
    atomic_bool is_draining;
    atomic_bool is_closed;
    atomic_size_t loop_work_count; /* commands and closings that fleet_close waits for */

    /* The membership thread's rounds are numbered. A negative answer counts only from a round that
     * began after the question. */
    _Atomic uint64_t round_begun;
    _Atomic uint64_t round_read;

    pthread_mutex_t lock;
    struct peer_tls tls;
    struct uuid id; /* zero while it has no lease */
    uint64_t lease_end_ms;
    struct ownership ownership;
    struct instances instances;
    struct owned_group *owned_groups;
    struct name_map pending_groups; /* that should be given an owner */
    struct name_map backlogs;       /* what each topic has unfinished on the other instances */
    uint64_t round_failed;
    struct failure store_failure;
    struct failure peer_failure;
    struct uuid failed_peer;
    uint64_t peer_failure_ms;
};

/* fleet.c */

void fleet_request_owner(struct fleet *fleet, struct slice group);
/* The caller holds the lock, or is the membership thread. */
struct owned_group *owned_group_find(const struct fleet *fleet, struct slice group);
void backlog_add(struct name_map *backlogs, struct slice topic, uint64_t unfinished);

/* membership.c */

void membership_init(struct fleet *fleet);
void membership_start(struct membership *m, const struct address *address);

/* owned_groups.c: the membership thread's. */

/* Takes up the groups that the ownership table gives to this instance, and lets go of the others.
 * With `lists_all`, also requests an owner for each stored queue that has none. */
MUST_USE enum store_result owned_groups_follow(struct fleet *fleet, struct store *store,
                                               bool lists_all, struct failure *failure);
void owned_group_end(struct fleet *fleet, struct owned_group *owned, enum owned_group_state state);
void owned_group_drop(struct fleet *fleet, struct owned_group *owned, const char *cause);
void owned_groups_tell_store(struct fleet *fleet, const char *store_id);
/* Looks at the runner's queues, and adds what each topic has unfinished to `backlogs`. */
struct instance_stats owned_groups_count(struct fleet *fleet, struct name_map *backlogs);

/* rebalance.c: the membership thread's. Returns whether a handover is under way. */

bool rebalance_changes(struct fleet *fleet, struct store_txn *txn);

/* peer_server.c */

/* `bound` gets the port that it listens on. */
MUST_USE struct peer_server *peer_server_open(struct fleet *fleet, const struct address *at,
                                              uint16_t *bound, struct failure *failure);
/* Any thread: has the loop close it with all its connections, and free it. */
void peer_server_close(struct peer_server *server);

/* status.c */

/* Sentences that say why some queues are served by no instance. */
json_t *fleet_gaps(struct fleet *fleet);
