/*
 * describe_cluster: DescribeCluster as holdfast sends it. addresses.h rewrites relayed responses.
 */
#pragma once

#include "base/wire/api.h"

/* Version 0, asking for the authorised operations. */
void describe_cluster_probe_encode(struct buffer *out);
MUST_USE bool describe_cluster_probe_decode(struct reader *r, int16_t *error_code,
                                            int32_t *operations);
