/* fetch: Fetch. holdfast serves versions 0-15 without sessions, and sends versions 4-13. */
#pragma once

#include "base/wire/topic_list.h"

enum {
    FETCH_RECORD_BATCH_VERSION = 4, /* earlier versions carry messages that have no headers */
    FETCH_ZSTD_VERSION = 10,
    FETCH_OLDEST_SENT_VERSION = 4,
    FETCH_TOPIC_ID_VERSION = 13, /* from here on, topics go by id */
    FETCH_NEWEST_SENT_VERSION = 13,
    NO_SESSION_ID = 0,
    NO_SESSION_EPOCH = -1,
    NEW_SESSION_EPOCH = 0,
};

struct fetch_request {
    int32_t max_wait_ms;
    int32_t max_bytes;
    int32_t session_epoch; /* above 0, the list holds only what changed in a session */
    struct topic_list list;
    int32_t session_id;
    struct topic_list forgotten; /* only sent */
};

struct fetch_response {
    int16_t error_code;
    struct topic_list list;
    int32_t throttle_time_ms;
    int32_t session_id; /* only received */
};

/* Serving a client. */

MUST_USE bool fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                   struct fetch_request *m);
void fetch_response_encode(const struct fetch_response *m, int16_t version, struct buffer *out);

/* Sending as a read_committed consumer. */

void fetch_request_encode(const struct fetch_request *m, int16_t version, struct buffer *out);
MUST_USE bool fetch_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                    struct fetch_response *m);

/* Relaying some topics, and refusing the others. */

/* Copies a Fetch, OffsetForLeaderEpoch or ShareFetch request whose list was read from `body`, with
 * only the topics of `kept`. A Fetch is also taken out of any session, since the broker's view of
 * that session would not be the client's. */
void fetch_request_keep_topics(enum api_key key, int16_t version, struct slice body,
                               const struct topic_list *read, const struct topic_list *kept,
                               struct buffer *out);

/* Copies the broker's Fetch or OffsetForLeaderEpoch response, `theirs`, and adds the topics of the
 * response `ours`. False if `theirs` is malformed. */
MUST_USE bool fetch_responses_merge(enum api_key key, int16_t version, struct slice theirs,
                                    struct slice ours, struct buffer *out);
