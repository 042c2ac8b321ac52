/*
 * redis_sentinel: asks the Sentinels which Redis is the master.
 *
 * A Sentinel that was cut off goes on naming the old master, which may well believe it too. So all
 * are asked, and the answer with the highest configuration epoch wins.
 *
 * Threads  Calls block. One thread at a time.
 */
#pragma once

#include "base/settings.h"

/* Zeroed at first. It keeps its connections, and remembers the last master. */
struct redis_sentinels {
    struct store_health *health; /* may be NULL */
    struct redis_conn *conns[STORE_ADDRESSES_MAX];
    struct address master;
    int64_t epoch;
    uint32_t answers; /* to the last question */
};

/* Brings `master` up to date. Fails, and leaves it, if no Sentinel names one. */
MUST_USE bool redis_sentinels_ask(struct redis_sentinels *sentinels,
                                  const struct store_settings *settings, struct failure *failure);
void redis_sentinels_fini(struct redis_sentinels *sentinels);
