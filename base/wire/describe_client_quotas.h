/* describe_client_quotas: DescribeClientQuotas, with which holdfast asks for all quotas. */
#pragma once

#include "base/wire/api.h"

struct quota_entity {
    struct slice entity_type; /* "user", "client-id" or "ip" */
    struct slice entity_name; /* null for the default */
};

struct quota_value {
    struct slice key;
    int64_t value; /* the bits of a double */
};

struct quota_entry {
    struct quota_entity *entity;
    size_t entity_count;
    struct quota_value *values;
    size_t value_count;
};

struct describe_client_quotas_response {
    int16_t error_code;
    struct quota_entry *entries;
    size_t entry_count;
};

void describe_client_quotas_all_encode(int16_t version, struct buffer *out);
MUST_USE bool describe_client_quotas_response_decode(struct reader *r, int16_t version,
                                                     struct arena *arena,
                                                     struct describe_client_quotas_response *m);
