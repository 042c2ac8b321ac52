/* produce: the head of a Produce request, and its answer. Versions 0-13. */
#pragma once

#include "base/wire/api.h"

enum {
    ACKS_ALL = -1,
    ACKS_NONE = 0,
    ACKS_LEADER = 1
};

enum {
    BATCH_PRODUCER_ID_OFFSET = 43 /* in a record batch; the epoch and the first sequence follow */
};

struct produce_head {
    struct slice transactional_id;
    int16_t acks;
    int32_t timeout_ms;
    size_t acks_offset; /* in the body */
};

/* Needs only the start of the body, and leaves `r` at the topics. */
MUST_USE bool produce_head_decode(struct reader *r, int16_t version, struct produce_head *head);

struct produce_lead {
    size_t topic_count;
    struct slice topic; /* the first; null from version 13 */
    struct uuid topic_id;
};

/* Goes on from the head. False also when there is no topic. */
MUST_USE bool produce_lead_decode(struct reader *r, int16_t version, struct produce_lead *lead);

/* Sets acks to all, in place; no checksum covers it. The broker ignores the timeout unless acks
 * is all, so a client may have sent any: one below five seconds is raised to that. */
void produce_force_acks(uint8_t *body, const struct produce_head *head);

struct produce_outcome {
    struct slice topic; /* null from version 13 */
    struct uuid topic_id;
    int32_t partition;
    int16_t error_code;
    struct slice error_message;
    size_t wire_bytes; /* of this partition's entry, which the reader has just passed */
};

typedef void produce_outcome_fn(void *context, const struct produce_outcome *outcome);

/* Shows each partition's outcome to `visit`, which may be NULL, and leaves `r` at the answer's
 * tagged fields. */
MUST_USE bool produce_response_scan(struct reader *r, int16_t version, produce_outcome_fn *visit,
                                    void *context);
