/*
 * produce: Produce, versions 0-13: the head of a request, and the response. admin.h decodes a
 * request that is buffered whole.
 */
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

struct produce_first_topic {
    size_t topic_count;
    struct slice topic; /* the first; null from version 13 */
    struct uuid topic_id;
};

/* Goes on from the head. False also when there is no topic. */
MUST_USE bool produce_first_topic_decode(struct reader *r, int16_t version,
                                         struct produce_first_topic *first);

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

/* Shows each partition's outcome to `visit`, which may be NULL, and leaves `r` at the response's
 * tagged fields. */
MUST_USE bool produce_response_scan(struct reader *r, int16_t version, produce_outcome_fn *visit,
                                    void *context);

/* Returns true once it has changed the outcome's error code and message. */
typedef bool produce_amend_fn(void *context, struct produce_outcome *outcome);

/* Copies a response from `r` to `out`, and offers `amend` each partition that failed. Returns
 * whether the response was well formed and something was changed. */
MUST_USE bool produce_response_amend(struct reader *r, int16_t version, produce_amend_fn *amend,
                                     void *context, struct buffer *out);

/* Whether a partition's records in a Produce request are an idempotent producer's. */
bool records_have_sequence(struct slice records);
