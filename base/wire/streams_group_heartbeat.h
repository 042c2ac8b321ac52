/* streams_group_heartbeat: StreamsGroupHeartbeat, versions 0-1, as far as refusing it needs. */
#pragma once

#include "base/wire/api.h"

/* The request, as far as its member. */
struct streams_group_heartbeat_head {
    struct slice group_id;
    struct slice member_id;
    int32_t member_epoch;
};

MUST_USE bool streams_group_heartbeat_head_decode(struct reader *r,
                                                  struct streams_group_heartbeat_head *m);
void streams_group_heartbeat_refusal_encode(int16_t error_code, struct slice message,
                                            int16_t version, struct buffer *out);
