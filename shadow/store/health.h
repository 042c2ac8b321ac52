/*
 * health: what a process's handles on the store share: how the last calls went, when to try Redis
 * again, and which Redis is the master.
 *
 * Once the Sentinels name another master, a handle on the old one only fails: a master that was cut
 * off and replaced goes on taking writes, and later forgets them.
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

/* The rest is for store.c. */

MUST_USE struct store *health_open_redis(struct store_health *health,
                                         const struct store_settings *settings,
                                         struct failure *failure);

/* `store` is NULL if it could not be opened. */
void health_note_open(struct store_health *health, struct store *store,
                      const struct failure *failure);

/* These take a handle without a health, too. */
MUST_USE bool health_allows(const struct store *store, struct failure *failure);
void health_note_call(const struct store *store, enum store_result result,
                      const struct failure *failure);
void health_note_commit(const struct store *store, enum store_result result, uint64_t duration_us,
                        const struct failure *failure);
