/* leader_epoch: OffsetForLeaderEpoch, versions 2-4, as a consumer asks it about one partition. */
#pragma once

#include "base/wire/api.h"

enum {
    LEADER_EPOCH_OLDEST_VERSION = 2
};

struct leader_epoch_request {
    struct slice topic;
    int32_t partition;
    int32_t current_leader_epoch;
    int32_t leader_epoch;
};

struct leader_epoch_response {
    int16_t error_code;
    int32_t leader_epoch;
    int64_t end_offset;
};

void leader_epoch_request_encode(const struct leader_epoch_request *m, int16_t version,
                                 struct buffer *out);
MUST_USE bool leader_epoch_response_decode(struct reader *r, struct leader_epoch_response *m);
