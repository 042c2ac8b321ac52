/* fetch: Fetch, versions 0-15, as far as a server without fetch sessions needs it. */
#pragma once

#include "base/wire/partitions.h"

enum {
    FETCH_RECORD_BATCH_VERSION = 4 /* earlier versions carry messages that have no headers */
};

struct fetch_request {
    int32_t max_wait_ms;
    int32_t max_bytes;
    int32_t session_epoch; /* above 0, the list holds only what changed in a session */
    struct topic_list list;
};

struct fetch_response {
    int16_t error_code;
    struct topic_list list;
};

MUST_USE bool fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                   struct fetch_request *m);
void fetch_response_encode(const struct fetch_response *m, int16_t version, struct buffer *out);
