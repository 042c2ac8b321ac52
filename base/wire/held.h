/*
 * held: what the recovery gate needs of messages that it turns away, wholly or for some topics.
 */
#pragma once

#include "base/wire/partitions.h"

/* OffsetForLeaderEpoch, versions 0-4. The answer has each partition's error, and no offset. */
MUST_USE bool epoch_query_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct topic_list *m);
void epoch_refusal_encode(const struct topic_list *m, int16_t version, struct buffer *out);

/* ShareFetch, versions 1-2, as far as its topics. */
struct share_query {
    struct slice group_id;
    int32_t share_session_epoch;
    struct topic_list list;
};

MUST_USE bool share_query_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct share_query *m);

/* StreamsGroupHeartbeat, versions 0-1, as far as its member. */
struct streams_beat {
    struct slice group_id;
    struct slice member_id;
    int32_t member_epoch;
};

MUST_USE bool streams_beat_decode(struct reader *r, struct streams_beat *m);
void streams_refusal_encode(int16_t error_code, struct slice message, int16_t version,
                            struct buffer *out);

/* A request by which a member leaves: LeaveGroup, or the heartbeat of a consumer, share or streams
 * group. */
int16_t departure_version(enum api_key key);
void departure_encode(enum api_key key, struct slice group_id, struct slice member_id,
                      struct buffer *out);
MUST_USE bool departure_answer_decode(struct reader *r, enum api_key key, int16_t *error_code);

/* InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn or EndTxn, in the versions on offer. */
struct transaction_step {
    struct slice transactional_id; /* null for a producer that is only idempotent, or a broker */
    struct topic_list list;        /* of AddPartitionsToTxn */
};

MUST_USE bool transaction_step_decode(struct reader *r, enum api_key key, int16_t version,
                                      struct arena *arena, struct transaction_step *m);
void transaction_refusal_encode(struct transaction_step *m, enum api_key key, int16_t version,
                                int16_t error_code, struct buffer *out);

/* Whether a partition's records in a Produce request are an idempotent producer's. */
bool records_have_sequence(struct slice records);

/* Copies a Fetch, OffsetForLeaderEpoch or ShareFetch whose list was read from `body`, with only the
 * topics of `kept`. A Fetch is also taken out of any session, since the broker's idea of that would
 * not be the client's. */
void held_keep(enum api_key key, int16_t version, struct slice body, const struct topic_list *read,
               const struct topic_list *kept, struct buffer *out);

/* Copies an answer to one of the first two, and adds the topics of `ours`, which is another. False
 * if `theirs` is malformed. */
MUST_USE bool held_merge(enum api_key key, int16_t version, struct slice theirs, struct slice ours,
                         struct buffer *out);
