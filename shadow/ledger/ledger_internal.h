/*
 * ledger_internal: the inside of the ledger, which its files share.
 *
 * Several threads, so that no kind of waiting holds up another kind of work:
 *   ledger-locks    (guard_lock_thread.c) gets guard locks, and runs transactions and all else
 *                   that changes records. Up to eight ledger-lookup threads gather its facts.
 *   ledger-scanner  looks at the cluster, and hands what it saw to the lock thread.
 *   ledger-command  runs operators' commands. It never waits for the cluster.
 *   ledger-sync     (store_sync.c) follows the store, and saves what nobody waits for.
 *   ledger-deleted  keeps the records of deleted topics in the cluster.
 *   ledger-audit    copies the audit log to its topic.
 *
 * Memory is the working copy. persist.c keeps its copy in the store, which other instances may
 * write as well.
 *
 * Invariants  Locks are taken in this order: the persist lock, `memory`, the audit log's.
 *             Relay loops take `memory`, so nobody holds it while waiting for store or cluster.
 *             While this instance has a lock on the whole cluster, only the lock thread removes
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
#include "shadow/ledger/persist.h"
#include "shadow/ledger/recovery.h"

/* A wait for something that one of the threads does. */
struct ledger_wait {
    /* Called once, on any thread, with `ok` set. If that is false, `failure` says why. */
    void (*done)(struct ledger_wait *wait);
    bool ok;
    struct failure failure;
    struct change_txn *txn; /* whose step this is; or NULL */

    /* For a guard lock. If it is granted, `done` runs on the lock thread, and has that lock. */
    struct lock_scope scope;
    /* It takes no lock, and needs only a moment at which no change to the whole cluster is on its
     * way. It goes ahead if the store is down. */
    bool only_looks;
    int64_t token;   /* of its lock; 0 while it has none */
    bool is_overdue; /* it was refused for having waited too long */

    /* For the topic of deleted topics: those to write there before their deletion; or NULL. */
    const struct view *doomed;

    struct ledger *ledger;
    struct wait_queue *queue;
    uint64_t queued_at_ms;
    struct task task;
    struct completion completion; /* for ledger_block */
    struct ledger_wait *prev;
    struct ledger_wait *next;
};

/* Only the executor's thread touches the list. */
struct wait_queue {
    struct executor *executor;
    struct ledger_wait *first;
};

struct lookups {
    struct ledger_wait *first;
    size_t running;
    struct lookup_batch *batches; /* one for each thread that has been needed */
};

struct ledger {
    const struct context *env;
    const struct client *client;
    struct audit *audit;
    struct produce_counters *counters;
    struct persist persist;
    struct guard_locks locks; /* under the persist lock */

    struct wait_queue lock_waits; /* this and the next four are the lock thread's */
    struct wait_queue reserving;  /* transactions that wait for its next commit */
    struct wait_queue closing;
    struct lookups lookups;
    bool has_released_lock;       /* within its last tick */
    struct wait_queue scan_waits; /* each ends with a scan that began after it, or its failure */
    struct scanner *scanner;
    struct wait_queue deleted_waits;
    struct deleted_topics *deleted_topics;
    struct wait_queue commands;
    struct executor *sync_executor;
    struct store_sync *store_sync;
    struct executor *audit_topic_executor;
    struct audit_topic *audit_topic;

    struct metric *too_many_approvals;
    struct metric *too_many_overrides;
    bool is_shared; /* the store */

    pthread_mutex_t override_log_lock;
    char *override_log_path;

    atomic_bool is_running;
    atomic_bool is_loaded; /* from the store, once; it stays so when the store fails later */
    atomic_bool knows_deleted_topics; /* those that the cluster has records of */
    atomic_bool is_blind;             /* its last quick scan of the cluster failed */

    pthread_mutex_t memory; /* for all that follows */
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
    struct failure deleted_topics_trouble;
    struct failure audit_topic_trouble;

    struct gate_restrictions gate;

    /* With a shared store. */
    char scanner_id[INSTANCE_ID_SIZE]; /* who has the scanner's lease; may be empty */
    uint64_t watches_until_ms;         /* if that is this instance; else 0 */
};

/* ledger.c */

/* Any thread may. The wait fails at once if the ledger is not running. */
void ledger_await(struct ledger *l, struct wait_queue *queue, struct ledger_wait *wait,
                  void (*done)(struct ledger_wait *wait));

/* The same for a thread that may block. Returns `ok`. If the wait has a `done`, that must end by
 * calling ledger_unblock. */
bool ledger_block(struct ledger *l, struct wait_queue *queue, struct ledger_wait *wait);
void ledger_unblock(struct ledger_wait *wait);

/* These end one wait, or a whole list. `failure` is NULL for success. */
void ledger_wait_end(struct ledger_wait *wait, const struct failure *failure);
void ledger_waits_end(struct ledger_wait **list, const struct failure *failure);

bool ledger_is_watching(const struct ledger *l); /* with `memory` */

/* Sets one of the troubles, or clears it for NULL. Returns whether it began or ended. */
bool ledger_set_trouble(struct ledger *l, struct failure *trouble, const struct failure *now);

/* Writes what the override log lacks. It logs its own failure. */
bool ledger_flush_override_log(struct ledger *l);

/* The first takes `memory`, and returns the time and the newest policy until the second. */
MUST_USE struct moment ledger_enter(struct ledger *l);
void ledger_leave(struct ledger *l, const struct moment *m);

/* Each thread's _new makes its executor, which ledger.c starts, stops and frees. */

/* guard_lock_thread.c. The release is only for that thread, like all of the next two files. */
struct executor *lock_thread_new(struct ledger *l);
void lock_thread_release(struct ledger *l, int64_t token);

/* change_txn.c: reserves and closes the transactions that wait for that. */
void change_txns_commit(struct ledger *l);

/* change_lookups.c */
void lookups_fini(struct lookups *lookups);
void lookups_add(struct ledger *l, struct ledger_wait *wait); /* may end it at once */
void lookups_start(struct ledger *l); /* for those added, as far as there is room */

/* change_facts.c: fills in a transaction's two views. */
MUST_USE bool change_facts_gather(struct ledger *l, struct change_txn *txn,
                                  struct failure *failure);

/* Reads the topics' partitions and configuration. It reads the brokers' too if that is wanted, or
 * if the topics show that the ledger's is out of date. */
MUST_USE bool ledger_look(struct ledger *l, const char *const *names, size_t count,
                          bool wants_brokers, struct cluster_look *look, struct arena *arena,
                          struct failure *failure);

/* scanner.c. The caller frees it. */
struct scanner *scanner_new(struct ledger *l);
void scanner_hurry(struct ledger *l);

/* deleted_topics.c */
struct deleted_topics *deleted_topics_new(struct ledger *l);
void deleted_topics_free(struct deleted_topics *d);

/* audit_topic.c */
struct audit_topic *audit_topic_new(struct ledger *l);
void audit_topic_free(struct audit_topic *a);

/* store_sync.c. The caller frees it. Its stop saves, and closes the store for a successor. */
struct store_sync *store_sync_new(struct ledger *l);

/* status.c */

void status_publish_metrics(struct ledger *l);

/* Adds the "warnings" that say why a response may be incomplete or old. */
void status_add_warnings(struct ledger *l, json_t *response);
