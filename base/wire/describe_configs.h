/* describe_configs: DescribeConfigs, versions 1-4, as holdfast asks it. */
#pragma once

#include "base/wire/api.h"

enum {
    DESCRIBE_CONFIGS_OLDEST_VERSION = 1, /* the first that says where a value comes from */
};

/* Kafka's numbers, here and in the next. */
enum config_owner {
    OWNER_TOPIC = 2,
    OWNER_BROKER = 4,
    OWNER_GROUP = 32,
};

enum config_source {
    SOURCE_TOPIC = 1,
    SOURCE_DYNAMIC_BROKER = 2,
    SOURCE_DYNAMIC_DEFAULT = 3,
    SOURCE_STATIC_BROKER = 4,
    SOURCE_BUILT_IN = 5,
    SOURCE_GROUP = 8,
};

struct config_value {
    struct slice key;
    struct slice value; /* may be null */
    int8_t source;
    struct config_value *synonyms; /* a broker's values at every level, the one in effect first */
    size_t synonym_count;
};

struct config_view {
    struct slice name;
    const char *error; /* Kafka's name for it, or NULL */
    bool is_forbidden;
    struct config_value *values;
    size_t value_count;
};

/* Asks for every key; of brokers, with synonyms. */
void describe_configs_request_encode(enum config_owner owner, const struct config_view *views,
                                     size_t count, int16_t version, struct buffer *out);

/* The views are in the broker's order, which is not the request's. */
MUST_USE bool describe_configs_response_decode(struct reader *r, int16_t version,
                                               struct arena *arena, struct config_view **views,
                                               size_t *count);
