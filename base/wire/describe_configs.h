/* describe_configs: DescribeConfigs, versions 1-4, as holdfast asks it. */
#pragma once

#include "base/wire/api.h"
#include "shadow/client/topology.h"

enum {
    DESCRIBE_CONFIGS_OLDEST_VERSION = 1, /* the first that says where a value comes from */
};

/* Asks for every key; of brokers, with synonyms. */
void describe_configs_request_encode(enum config_owner owner, const struct config_view *views,
                                     size_t count, int16_t version, struct buffer *out);

/* The views are in the broker's order, which is not the request's. */
MUST_USE bool describe_configs_response_decode(struct reader *r, int16_t version,
                                               struct arena *arena, struct config_view **views,
                                               size_t *count);
