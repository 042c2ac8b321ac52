/*
 * persist_internal: what the files share that keep the ledger's copy in the store.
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
 * Threads  All of this needs the persist lock.
 */
#pragma once

#include "shadow/ledger/ledger_internal.h"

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

/* persist.c */

struct slice persist_key(char key[PERSIST_KEY_SIZE], int64_t revision, const char *kind,
                         const char *name);

/* Closes the store and says why. Returns false. */
bool persist_fail(struct ledger *l, const struct failure *failure);

/* persist_read.c: brings memory and the version up to date. */
MUST_USE bool persist_read(struct ledger *l, struct failure *failure);

/* persist_write.c: one try at committing what is unsaved, with at most `most` topics. */
MUST_USE enum store_result persist_write(struct ledger *l, size_t most, struct failure *failure);
