/*
 * describe_groups: DescribeGroups, versions 0-6, as far as adding groups to a broker's response
 * needs.
 */
#pragma once

#include "base/wire/api.h"

enum {
    DESCRIBE_GROUPS_OPERATIONS_VERSION = 3,
    /* From the next, a share group or a missing one is an error that lists no operations. */
    DESCRIBE_GROUPS_ANY_KIND_VERSION = 5,
};

struct described_member {
    struct slice member_id;
    struct slice group_instance_id;
    struct slice client_id;
    struct slice client_host;
    struct slice member_metadata;
    struct slice member_assignment;
};

struct described_group {
    int16_t error_code;
    struct slice error_message;
    struct slice group_id;
    struct slice group_state;
    struct slice protocol_type;
    struct slice protocol_data;
    struct described_member *members;
    size_t member_count;
    int32_t authorized_operations;
};

struct describe_groups_response {
    int32_t throttle_time_ms;
    struct described_group *groups;
    size_t group_count;
};

void describe_groups_request_encode(const struct slice *groups, size_t count, int16_t version,
                                    struct buffer *out);
MUST_USE bool describe_groups_response_decode(struct reader *r, int16_t version,
                                              struct arena *arena,
                                              struct describe_groups_response *m);
void describe_groups_response_encode(const struct describe_groups_response *m, int16_t version,
                                     struct buffer *out);
