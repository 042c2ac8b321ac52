/*
 * rollback: whether a cluster that has kept its id has gone back in time, as it does when its
 * brokers start from an older copy or are formatted anew.
 *
 * A log that ends before its recorded end proves that. A topic that is missing, or has another id,
 * does not: it may have been deleted while holdfast was away. It counts only if no recorded topic
 * is left, or if the cluster's metadata log has gone back too.
 *
 * Threads  One, and never a relay loop. Calls block.
 */
#pragma once

#include "shadow/client/topic_facts.h"
#include "shadow/gate/gate.h"
#include "shadow/ledger/topic_baseline.h"

/* The comparison with the ledger, which takes several rounds while partitions lack leaders. */
struct rollback_check {
    struct topic_baseline_list remaining; /* an end offset is -1 once its partition has passed */
    int64_t metadata_offset;              /* as recorded; or 0 */
    int64_t since_ms; /* Unix time of the start or the last outage; older drift is no sign */
    bool has_compared_topics;
    struct arena arena;
};

struct rollback_round {
    bool has_gone_back;
    struct failure sign; /* of that */
    bool is_other_cluster;
    bool blames_internal_topic; /* so an application's topic may still take its place in `sign` */
    size_t leaderless;          /* partitions that are left for a later round, like the next */
    size_t unanswered;
};

/* Starts afresh with a copy of the records. That comes before any look at the logs, so traffic
 * cannot look like a loss. Both keep `since_ms`, which the caller sets. */
MUST_USE bool rollback_check_begin(struct rollback_check *check, struct gate *gate,
                                   const struct policy_settings *policy, struct failure *failure);
void rollback_check_fini(struct rollback_check *check);

MUST_USE bool rollback_check_run(struct rollback_check *check, const struct client *client,
                                 struct rollback_round *round, struct failure *failure);
