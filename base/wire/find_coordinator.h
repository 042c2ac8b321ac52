/*
 * find_coordinator: FindCoordinator as holdfast sends it. addresses.h rewrites relayed responses.
 */
#pragma once

#include "base/wire/api.h"

enum {
    FIND_COORDINATOR_SENT_VERSION = 1 /* which every Kafka from 0.11 on takes */
};

struct find_coordinator_response {
    int16_t error_code;
    struct slice host;
    int32_t port;
};

void find_coordinator_request_encode(struct slice key, struct buffer *out);
MUST_USE bool find_coordinator_response_decode(struct reader *r,
                                               struct find_coordinator_response *m);
