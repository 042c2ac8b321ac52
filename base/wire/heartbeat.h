/* heartbeat: Heartbeat, versions 0-4. */
#pragma once

#include "base/wire/api.h"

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

/* Writes the fields that open a Heartbeat, SyncGroup or LeaveGroup response. */
struct writer heartbeat_response_start(enum api_key key, int16_t version, int16_t error_code,
                                       struct buffer *out);

/* Version 0, from a member that the group lacks. The error shows whether the sender may read the
 * group. */
void heartbeat_probe_encode(struct slice group, struct slice member_id, struct buffer *out);
MUST_USE bool heartbeat_probe_decode(struct reader *r, int16_t *error_code);
