/* consumer_group_describe: ConsumerGroupDescribe, versions 0-1. */
#pragma once

#include "base/wire/api.h"

/* One group of a ConsumerGroupDescribe response. Only its error may be changed. */
struct consumer_group_summary {
    int16_t error_code;
    struct slice error_message;
    struct slice group_id;
    size_t member_count;
    struct slice rest; /* all that follows the id, in its wire form */
};

struct consumer_group_describe_response {
    int32_t throttle_time_ms;
    struct consumer_group_summary *groups;
    size_t group_count;
};

MUST_USE bool consumer_group_describe_response_decode(struct reader *r, int16_t version,
                                                      struct arena *arena,
                                                      struct consumer_group_describe_response *m);
void consumer_group_describe_response_encode(const struct consumer_group_describe_response *m,
                                             int16_t version, struct buffer *out);

/* ConsumerGroupDescribe, ShareGroupDescribe or StreamsGroupDescribe, about one group. Their first
 * versions have the same request, and their responses begin alike. */
void group_state_probe_encode(struct slice group, struct buffer *out);
MUST_USE bool group_state_probe_decode(struct reader *r, int16_t *error_code, struct slice *state);
