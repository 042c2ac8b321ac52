/*
 * topic_lookup: what queues keep asking the cluster about their topics. The queues of a topic share
 * one answer, and all topics share the requests, so those follow brokers and not queues.
 *
 * A topic goes through four stages, and a look-up ends after the last that it needs:
 *
 *     Metadata           one request for all topics
 *     ListOffsets        the start, the end and the last stable offset, from each leader
 *     DescribeConfigs    the retention
 *     ListOffsets        by time, which may be slow, and so holds up no look-up that can do without
 *
 * Invariants  Every request behind an answer is sent after the look-up began, and in that order.
 *             Offsets come from the leaders that the answer's view names.
 *             An error of a topic, or of a broker, shows only in the look-ups that need it.
 * Limits      1,024 topics in a request, and 200 in a DescribeConfigs.
 * Threads     The runner's.
 */
#pragma once

#include "shadow/runner/queue_instance.h"

/* Zeroed, it is unknown. */
struct topic_retention {
    bool is_known;
    bool is_compacted;
    int64_t ms; /* these two are -1 for no limit */
    int64_t bytes;
};

/* Each is -1 if the partition has no leader, or that did not tell. */
struct log_bounds {
    int64_t start;
    int64_t end; /* the high watermark */
    int64_t stable_end;
};

enum {
    RISK_MARGIN = 5 /* work is at risk in the last fifth of its time or room */
};

/*
 * The first member of a larger struct, from job_new(). The job is `ok` if the topic was described
 * as job_describe() would have it. Its `failure` is empty unless that or a later stage failed.
 */
struct topic_lookup {
    struct job job;

    /* The question. */
    size_t partition_count; /* the first so many are of interest; SIZE_MAX for all */
    bool wants_retention;
    bool wants_safe_from; /* these two need the retention */
    bool wants_kept_from;
    int64_t oldest_ms; /* `kept_from` is left out if it cannot be past a record of that time */

    /* The answer. What it points to lasts until `done` returns. */
    struct cluster_view view;        /* of the one topic */
    const struct log_bounds *bounds; /* `partition_count`, cut to what the topic has, is of these */
    bool has_all_bounds;             /* of the partitions that have a leader */
    struct topic_retention retention;
    bool is_retention_forbidden;
    /* For each partition, or NULL if there was no need: the first offset that retention.ms is not
     * near, and the first that it cannot take within RETENTION_NOTICE_MS. Negative for none. */
    const int64_t *safe_from;
    const int64_t *kept_from;
    bool has_retention_facts; /* the retention, and those of the two that were needed */

    struct topic_lookup *next;
};

struct topic_lookups *topic_lookups_new(void);
void topic_lookups_free(struct topic_lookups *lookups);

/* As job_run(). The name is copied. One that Kafka does not allow is that of an absent topic. */
void topic_lookup_run(struct topic_lookup *lookup, const char *topic,
                      void (*done)(struct job *job));
