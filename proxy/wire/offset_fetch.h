/* offset_fetch: OffsetFetch, versions 0-10, for one group at a time, as consumers ask. */
#pragma once

#include "proxy/wire/partitions.h"

/* Both the question and its answer. */
struct offset_fetch {
    struct slice group_id;
    struct topic_list list; /* empty when the request is for every topic, or not for one group */
    int16_t error_code;     /* versions 0 and 1 have only the partitions' */
};

MUST_USE bool offset_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct offset_fetch *m);
void offset_fetch_response_encode(const struct offset_fetch *m, int16_t version,
                                  struct buffer *out);
