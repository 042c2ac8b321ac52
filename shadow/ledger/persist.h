/*
 * persist: the ledger's copy in the store.
 *
 * It is all one namespace, so that an approval is spent and audited in one commit. Every instance
 * commits to it on the version that it last read, and reads again if another came first. A commit
 * that has more than audit lines is a revision, and its keys start with its number:
 *
 *     r/NUMBER/topic/NAME, r/NUMBER/{cluster,locks,permits}    deleted when next written
 *     r/NUMBER/~head                                           deleted PERSIST_HEADS revisions on
 *
 * So the keys after an instance's last head are just what it has not seen, at any size of ledger.
 * Each head has a random stamp. An instance that misses its own is in doubt: the store was wiped
 * or rolled back, or it was away for long. It then reads everything, and writes back what it
 * knows better.
 *
 * Threads  Any, between persist_begin and persist_end, unless a function says otherwise.
 */
#pragma once

#include <pthread.h>

#include "shadow/ledger/ledger.h"

enum {
    PERSIST_FORMAT = 1,
    PERSIST_HEADS = 1024,
    PERSIST_KEY_SIZE = 288, /* with the longest name of a topic */
};

#define PERSIST_REVISIONS "r/"
#define PERSIST_TOPIC "topic/"
#define PERSIST_CLUSTER "cluster"
#define PERSIST_LOCKS "locks"
#define PERSIST_PERMITS "permits"
#define PERSIST_HEAD "~head"
#define PERSIST_AUDIT_KEY slice_of("~audit") /* where the audit log ends; the last key of all */

struct persist {
    pthread_mutex_t lock;
    pthread_cond_t tried;
    bool was_tried;      /* to open the store */
    struct store *store; /* NULL after a failure */
    struct failure failure;
    struct store_version version;
    bool is_current;     /* as of `version` */
    bool is_lost;        /* everything must be read */
    bool is_verified;    /* the audit lines in memory, against this store */
    uint64_t calm_at_ms; /* until then, others may be writing back what the store lost */

    /* Of the newest head. */
    int64_t revision;
    int64_t stamp;
    int64_t born_at_ms; /* of the ledger; 0 before its first commit */
    int64_t cluster_revision;
    int64_t permits_revision;
    int64_t locks_revision;
};

void persist_init(struct ledger *l);
void persist_close(struct persist *p);
void persist_fini(struct persist *p);

/* Opens and loads the store, unless it is open. Like the others, it logs when the store fails.
 * It takes the persist lock itself. */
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
    /* May be NULL. It need not put the approvals back: persist_commit does. */
    void (*undo)(struct ledger *l, struct persist_edit *edit);
};

/* On false the edit is undone, though a commit that the store left unanswered may yet show up. */
MUST_USE bool persist_commit(struct ledger *l, struct persist_edit *edit, struct failure *failure);

/* Both take and release the persist lock, and the first saves between. */
bool persist_catch_up(struct ledger *l);
bool persist_follow(struct ledger *l);

struct slice persist_key(char key[PERSIST_KEY_SIZE], int64_t revision, const char *kind,
                         const char *name);

/* Closes the store and says why. Returns false. */
bool persist_fail(struct ledger *l, const struct failure *failure);

/* persist_read.c: brings memory and the version up to date. */
MUST_USE bool persist_read(struct ledger *l, struct failure *failure);

/* persist_write.c: one try at committing what is unsaved, with at most `most` topics. */
MUST_USE enum store_result persist_write(struct ledger *l, size_t most, struct failure *failure);
