/*
 * gate_internal: what the files of the gate share.
 *
 * Invariants  Locks are taken in this order: `store_lock`, `file_lock`, `lock`, the ledger's
 *             `memory`.
 *             `lock` is never held while waiting: relay loops take it.
 */
#pragma once

#include <pthread.h>

#include "base/executor.h"
#include "shadow/audit/audit.h"
#include "shadow/gate/gate.h"

struct gate {
    const struct context *env;
    struct ledger *ledger;
    gate_listener *listener;
    void *context;
    char *path;
    bool is_shared; /* the store */

    pthread_mutex_t file_lock;
    struct gate_state *in_file; /* the state that is known to be there, or NULL */

    struct executor *executor;
    bool was_started;
    bool has_logged_unsaved; /* the executor's alone, like the next */
    uint64_t store_due_ms;

    pthread_mutex_t store_lock; /* for these */
    struct store *store;        /* kept open only if it is shared */
    struct store_version version;
    struct gate_state *in_store; /* the state as of `version`; NULL if that is not known */
    size_t waiting_in_store;     /* the size of `waiting` when it was last put there */

    pthread_mutex_t lock;     /* for all that follows */
    struct gate_state *state; /* replaced, never changed */
    struct name_map held_ids; /* the ids of its topics, as names */
    struct name_map waiting;  /* see gate_waiting_topic */
    bool is_observing;
    bool is_alerting;
    bool is_cluster_in_doubt;
    int64_t followed_failover;   /* the serial of the one whose settings are in use */
    struct gate_state *released; /* the last state that held anything before an opening; or NULL */
    uint64_t released_ms;
    char *seen_cluster_id;
    struct name_map alerts; /* causes that would have closed the gate */
    struct failure file_trouble;
    struct failure store_trouble;
};

/* gate.c. All but the last need `lock`. */

/* Takes over `next`, and tells the relay, the ledger and the metrics. */
void gate_publish(struct gate *g, struct gate_state *next, bool has_closed);

/* Holds everything, or only reports, as the settings say. */
void gate_close_by_itself(struct gate *g, const char *cause);

/* The same for the misshapen topics. Also follows each held topic to its new id. */
void gate_close_topics(struct gate *g, const struct disaster_signs *signs);

/* This is no decision, so the serial stays: it must not outrank a hold that the store has. */
void gate_take_cluster_id(struct gate *g, const char *id);

/* Takes in the newest settings. */
void gate_follow_settings(struct gate *g);

/* gate_sync.c */

MUST_USE struct gate_state *gate_current_state(struct gate *g); /* a reference */
void gate_set_trouble(struct gate *g, struct failure *trouble, const struct failure *now);

/* Joins a saved copy, which it takes over. NULL is one that cannot be read, for that cause. */
void gate_take_in(struct gate *g, struct gate_state *saved, const char *place,
                  const struct failure *failure);
void gate_read_file(struct gate *g);

/* The executor's tick. */
int gate_sync_tick(void *gate);

/* gate_store.c. The first takes in the store's copy, and writes back what that lacks. */
MUST_USE bool gate_sync_store(struct gate *g, struct failure *failure);
size_t gate_count_waiting(const struct name_map *waiting,
                          const struct name_map *except); /* groups */

/* gate_failover.c. These need `lock`. */

/* Whether the state has a failover that this instance has yet to follow. */
static inline bool gate_is_moving(const struct gate *g)
{
    return gate_state_failover_serial(g->state) != g->followed_failover;
}

void gate_add_failover_status(const struct gate *g, json_t *status, json_t *warnings);

/* gate_ledger.c: closes the gate for what the ledger has seen. */
void gate_watch_ledger(struct gate *g);
