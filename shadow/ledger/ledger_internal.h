/*
 * ledger_internal: the inside of the ledger, which its files share.
 *
 * Several threads, so that no kind of waiting holds up another kind of work:
 *   ledger-locks    (lock_queue.c) gets guard locks, and runs transactions and all else that
 *                   changes records. Up to eight ledger-lookup threads gather the facts for it.
 *   ledger-scanner  looks at the cluster, and hands what it saw to the lock queue.
 *   ledger-command  runs operators' commands. It never waits for the cluster.
 *   ledger-sync     (store_sync.c) follows the store, and saves what nobody waits for.
 *   ledger-deleted  keeps the records of deleted topics in the cluster.
 *
 * Memory is the working copy. persist.c keeps its copy in the store, which other instances may
 * write as well.
 *
 * Invariants  Locks are taken in this order: the persist lock, `memory`, the audit log's.
 *             Relay loops take `memory`, so nobody holds it while waiting for store or cluster.
 *             While this instance has a lock on the whole cluster, only the lock queue removes
 *             catalog entries.
 */
#pragma once

#include <pthread.h>

#include "base/executor.h"
#include "shadow/audit/audit.h"
#include "shadow/ledger/approval_spending.h"
#include "shadow/ledger/catalog.h"
#include "shadow/ledger/command.h"
#include "shadow/ledger/guard_lock.h"
#include "shadow/ledger/recovery.h"

struct ledger {
    const struct context *env;
    const struct client *client;
    struct audit *audit;
    struct produce_counters *counters;
    struct persist *persist;
    struct guard_locks *locks; /* under the persist lock */
    struct lock_queue *lock_queue;
    struct lookups *lookups;     /* the lock queue's alone, like the next two */
    struct txn_state *reserving; /* transactions that wait for its next commit */
    struct txn_state *closing;
    struct scanner *scanner;
    struct executor *command_executor;
    struct store_sync *store_sync;
    struct deleted_topics *deleted_topics;
    struct metric *too_many_approvals;
    struct metric *too_many_overrides;
    bool was_started;
    bool is_shared; /* the store */

    pthread_mutex_t override_log_lock;
    struct override_log *override_log;

    pthread_mutex_t memory; /* for all that follows */
    bool is_running;
    bool is_loaded; /* from the store, once; it stays so when the store fails later */
    struct catalog catalog;
    struct permit_list approvals; /* changed only with the persist lock held too */
    struct approval_returns returns;
    struct permit_list overrides;
    struct permit_list stored_overrides; /* as the store last had them */
    bool permits_are_unsaved;
    uint8_t id_key[REFUSAL_KEY_SIZE];
    struct failure store_trouble;   /* empty while all is well */
    struct failure cluster_trouble; /* the same */
    int64_t pass_began_at_ms;       /* Unix time since which every topic has been looked at */
    bool knows_deleted_topics;      /* those that the cluster has records of */
    struct failure deleted_topics_trouble;

    /* From the recovery gate. */
    struct gate_restrictions gate;
    bool is_cluster_in_doubt; /* it may have gone back, and has yet to be compared */

    /* With a shared store. */
    char scanner_id[INSTANCE_ID_SIZE]; /* who has the scanner's lease; may be empty */
    uint64_t watches_until_ms;         /* if that is this instance; else 0 */
    bool is_blind;                     /* its last quick scan of the cluster failed */
};

/* ledger.c */

/* Posts to one of the threads, unless they are not running. */
MUST_USE bool ledger_post(struct ledger *l, struct executor *executor, struct task *task,
                          void (*run)(struct task *task));
bool ledger_is_running(struct ledger *l);
bool ledger_is_watching(const struct ledger *l); /* with `memory` */

/* Sets one of the two troubles, or clears it for NULL. Returns whether it began or ended. */
bool ledger_set_trouble(struct ledger *l, struct failure *trouble, const struct failure *now);

/* Writes what the override log lacks. It logs its own failure. */
bool ledger_flush_override_log(struct ledger *l);

/* The time, with the newest policy. Release the settings when done with it. */
MUST_USE const struct settings *ledger_moment(struct ledger *l, struct moment *m);

/* persist.c: loading and saving. */

struct persist *persist_new(struct metrics *metrics);
void persist_close(struct persist *p);
void persist_free(struct persist *p);

/* Opens and loads the store, unless it is open. Like the others, it logs when the store fails. */
void persist_connect(struct ledger *l);

/* Takes the persist lock, whatever it returns. On true, memory has all that is in the store. It
 * waits for the first persist_connect. */
MUST_USE bool persist_begin(struct ledger *l, struct failure *failure);
void persist_end(struct ledger *l);

/* Saves all that is unsaved, and what fails to be saved stays so. A mere rise in the counts of
 * audit lines is worth a commit only `with_counts`. */
MUST_USE bool persist_save(struct ledger *l, bool with_counts, struct failure *failure);

