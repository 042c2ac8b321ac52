/* group_monitor_internal: what the files of the group monitor share. */
#pragma once

#include <pthread.h>

#include "shadow/groups/group_monitor.h"
#include "shadow/groups/log_cut.h"

enum {
    TOPICS_PER_LOOK = 200 /* a configuration takes over a kilobyte */
};

struct shared_listing {
    struct group_listing listing;
    atomic_size_t references;
    uint64_t reusable_until_ms;
};

struct group_monitor {
    const struct context *env;
    const struct client *client;
    struct ledger *ledger;
    struct executor *rounds;
    struct executor *queries;
    atomic_bool is_running;

    struct group_alarms *alarms; /* this and the next two are those of the thread of the rounds */
    uint64_t round_began_ms;
    uint64_t round_took_ms;

    pthread_mutex_t lock; /* over the rest */
    struct shared_listing *latest;
    json_t *report; /* of the last round, or NULL */
};

/* group_monitor.c. The first reads a listing; the second gives the latest if that is still of use,
 * and else NULL. */
struct shared_listing *shared_listing_read(struct group_monitor *m, const struct client *client,
                                           uint64_t timeout_ms);
struct shared_listing *shared_listing_reuse(struct group_monitor *m);
void shared_listing_release(struct shared_listing *shared);

/* group_alarms.c */
struct group_alarms *group_alarms_new(const struct context *env, struct ledger *ledger);
void group_alarms_free(struct group_alarms *a);

/* Makes a round, and returns the members of the status that come of it. */
MUST_USE json_t *group_alarms_update(struct group_alarms *a, const struct client *client,
                                     const struct group_listing *listing);

/* For an instance that makes no more rounds. */
void group_alarms_clear(struct group_alarms *a);
