/* probes: requests that holdfast sends only to learn a client's rights, or what a broker has. */
#pragma once

#include "base/wire/api.h"

enum {
    FEATURES_PROBE_VERSION = 3
};

/* DescribeCluster v0, asking for the authorised operations. */
void cluster_probe_encode(struct buffer *out);
MUST_USE bool cluster_probe_decode(struct reader *r, int16_t *error_code, int32_t *operations);

/* Heartbeat v0, from a member that the group does not have. */
void group_probe_encode(struct slice group, struct slice member_id, struct buffer *out);
MUST_USE bool group_probe_decode(struct reader *r, int16_t *error_code);

/* ConsumerGroupDescribe, ShareGroupDescribe or StreamsGroupDescribe, about one group. Their first
 * versions ask alike, and their answers begin alike. */
void state_probe_encode(struct slice group, struct buffer *out);
MUST_USE bool state_probe_decode(struct reader *r, int16_t *error_code, struct slice *state);

/* ApiVersions, at the first version whose answer lists features. */
void features_probe_encode(struct buffer *out);
