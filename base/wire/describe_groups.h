/*
 * describe_groups: what it takes to add groups to a broker's answers to DescribeGroups (versions
 * 0-6), ListGroups (0-5) and ConsumerGroupDescribe (0-1).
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

/* An empty filter lets everything through. */
struct list_groups_request {
    struct slice *states_filter;
    size_t state_count;
    struct slice *types_filter;
    size_t type_count;
};

struct listed_group {
    struct slice group_id;
    struct slice protocol_type;
    struct slice group_state;
    struct slice group_type;
};

struct list_groups_response {
    int32_t throttle_time_ms;
    int16_t error_code;
    struct listed_group *groups;
    size_t group_count;
};

MUST_USE bool list_groups_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                         struct list_groups_request *m);
bool list_groups_wants(const struct list_groups_request *m, const char *state, const char *type);
MUST_USE bool list_groups_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct list_groups_response *m);
void list_groups_response_encode(const struct list_groups_response *m, int16_t version,
                                 struct buffer *out);

/* One group of a ConsumerGroupDescribe answer. Only its error may be changed. */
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
