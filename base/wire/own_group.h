/*
 * own_group: what holdfast asks about a group's offsets, without joining it. Each message has one
 * version, which every Kafka from 0.11 on takes.
 */
#pragma once

#include "base/wire/api.h"
#include "base/wire/partitions.h"

enum {
    OWN_COORDINATOR_VERSION = 1, /* FindCoordinator */
    OWN_OFFSETS_VERSION = 3,     /* OffsetFetch */
    OWN_COMMIT_VERSION = 3,      /* OffsetCommit */
};

struct own_coordinator {
    int16_t error_code;
    struct slice host;
    int32_t port;
};

void own_coordinator_request_encode(struct slice key, struct buffer *out);
MUST_USE bool own_coordinator_response_decode(struct reader *r, struct own_coordinator *m);

void own_offsets_request_encode(struct slice group_id, const struct topic_list *m,
                                struct buffer *out);
MUST_USE bool own_offsets_response_decode(struct reader *r, struct arena *arena,
                                          struct topic_list *m, int16_t *error_code);

void own_commit_request_encode(struct slice group_id, const struct topic_list *m,
                               struct buffer *out);
MUST_USE bool own_commit_response_decode(struct reader *r, struct arena *arena,
                                         struct topic_list *m);