/* A change to memory that counts only if it is committed on the very state that it was made on.
 * When another instance commits first, it is undone, and made again on the newer state. */
struct persist_edit {
    bool (*make)(struct ledger *l, struct persist_edit *edit, struct failure *failure);
    void (*undo)(struct ledger *l, struct persist_edit *edit);
};

/* On false the edit is undone, though a commit that the store left unanswered may yet show up. */
MUST_USE bool persist_commit(struct ledger *l, struct persist_edit *edit, struct failure *failure);

/* For an edit: doing this twice puts the approvals back. */
void persist_swap_approvals(struct ledger *l, struct permit_list *approvals);

/* Both take and release the persist lock, and the first saves between. */
bool persist_catch_up(struct ledger *l);
bool persist_follow(struct ledger *l);

/* lock_queue.c: waiting for the guard locks. */

struct lock_waiter {
    struct task task;
    struct lock_scope scope; /* which the lock queue frees */

    /* It takes no lock, and needs only a moment at which no change to the whole cluster is on its
     * way. It goes ahead if the store is down. */
    bool only_looks;

    /* One of these is called, once. `take` runs on the lock queue's thread with the lock, and
     * returns whether it keeps that. */
    bool (*take)(struct lock_waiter *waiter);
    void (*refuse)(struct lock_waiter *waiter, const struct failure *failure);

    /* Set by the lock queue, and zero at first. */
    struct ledger *ledger;
    struct lock_waiter *next;
    uint64_t deadline_ms;
    int64_t token;   /* of its lock */
    bool is_overdue; /* it was refused for having waited too long */
    struct failure failure;
};

struct lock_queue *lock_queue_new(struct ledger *l);
void lock_queue_start(struct lock_queue *q);
void lock_queue_stop(struct lock_queue *q);
void lock_queue_free(struct lock_queue *q);
void lock_queue_add(struct ledger *l, struct lock_waiter *waiter);
struct executor *lock_queue_executor(struct lock_queue *q);

/* Only on the lock queue's thread, like all that follows of change_txn.c and change_lookups.c. */
void lock_queue_release(struct lock_queue *q, int64_t token);

/* change_txn.c: reserves and closes the transactions that wait for that. */
void change_txns_commit(struct ledger *l);

/* change_lookups.c */

struct lookup_wait {
    struct change_txn *change_txn;
    void (*done)(struct lookup_wait *wait, bool ok); /* perhaps within lookups_add */
    struct lookup_wait *next;
};

struct lookups *lookups_new(struct ledger *l);
void lookups_free(struct lookups *lookups);
void lookups_add(struct lookups *lookups, struct lookup_wait *wait);
void lookups_start(struct lookups *lookups); /* for those added, as far as there is room */
bool lookups_are_running(const struct lookups *lookups);

/* change_facts.c: fills in a transaction's two views. */
MUST_USE bool change_facts_gather(struct ledger *l, struct change_txn *txn);

/* Whether the brokers must be read again before this snapshot is observed. It takes `memory`. */
bool change_facts_outdates_brokers(struct ledger *l, const struct cluster_snapshot *snapshot);

/* scanner.c */

struct scanner *scanner_new(struct ledger *l);
void scanner_start(struct scanner *s);
void scanner_stop(struct scanner *s);
void scanner_free(struct scanner *s);
void scanner_hurry(struct scanner *s);

/* `done` is called, on any thread, once a scan that began after the wait has ended or failed. */
struct scan_wait {
    struct task task;
    struct scanner *scanner;
    struct scan_wait *next;
    void (*done)(struct scan_wait *wait);
};

void scanner_await_scan(struct scanner *s, struct scan_wait *wait);

/* deleted_topics.c */

struct deleted_topics *deleted_topics_new(struct ledger *l);
void deleted_topics_start(struct deleted_topics *d);
void deleted_topics_stop(struct deleted_topics *d);
void deleted_topics_free(struct deleted_topics *d);

struct deleted_topics_wait {
    struct task task;
    const struct view *doomed; /* topics whose records to write before their deletion; or NULL */

    /* Called on any thread. `failure` is NULL if the change may go on. */
    void (*done)(struct deleted_topics_wait *wait, const struct failure *failure);
    struct deleted_topics *owner;
    struct deleted_topics_wait *next;
};

void deleted_topics_await(struct deleted_topics *d, struct deleted_topics_wait *wait);
/* Blocks until the cluster has been told of every deletion and every record that was forgotten. */
bool deleted_topics_flush(struct deleted_topics *d, struct failure *failure);

/* store_sync.c */

struct store_sync *store_sync_new(struct ledger *l);
void store_sync_start(struct store_sync *s);
void store_sync_stop(struct store_sync *s); /* saves, and closes the store for a successor */
void store_sync_free(struct store_sync *s);

/* status.c */

void status_publish_metrics(struct ledger *l);

/* Adds the "warnings" that say why a response may be incomplete or old. */
void status_add_warnings(struct ledger *l, json_t *response);
