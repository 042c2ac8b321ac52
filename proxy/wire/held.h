/*
 * held: what the recovery gate needs of messages that it turns away, wholly or for some topics.
 */
#pragma once

#include "proxy/wire/partitions.h"

/* OffsetForLeaderEpoch, versions 0-4. The answer has each partition's error, and no offset. */
MUST_USE bool epoch_query_decode(struct reader *r, int16_t version, struct arena *arena,
                                 struct topic_list *m);
void epoch_refusal_encode(const struct topic_list *m, int16_t version, struct buffer *out);

/* Version 0 of a request by which a member leaves: LeaveGroup, or ConsumerGroupHeartbeat. */
void departure_encode(enum api_key key, struct slice group_id, struct slice member_id,
                      struct buffer *out);

/* Copies a Fetch whose list was read from `body`, with only the topics of `kept`. It is also taken
 * out of any session, since the broker's idea of that would not be the client's. */
void fetch_keep(int16_t version, struct slice body, const struct topic_list *read,
                const struct topic_list *kept, struct buffer *out);

/* Copies an answer to a Fetch, and adds the topics of `ours`, which is another. False if `theirs`
 * is malformed. */
MUST_USE bool fetch_merge(int16_t version, struct slice theirs, struct slice ours,
                          struct buffer *out);
