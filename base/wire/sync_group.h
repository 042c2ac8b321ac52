/* sync_group: SyncGroup, versions 0-5. heartbeat_request_decode reads a follower's request. */
#pragma once

#include "base/wire/heartbeat.h"

struct sync_group_response {
    int16_t error_code;
    struct slice protocol_type;
    struct slice protocol_name;
    struct slice assignment;
};

void sync_group_response_encode(const struct sync_group_response *m, int16_t version,
                                struct buffer *out);
