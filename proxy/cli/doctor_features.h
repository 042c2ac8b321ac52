/* doctor_features: which of holdfast's features a cluster gets, and why not the others. */
#pragma once

#include <jansson.h>

#include "shadow/client/client.h"

/* What doctor has found out by other means than the brokers' versions. */
struct cluster_traits {
    bool lacks_topic_ids;
    bool hides_groups; /* holdfast may not describe every group */
};

/* The name of the feature that `queues.share: serve` cannot do without. */
#define FEATURE_SHARE_CONSUMERS "share consumers"

/* An array of {"name", "available"}, with a "cause" where that is false. A feature needs every
 * broker; one that cannot be reached is left out. */
MUST_USE json_t *doctor_features(const struct client *client, const struct settings *settings,
                                 const struct metadata_response *cluster,
                                 struct cluster_traits traits);

void doctor_features_print(const json_t *found);
