/*
 * gate_inside: what the files of the gate share.
 *
 * Invariants  Locks are taken in this order: `file_lock`, `lock`, the ledger's `memory`.
 *             `lock` is never held while waiting: relay loops take it.
 */
#pragma once

#include "shadow/ledger/gate.h"
#include "shadow/ledger/state.h"

struct gate {
    const struct environment *env;
    struct ledger *ledger;
    gate_listener *listener;
    void *context;
    char *path;

    pthread_mutex_t file_lock;
    json_t *in_file; /* the state that is known to be there, or NULL */

    /* The keeper's own. */
    pthread_t keeper;
    bool was_started;
    json_t *in_store;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t changed;
    bool is_stopping;
    json_t *state;    /* replaced, never changed */
    json_t *held_ids; /* the ids of its topics, as keys */
    json_t *waiting;
    size_t waiting_count; /* of groups and their topics */
    bool is_observing;
    bool is_alerting;
    char *seen_cluster_id;
    json_t *alerts; /* {cause: true}: what would have closed the gate */
    struct failure file_trouble;
    struct failure store_trouble;
};

/* gate.c. All but the last need `lock`. */

/* Takes over `next`, and tells the relay, the ledger and the metrics. */
void gate_publish(struct gate *g, json_t *next, bool has_closed);

/* Holds everything, or only reports, as the settings say. */
void gate_close_by_itself(struct gate *g, const char *cause);

/* The same for {name: {id, cause}}. */
void gate_close_topics(struct gate *g, json_t *topics);

/* Takes in the newest settings. */
void gate_follow_settings(struct gate *g);

/* gate_keeper.c: goes over to the local copy, if that is newer. */
void gate_read_file(struct gate *g);

/* gate_ledger.c: closes the gate for what the ledger has seen. */
void gate_watch_ledger(struct gate *g);

/* The cause, for a cluster that has another id. The caller frees it. */
MUST_USE char *gate_word_other_cluster(const char *recorded_id, const char *live_id);
