/* probes: version 0 of two requests that holdfast sends only to learn a client's rights. */
#pragma once

#include "proxy/wire/api.h"

/* DescribeCluster, asking for the authorised operations. */
void cluster_probe_encode(struct buffer *out);
MUST_USE bool cluster_probe_decode(struct reader *r, int16_t *error_code, int32_t *operations);

/* Heartbeat, from a member that the group does not have. */
void group_probe_encode(struct slice group, struct slice member_id, struct buffer *out);
MUST_USE bool group_probe_decode(struct reader *r, int16_t *error_code);
