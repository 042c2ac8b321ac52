/*
 * health: what a process's handles on the store share: how the last calls went, when to try Redis
 * again, and which Redis is the master.
 *
 * Once the Sentinels name another master, a handle on the old one only fails: a master that was cut
 * off and replaced goes on taking writes, and later forgets them. A call that is waiting for the
 * old one ends too, so that what this process knows reaches the new one before others act on that.
 *
 * Limits   After a failed attempt to connect, the next waits 50 ms, doubling to about a second.
 * Threads  Any.
 */
#pragma once

#include "shadow/store/store.h"

struct health_report {
    bool is_up;                  /* the last call worked */
    struct failure cause;        /* of the last that did not */
    struct failure commit_cause; /* empty, unless the last commit failed, and in the last minute */
    char id[64];                 /* of the store that was last opened */
    struct address master;       /* unset until Sentinels name one */
};

struct store_health *store_health_new(struct metrics *metrics);
void store_health_free(struct store_health *health);

struct health_report store_health_report(struct store_health *health);

/* Returns whether that is news. */
bool store_health_set_master(struct store_health *health, const struct address *master);

/* The process is stopping. From now on no call waits more than two seconds for a reply, and once
 * one has, the rest hardly wait at all. */
void store_health_hurry(struct store_health *health);

/* The rest is for shadow/store. */

/* Whether to go on waiting for `server`, which is NULL for a Sentinel. Takes a NULL `health`. */
MUST_USE bool health_waits_on(struct store_health *health, const struct address *server,
                              uint64_t waited_ms, struct failure *failure);

/* These take a handle without a health, too. */
MUST_USE bool health_allows(const struct store *store, struct failure *failure);
/* Every call to the backend ends here. What a replaced master said counts for nothing. */
enum store_result health_conclude_call(const struct store *store, enum store_result result,
                                       struct failure *failure);
void health_note_commit(const struct store *store, enum store_result result, uint64_t duration_us,
                        const struct failure *failure);
