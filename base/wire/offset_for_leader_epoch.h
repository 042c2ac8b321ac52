/*
 * offset_for_leader_epoch: OffsetForLeaderEpoch. holdfast refuses versions 0-4, and sends versions
 * 2-4 as a consumer does, about one partition.
 */
#pragma once

#include "base/wire/topic_list.h"

enum {
    OFFSET_FOR_LEADER_EPOCH_OLDEST_SENT_VERSION = 2
};

struct offset_for_leader_epoch_request {
    struct slice topic;
    int32_t partition;
    int32_t current_leader_epoch;
    int32_t leader_epoch;
};

struct offset_for_leader_epoch_response {
    int16_t error_code;
    int32_t leader_epoch;
    int64_t end_offset;
};

void offset_for_leader_epoch_request_encode(const struct offset_for_leader_epoch_request *m,
                                            int16_t version, struct buffer *out);
MUST_USE bool offset_for_leader_epoch_response_decode(struct reader *r,
                                                      struct offset_for_leader_epoch_response *m);

/* A client's request, and its refusal, which has each partition's error, and no offset. */
MUST_USE bool offset_for_leader_epoch_topics_decode(struct reader *r, int16_t version,
                                                    struct arena *arena, struct topic_list *m);
void offset_for_leader_epoch_refusal_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out);
