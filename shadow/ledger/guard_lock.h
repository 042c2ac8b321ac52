/*
 * guard_lock: the locks under which all instances judge guarded changes.
 *
 * A lock covers some topics, or the whole cluster. The store has one list of every instance's
 * locks, in the order in which they were asked for. A lock is held once it is in that list behind
 * no other that covers one of its topics. So changes to different topics do not wait for each
 * other, and changes to the same topic take turns across instances.
 *
 * The list is part of the ledger, so the commit that spends an approval, or says that a change is
 * about to be forwarded, lands only while its writer still has the lock. That fences a holder that
 * was paused or cut off.
 *
 * Kafka cannot fence the change itself. So once its holder has said that it is forwarding, a lock
 * outlasts that holder's silence by a minute, of which the holder may use only the first
 * CHANGE_TXN_FORWARD_MS to send. Each instance times a silence on its own monotonic clock, from
 * when it first saw the lock, so no step of any clock shortens it.
 *
 * Limits   A lock on more than LOCK_TOPICS_MAX topics covers the whole cluster. An instance has
 *          locks on 4,096 topics in the list; its further ones wait outside.
 * Threads  All but lock_scope_of need the persist lock. A change to the list takes
 *          effect with the ledger's next commit.
 */
#pragma once

#include <jansson.h>

#include "shadow/ledger/ledger.h"

enum {
    LOCK_TOPICS_MAX = 1024
};

struct lock_scope {
    bool is_cluster;
    int64_t *topics; /* sorted digests of their names */
    size_t topic_count;
};

struct lock_scope lock_scope_of(const char *const *topics, size_t count, struct arena *arena);

/* Zeroed, but for the first two. */
struct guard_locks {
    const struct context *env;
    bool is_shared;
    struct guard_lock *list; /* by token, and in order */
    size_t own_size;
    uint64_t beat_at_ms;
    bool is_unsaved;
};

void guard_locks_fini(struct guard_locks *locks);

/* This instance's own locks, each known by its token. */

/* Copies the scope. Returns 0 if this instance has no room in the list for now. */
int64_t guard_lock_request(struct guard_locks *locks, const struct lock_scope *scope);

/* Takes a lock that the store has, if no earlier one is in its way. Else it says which is. */
MUST_USE bool guard_lock_take(struct guard_locks *locks, int64_t token, struct failure *failure);

MUST_USE bool guard_lock_check(const struct guard_locks *locks, int64_t token,
                               struct failure *failure);

/* Setting it also gives the holder its whole time again. */
void guard_lock_set_forwarding(struct guard_locks *locks, int64_t token, bool is_forwarding);

/* Takes a token that is 0 or lost. */
void guard_lock_release(struct guard_locks *locks, int64_t token);

/* Every instance's locks. */

/* Whether a change to that topic, or with NULL to the whole cluster, may be on its way. */
bool guard_locks_are_forwarding(const struct guard_locks *locks, const char *topic);
bool guard_locks_hold_cluster(const struct guard_locks *locks); /* for this instance */

/* Whether a save that can wait should give way to another instance's change. */
bool guard_locks_want_quiet(const struct guard_locks *locks);

/* Shows that this instance is alive, and drops the locks whose time is up. */
void guard_locks_tick(struct guard_locks *locks);

/* The store's copy. */

/* `stored` is NULL if the store has no list. With `in_doubt` it may have been rolled back. */
void guard_locks_read(struct guard_locks *locks, const json_t *stored, bool in_doubt);

/* After a new connection, across which a rollback may have undone a lock's passing to another. */
void guard_locks_drop_judging(struct guard_locks *locks);

MUST_USE json_t *guard_locks_write(const struct guard_locks *locks);
void guard_locks_note_saved(struct guard_locks *locks);
