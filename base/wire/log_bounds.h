/* log_bounds: ListOffsets, versions 1-11, as holdfast asks it: where do these logs start or end? */
#pragma once

#include "base/wire/api.h"
#include "base/wire/partitions.h"

enum {
    LOG_BOUNDS_OLDEST_VERSION = 1,

    /* Timestamps that stand for the two ends. */
    LOG_BOUND_END = -1,
    LOG_BOUND_START = -2,
};

/* Each partition's `offset` is the timestamp to ask for. Uncommitted records count. */
void log_bounds_request_encode(const struct topic_list *m, int16_t version, struct buffer *out);
/* The same as a read_committed consumer asks it: a log ends at its last stable offset. */
void log_bounds_stable_request_encode(const struct topic_list *m, int16_t version,
                                      struct buffer *out);
MUST_USE bool log_bounds_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                         struct topic_list *m);
