/* leave_group: LeaveGroup, versions 0-5, and the heartbeats that leave newer kinds of group. */
#pragma once

#include "base/wire/api.h"

/* Serving a client. */

struct leaving_member {
    struct slice member_id;
    struct slice group_instance_id;
    int16_t error_code;
};

/* Both the request and its response. Before version 3 there is exactly one member. */
struct leave_group {
    struct slice group_id;
    struct leaving_member *members;
    size_t member_count;
    int16_t error_code;
};

MUST_USE bool leave_group_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                         struct leave_group *m);
void leave_group_response_encode(const struct leave_group *m, int16_t version, struct buffer *out);

/* Sending as a client. */

/* A request by which a member leaves: LeaveGroup, or the heartbeat of a consumer, share or streams
 * group. */
int16_t member_leave_version(enum api_key key);
void member_leave_encode(enum api_key key, struct slice group_id, struct slice member_id,
                         struct buffer *out);
MUST_USE bool member_leave_response_decode(struct reader *r, enum api_key key, int16_t *error_code);
