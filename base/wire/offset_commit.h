/*
 * offset_commit: OffsetCommit and TxnOffsetCommit. holdfast serves versions 0-10 of the first and
 * 0-6 of the second, which share one struct, and sends both.
 */
#pragma once

#include "base/wire/topic_list.h"

enum {
    TXN_OFFSET_COMMIT_MEMBER_VERSION = 3, /* the first that can name a member */
    /* The first that also adds its group to the transaction (KIP-890), and the last with names. */
    TXN_OFFSET_COMMIT_JOINING_VERSION = 5,
    OFFSET_COMMIT_SENT_VERSION = 3, /* which every Kafka from 0.11 on takes */
};

/* Serving a client. */

struct offset_commit_request {
    struct slice group_id;
    int32_t generation_id_or_member_epoch;
    struct slice member_id;
    struct slice group_instance_id;
    struct topic_list list;
    struct slice transactional_id; /* these three are TxnOffsetCommit's */
    int64_t producer_id;
    int16_t producer_epoch;
};

MUST_USE bool offset_commit_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                           struct offset_commit_request *m);
void offset_commit_response_encode(const struct topic_list *m, int16_t version, struct buffer *out);

MUST_USE bool txn_offset_commit_request_decode(struct reader *r, int16_t version,
                                               struct arena *arena,
                                               struct offset_commit_request *m);
void txn_offset_commit_response_encode(const struct topic_list *m, int16_t version,
                                       struct buffer *out);

/* A broker's response to either request. */
MUST_USE bool offset_commit_outcome_decode(struct reader *r, enum api_key key, int16_t version,
                                           struct arena *arena, struct topic_list *m);

/* Reads either request only as far as its generation. Kafka takes a negative one for no member,
 * whatever the member id is. False if it is malformed. */
bool offset_commit_is_from_member(struct reader r, enum api_key key, int16_t version);

/* Sending as a client that is no member of the group. */

void offset_commit_request_encode(struct slice group_id, const struct topic_list *m,
                                  struct buffer *out);
void txn_offset_commit_request_encode(const struct offset_commit_request *m, int16_t version,
                                      struct buffer *out);
MUST_USE bool offset_commit_response_decode(struct reader *r, struct arena *arena,
                                            struct topic_list *m);
