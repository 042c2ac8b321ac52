/*
 * state: the inside of the ledger, which its files share.
 *
 * Three threads, so that no kind of waiting holds up another kind of work:
 *   the clerk    keeps the guard lock, and takes hearings and all else that changes records.
 *   the watcher  looks at the cluster, and hands what it saw to the clerk.
 *   the desk     answers operators and saves the audit log. It never waits for the cluster.
 *
 * Memory is the working copy, and the book is its copy in the store.
 *
 * Invariants  Locks are taken in this order: the book's, `memory`, the audit log's.
 *             Relay loops take `memory`, so nobody holds it while waiting for store or cluster.
 *             Only the clerk removes entries of the catalog.
 */
#pragma once

#include <pthread.h>

#include "shadow/ledger/audit.h"
#include "shadow/ledger/catalog.h"
#include "shadow/ledger/errand.h"

struct ledger {
    const struct environment *env;
    const struct topology *topology;
    struct audit *audit;
    struct tallies *tallies;
    struct book *book;
    struct clerk *clerk;
    struct watcher *watcher;
    struct desk *desk;
    bool was_started;
    bool approvals_are_unsaved; /* under the book's lock */

    pthread_mutex_t journal_lock;
    struct journal *journal;

    pthread_mutex_t memory; /* for all that follows */
    bool is_running;
    bool is_loaded; /* from the store, once; it stays so when the store fails later */
    struct catalog catalog;
    json_t *approvals; /* changed only with the book's lock held too */
    json_t *overrides;
    uint8_t id_key[REFUSAL_KEY_SIZE];
    struct failure store_trouble;   /* empty while all is well */
    struct failure cluster_trouble; /* the same */
    int64_t pass_began_at_ms;       /* Unix time since which every topic has been looked at */
};

/* ledger.c */

/* Posts to one of the three threads, unless they are not running. */
MUST_USE bool ledger_post(struct ledger *l, struct mailbox *mailbox, struct task *task,
                          void (*run)(struct task *task));
bool ledger_is_running(struct ledger *l);
bool ledger_not_running(struct failure *failure);
pthread_t ledger_spawn(void *(*run)(void *context), void *context, const char *name);

/* Sets one of the two troubles, or clears it for NULL. Returns whether it began or ended. */
bool ledger_set_trouble(struct ledger *l, struct failure *trouble, const struct failure *now);

/* Writes what the journal lacks. It logs its own failure. */
bool ledger_write_journal(struct ledger *l);

/* The time, with the newest policy. Release the settings when done with it. */
MUST_USE const struct settings *ledger_moment(struct ledger *l, struct moment *m);

/* book.c: loading and saving. */

struct book *book_new(void);
void book_close(struct book *b); /* so that a successor may open the store */
void book_free(struct book *b);

/* Takes the book's lock, whatever it returns, and says whether the store is open and loaded. */
MUST_USE bool book_begin(struct ledger *l, struct failure *failure);

/* Saves all that is unsaved, atomically; even nothing, which proves that the store takes writes.
 * What fails to be saved stays unsaved. */
MUST_USE bool book_commit(struct ledger *l, struct failure *failure);

/* Commits other approvals, which it takes over. On false the old ones are back. */
MUST_USE bool book_commit_approvals(struct ledger *l, json_t *approvals, struct failure *failure);

/* Whether anything is unsaved. A mere rise in the counts of audit lines is only `with_counts`. */
bool book_is_behind(struct ledger *l, bool with_counts);
void book_end(struct ledger *l);

/* Begins, commits if it is behind, and ends. Like the others, it logs when the store goes down. */
bool book_catch_up(struct ledger *l, bool with_counts);

/* clerk.c: the guard lock. */

struct turn {
    struct task task;
    struct ledger *ledger;
    struct turn *next;
    uint64_t deadline_ms;

    /* One of these is called, once. `take` runs on the clerk's thread with the guard lock, and
     * returns whether it keeps that until clerk_release. */
    bool (*take)(struct turn *turn);
    void (*refuse)(struct turn *turn, const struct failure *failure);
};

struct clerk *clerk_new(struct ledger *l);
void clerk_start(struct clerk *c);
void clerk_stop(struct clerk *c);
void clerk_free(struct clerk *c);
void clerk_queue(struct ledger *l, struct turn *turn);
struct mailbox *clerk_mailbox(struct clerk *c);

/* Only on the clerk's thread. */
bool clerk_is_held_by(const struct clerk *c, const struct turn *turn);
void clerk_release(struct clerk *c, const struct turn *turn);

/* evidence.c: fills in a hearing's two views. */
MUST_USE bool evidence_gather(struct ledger *l, struct hearing *h);

/* watcher.c */

struct watcher *watcher_new(struct ledger *l);
void watcher_start(struct watcher *w);
void watcher_stop(struct watcher *w);
void watcher_free(struct watcher *w);
void watcher_hurry(struct watcher *w);

/* `done` is called, on any thread, once every topic has been looked at afresh or that has failed.
 */
struct scan_wait {
    struct task task;
    struct watcher *watcher;
    struct scan_wait *next;
    void (*done)(struct scan_wait *wait);
};

void watcher_await_scan(struct watcher *w, struct scan_wait *wait);

/* desk.c */

struct desk *desk_new(struct ledger *l);
void desk_start(struct desk *d);
void desk_stop(struct desk *d);
void desk_free(struct desk *d);
struct mailbox *desk_mailbox(struct desk *d);

/* status.c */

void status_publish_metrics(struct ledger *l);

/* Adds the "warnings" that say why an answer may be incomplete or old. */
void status_add_warnings(struct ledger *l, json_t *answer);
