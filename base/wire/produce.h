/*
 * produce: Produce, versions 0-13. admin.h decodes a request that a filter takes apart.
 */
#pragma once

#include "base/wire/metadata.h"

enum {
    ACKS_ALL = -1,
    ACKS_NONE = 0,
    ACKS_LEADER = 1
};

enum {
    PRODUCE_TOPIC_ID_VERSION = 13,
    PRODUCE_PARTITIONS_MAX = 10000,
    BATCH_PRODUCER_ID_OFFSET = 43, /* in a record batch; the epoch and the first sequence follow */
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

/* Starts a request as produce_force_acks would leave it. */
void produce_forced_head_encode(struct writer *w, int16_t version, int32_t timeout_ms);

struct produce_partition {
    struct topic_ref topic;
    int32_t index;
    uint32_t record_count; /* see records_count */
    struct slice records;
};

/* Orders by topic and index. It suits qsort, for any struct that starts with a produce_partition.
 */
int produce_partition_compare(const void *a, const void *b);

/* Zeroed, it is empty; free `items`. */
struct produce_partitions {
    struct produce_partition *items;
    size_t count;
    size_t capacity;
};

/*
 * Goes on from the head, and fills `partitions` in that order. It succeeds only for a request that
 * means the same when its partitions are sent apart, with others, or twice. So it fails for tagged
 * fields, a partition that is named twice, and a batch with a producer id; and also for no
 * partition, or more than PRODUCE_PARTITIONS_MAX.
 */
MUST_USE bool produce_partitions_decode(struct reader *r, int16_t version,
                                        struct produce_partitions *partitions);

typedef void produce_item_fn(void *context, struct writer *w, void *item);

/* Writes the topics of a request or a response, and has `write_item` write each partition. The
 * items start with a produce_partition, and are in its order. */
void produce_topics_encode(struct writer *w, int16_t version, void *items, size_t count,
                           size_t item_size, produce_item_fn *write_item, void *context);

/* One partition of a request. */
void produce_partition_encode(struct writer *w, int32_t index, struct slice records);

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

/* The partition's entry as it is on the wire, from within `visit`. */
struct slice produce_outcome_row(const struct reader *r, const struct produce_outcome *outcome);

/* Copies such an entry for records that came after so many others of the batch. */
void produce_row_copy(struct slice row, int64_t records_before, struct buffer *out);

/* After a scan: all that follows the topics. */
struct slice produce_response_end(const struct reader *r, int16_t version, int32_t *throttle_ms);

/* A partition's error: whether its topic is unknown; whether a producer must look for the leader
 * again, as it must then too; and whether it should try the same broker again. */
bool produce_error_is_unknown_topic(int16_t code);
bool produce_error_is_stale_metadata(int16_t code);
bool produce_error_is_lagging_replicas(int16_t code);

/* Returns true once it has changed the outcome's error code and message. */
typedef bool produce_amend_fn(void *context, struct produce_outcome *outcome);

/* Copies a response from `r` to `out`, and offers `amend` each partition that failed. Returns
 * whether the response was well formed and something was changed. */
MUST_USE bool produce_response_amend(struct reader *r, int16_t version, produce_amend_fn *amend,
                                     void *context, struct buffer *out);

/* Whether a partition's records in a Produce request are an idempotent producer's. */
bool records_have_sequence(struct slice records);

/* How many those are, by their own account, and at least 1. In the formats from before Kafka 0.11,
 * a compressed message counts as one. */
uint32_t records_count(struct slice records);
