/*
 * The fleet's state. Only proxy/fleet includes this.
 *
 * Threads  `lock` is over all that follows it. Only the membership thread changes the ownership
 * table, the instances and the owned groups, so it reads them without the lock. The lock is never
 * held during I/O, nor while the runner's is taken.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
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
    uint64_t requested_ms;
    UT_hash_handle hh;

    /* The membership thread's. */
    uint64_t ending_ms; /* when it stopped being kept */
    bool has_queue;
    bool had_queue;
    size_t workers;
    struct metric *gauge;
};

/* A group that should be given an owner. */
struct pending_group {
    UT_hash_handle hh;
    char group[];
};

struct backlog_row {
    UT_hash_handle hh;
    uint64_t unfinished;
    char topic[];
};

struct fleet_metrics {
    struct metric *instances;
    struct metric *owned_groups;
    struct metric *unowned_groups;
    struct metric *takeovers;
    struct metric *handovers;
    struct metric *lapses;
    struct metric *forwarded;
    struct metric *peer_connections;
    struct metric *peer_failures;
    struct metric *peer_refusals;
    struct metric *group_limit;
    struct metric *memory_waits;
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
    struct fleet_metrics metrics;
    struct peer_server *server; /* or NULL */
    struct membership *membership;
    atomic_bool is_draining;
    atomic_bool is_closed;
    atomic_size_t loop_work_count; /* commands and closings that fleet_close waits for */

    pthread_mutex_t lock;
    struct peer_tls *tls;
    struct uuid id; /* zero while it has no lease */
    uint64_t lease_end_ms;
    struct ownership ownership;
    struct instances instances;
    struct owned_group *owned_groups;
    struct pending_group *pending_groups;
    struct backlog_row *backlogs; /* of the other instances */

    /* The membership thread's rounds are numbered. A negative answer counts only from a round that
     * began after the question. */
    uint64_t round_begun;
    uint64_t round_read;
    uint64_t round_failed;
    struct failure store_failure;
    struct failure peer_failure;
    struct uuid failed_peer;
    uint64_t peer_failure_ms;
};

/* fleet.c */

/* Returns a new reference. */
struct peer_tls *fleet_tls(struct fleet *fleet);
void fleet_request_owner(struct fleet *fleet, struct slice group);
/* The caller holds the lock, or is the membership thread. */
struct owned_group *owned_group_find(const struct fleet *fleet, struct slice group);
struct backlog_row *backlog_row_get(struct backlog_row **rows, struct slice topic);
void backlog_rows_free(struct backlog_row **rows);

/* membership.c */

struct membership *membership_new(struct fleet *fleet);
void membership_start(struct membership *m, const struct address *address);
void membership_wake(struct membership *m);
void membership_stop(struct membership *m); /* whether or not it was started */
void membership_free(struct membership *m);

/* owned_groups.c: the membership thread's. */

/* Takes up the groups that the ownership table gives to this instance, and lets go of the others.
 * With `lists_all`, also requests an owner for each stored queue that has none. */
MUST_USE enum store_result owned_groups_follow(struct fleet *fleet, struct store *store,
                                               bool lists_all, struct failure *failure);
void owned_groups_drop_all(struct fleet *fleet, const char *cause);
void owned_group_end(struct fleet *fleet, struct owned_group *owned, enum owned_group_state state);
void owned_group_drop(struct fleet *fleet, struct owned_group *owned, const char *cause);
void owned_groups_tell_store(struct fleet *fleet, const char *store_id);
/* Looks at the runner's queues, and adds what each topic has unfinished to `backlogs`. */
struct instance_stats owned_groups_count(struct fleet *fleet, struct backlog_row **backlogs);

/* rebalance.c: the membership thread's. Returns whether a handover is under way. */

bool rebalance_changes(struct fleet *fleet, struct ownership_txn *txn);

/* peer_server.c */

/* `bound` gets the port that it listens on. */
MUST_USE struct peer_server *peer_server_open(struct fleet *fleet, const struct address *at,
                                              uint16_t *bound, struct failure *failure);
/* Any thread: has the loop close it with all its connections, and free it. */
void peer_server_close(struct peer_server *server);

/* status.c */

/* Sentences that say why some queues are served by no instance. */
json_t *fleet_gaps(struct fleet *fleet);
