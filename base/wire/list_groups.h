/* list_groups: ListGroups, versions 0-5. */
#pragma once

#include "base/wire/api.h"

enum {
    LIST_GROUPS_SENT_VERSION =
        1 /* whose request is empty, and which every Kafka from 0.11 on takes */
};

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
bool list_groups_filter_matches(const struct list_groups_request *m, const char *state,
                                const char *type);
MUST_USE bool list_groups_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct list_groups_response *m);
void list_groups_response_encode(const struct list_groups_response *m, int16_t version,
                                 struct buffer *out);
