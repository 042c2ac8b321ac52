/*
 * offset_for_leader_epoch: OffsetForLeaderEpoch. holdfast refuses versions 0-4, and sends versions
 * 2-4 as a consumer does.
 */
#pragma once

#include "base/wire/topic_list.h"

enum {
    OFFSET_FOR_LEADER_EPOCH_OLDEST_SENT_VERSION = 2
};

MUST_USE bool offset_for_leader_epoch_request_decode(struct reader *r, int16_t version,
                                                     struct arena *arena, struct topic_list *m);
void offset_for_leader_epoch_request_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out);
MUST_USE bool offset_for_leader_epoch_response_decode(struct reader *r, int16_t version,
                                                      struct arena *arena, struct topic_list *m);

/* A response that has each partition's error, and no offset. */
void offset_for_leader_epoch_refusal_encode(const struct topic_list *m, int16_t version,
                                            struct buffer *out);
