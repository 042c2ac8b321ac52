/*
 * group_monitor: compares the committed offsets of plain consumer groups with their topics' logs.
 *
 *     group_monitor  the thread, and the listing of all groups that the other two share
 *     group_alarms   in rounds: warns before retention overtakes a group, and when it has
 *     cutoff_query   for the guard: which groups a deletion would cut off
 *
 * Of the instances that share a store, only the one that scans the cluster makes rounds. Any of
 * them answers the guard, on a thread of its own, so that no round delays a refusal.
 *
 * Limits   A pause after a round is at least nine times as long as the round. A listing is used
 *          again for twenty times as long as it took, so no rate of refusals adds more than that.
 *          A query ends four seconds after it was made, or five later if a leader hangs.
 * Threads  Any, but for the start and the stop.
 */
#pragma once

#include <jansson.h>

#include "base/executor.h"
#include "shadow/ledger/ledger.h"

struct group_monitor *group_monitor_new(const struct context *env, const struct client *client,
                                        struct ledger *ledger);
void group_monitor_start(struct group_monitor *m);

/* Call when no query is left. It is prompt if the client has been stopped. */
void group_monitor_stop(struct group_monitor *m);
void group_monitor_free(struct group_monitor *m);

/* The "consumers" section of the status. */
MUST_USE json_t *group_monitor_status(struct group_monitor *m);

/* False for a queue's mirror, and for a group in consumers.ignore. */
bool group_monitor_watches(const struct settings *settings, struct slice group);

/* What a change would delete of one topic. */
struct deletion {
    const char *topic;
    const struct config *retention; /* the configuration that it would have; or NULL, and then: */
    int32_t partition;              /* or NO_PARTITION for all */
    int64_t offset;                 /* records below it would go; -1 for all */
    size_t tag;                     /* the caller's */
};

struct cutoff {
    const struct deletion *deletion;
    const char *group;
    uint64_t records;
};

enum {
    CUTOFFS_MAX = 1000
};

/* The caller owns this and the deletions, and leaves both alone until `done`. */
struct cutoff_query {
    const struct deletion *deletions;
    size_t deletion_count;
    void (*done)(struct cutoff_query *query);

    struct arena arena;     /* holds the result; the caller frees it */
    struct cutoff *cutoffs; /* the largest, which come first */
    size_t cutoff_count;
    bool is_incomplete; /* some group or partition could not be looked at */

    struct executor_call call;
    struct group_monitor *monitor;
    uint64_t deadline_ms;
};

/* `done` runs on the thread of `reply_to`, or at once if the monitor is not running. */
void group_monitor_find_cutoffs(struct group_monitor *m, struct cutoff_query *query,
                                struct mailbox *reply_to);
