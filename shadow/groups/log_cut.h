/*
 * log_cut: where a deletion would cut a topic's logs, and what a group would lose by it.
 *
 * A count is of offsets, so it includes transactions' markers and what compaction has removed.
 *
 * Threads  Any but a relay loop. Only log_cuts_locate asks the cluster.
 */
#pragma once

#include "shadow/client/group_listing.h"
#include "shadow/client/topic_facts.h"

enum {
    CUT_UNKNOWN = -1,
    FORECAST_MARGIN = 5, /* a record is at risk in the last fifth of its retention */
};

struct log_cut {
    const struct topic_snapshot *topic; /* with its offsets */
    struct listed_offsets groups;       /* in that topic */
    int64_t *below;                     /* by partition: the first offset that stays, or unknown */

    /* What log_cuts_locate goes by. Either may be CONFIG_UNLIMITED. */
    int64_t kept_ms;
    int64_t kept_bytes;

    /* A forecast raises alerts, so it leaves out a group that is one offset from a log's end. That
     * is where most consumers of transactions rest, before the last one's marker. */
    bool is_forecast;
};

/* A cut that takes nothing yet. */
struct log_cut log_cut_of(const struct topic_snapshot *topic, const struct group_listing *listing,
                          bool is_forecast, struct arena *arena);

/* Makes it the cut of this configuration, or for a forecast of four fifths of its retention. */
void log_cut_set_retention(struct log_cut *cut, const struct config *config);

/* Raises `below` to where the retention reaches, in the partitions where some group is behind. That
 * takes a ListOffsets and a DescribeLogDirs for each leader and 2,000 partitions. */
void log_cuts_locate(const struct client *client, const struct cluster_snapshot *cluster,
                     struct log_cut *cuts, size_t count, int64_t unix_ms);

/* The first offset that stays if a log of `bytes` is cut to the cut's size, taking its records to
 * be of one size. `bytes` is negative if the broker would not tell. */
int64_t log_cut_by_size(const struct log_cut *cut, const struct partition_facts *log,
                        int64_t bytes);

/* What one group has not read of a topic. */
struct unread_records {
    uint64_t cut_off;   /* in the log now, and below the cut */
    uint64_t overtaken; /* already below the log's start */
    uint64_t stuck_at;  /* a digest of the group's offsets that are below a log's start */
    bool is_incomplete; /* something of a partition is not known */
};

struct unread_records log_cut_count(const struct log_cut *cut, struct listed_offsets group);
