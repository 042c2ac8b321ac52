/* join_group: JoinGroup, versions 0-9, for a coordinator that assigns partitions itself. */
#pragma once

#include "base/wire/api.h"

struct join_group_protocol {
    struct slice name;
    struct slice metadata;
};

struct join_group_request {
    struct slice group_id;
    int32_t session_timeout_ms;
    int32_t rebalance_timeout_ms;
    struct slice member_id;
    struct slice group_instance_id;
    struct slice protocol_type;
    struct join_group_protocol *protocols;
    size_t protocol_count;
};

/* Lists no members, as for any member that is not the leader. */
struct join_group_response {
    int16_t error_code;
    int32_t generation_id;
    struct slice protocol_type;
    struct slice protocol_name;
    struct slice leader;
    struct slice member_id;
};

MUST_USE bool join_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                        struct join_group_request *m);
void join_group_response_encode(const struct join_group_response *m, int16_t version,
                                struct buffer *out);
