/*
 * classic_group: the coordinator's side of JoinGroup (versions 0-9), SyncGroup (0-5), Heartbeat
 * (0-4) and LeaveGroup (0-5), for a coordinator that assigns partitions itself.
 */
#pragma once

#include "base/wire/api.h"

struct join_group_protocol {
    struct slice name;
    struct slice metadata;
};

struct join_group_request {
    struct slice group_id;
    int32_t session_timeout_ms;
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

/* All of a Heartbeat, and all that matters of a follower's SyncGroup, which opens the same way. */
struct heartbeat_request {
    struct slice group_id;
    int32_t generation_id;
    struct slice member_id;
    struct slice group_instance_id;
};

MUST_USE bool heartbeat_request_decode(struct reader *r, int16_t version,
                                       struct heartbeat_request *m);
void heartbeat_response_encode(int16_t error_code, int16_t version, struct buffer *out);

struct sync_group_response {
    int16_t error_code;
    struct slice protocol_type;
    struct slice protocol_name;
    struct slice assignment;
};

void sync_group_response_encode(const struct sync_group_response *m, int16_t version,
                                struct buffer *out);

struct leaving_member {
    struct slice member_id;
    struct slice group_instance_id;
    int16_t error_code;
};

/* Both the request and its answer. Before version 3 there is exactly one member. */
struct leave_group {
    struct slice group_id;
    struct leaving_member *members;
    size_t member_count;
    int16_t error_code;
};

MUST_USE bool leave_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                         struct leave_group *m);
void leave_group_response_encode(const struct leave_group *m, int16_t version, struct buffer *out);
