/*
 * finalized_features: the FinalizedFeaturesEpoch of an ApiVersions response.
 *
 * A KRaft broker puts there the offset up to which it has read the cluster's metadata log. With
 * ZooKeeper it is the version of the features' node. On one cluster neither goes back.
 */
#pragma once

#include "base/wire/api.h"

enum {
    FINALIZED_FEATURES_VERSION = 3 /* of ApiVersions */
};

void finalized_features_request_encode(struct buffer *out);

/* `epoch` is -1 if the response has none. */
MUST_USE bool finalized_features_epoch_decode(struct reader *r, int64_t *epoch);
