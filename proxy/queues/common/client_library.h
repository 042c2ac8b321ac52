/*
 * client_library: what is known of the way in which a worker's Kafka library behaves. Pure.
 *
 * The protocol does not say whether a commit follows its job, or whether silence means death. A
 * library that is not known here gets the cautious answer to each, which is false.
 */
#pragma once

#include <stdbool.h>

#include "base/slice.h"

struct client_library {
    bool commits_after_jobs;     /* its auto-commit never covers a job that is running */
    bool heartbeats_during_jobs; /* from a thread of its own */
    bool drops_revoked_records;  /* those that it has fetched, and the application has not polled */
    bool outlives_join_error;    /* it reports any, and joins again */
    bool stops_on_fetch_error;   /* for good, unless Kafka calls it retriable */
    bool has_all_codecs;         /* others come with gzip alone */
    bool is_shown_few_lanes;     /* see shown_lanes.h; it commits on a connection of its own */
    bool asks_brokers_in_turn;   /* as a share consumer */
};

/* `software` is from ApiVersions, and `assignor` the first protocol of a JoinGroup. Either may be
 * empty. */
struct client_library client_library_of(struct slice software, struct slice assignor);
