/* list_offsets: ListOffsets. holdfast serves versions 0-11 and sends versions 1-11. */
#pragma once

#include "base/wire/topic_list.h"

enum {
    LIST_OFFSETS_OLDEST_SENT_VERSION = 1,

    /* Timestamps that stand for the end and the start of a log. */
    LIST_OFFSETS_LATEST_TIMESTAMP = -1,
    LIST_OFFSETS_EARLIEST_TIMESTAMP = -2,
};

/* Serving a client. A response has no timestamps. */

MUST_USE bool list_offsets_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct topic_list *m);
void list_offsets_response_encode(const struct topic_list *m, int16_t version, struct buffer *out);

/* Sending as a client. */

/* Each partition's `offset` is the timestamp to ask for. Uncommitted records count. */
void list_offsets_request_encode(const struct topic_list *m, int16_t version, struct buffer *out);
/* The same as a read_committed consumer asks it: a log ends at its last stable offset. */
void list_offsets_stable_request_encode(const struct topic_list *m, int16_t version,
                                        struct buffer *out);
MUST_USE bool list_offsets_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                           struct topic_list *m);
