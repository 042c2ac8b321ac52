/* The `queues:`, `lanes:` and `share:` sections of the configuration. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A location in the payload cache has 32 bits. */
#define PAYLOAD_CACHE_BYTES_MAX (UINT64_C(60) * 1024 * 1024 * 1024)

enum queue_order {
    QUEUE_ORDER_NONE,
    QUEUE_ORDER_KEY,
};

enum queue_ack_mode {
    QUEUE_ACK_IMPLICIT, /* a plain commit accepts */
    QUEUE_ACK_EXPLICIT, /* only a verb does */
};

enum queue_start_kind {
    QUEUE_START_UNSET,
    QUEUE_START_EARLIEST,
    QUEUE_START_LATEST,
    QUEUE_START_TIME,
    QUEUE_START_AGO, /* so long before the queue is made */
};

/* Where a queue begins that has no position yet. */
struct queue_start {
    enum queue_start_kind kind;
    int64_t unix_ms; /* for QUEUE_START_TIME */
    uint64_t ago_ms; /* for QUEUE_START_AGO */
};

enum share_mode {
    SHARE_AUTO,
    SHARE_SERVE,
    SHARE_RELAY,
};

/* So many records in so long. Zeroed, it is no limit. */
struct queue_rate {
    uint64_t records;
    uint64_t period_ms;
};

/* Where a rule's values come from: a bit for each of the settings that `queue set` takes. */
struct queue_rule_sources {
    uint32_t defaults; /* queue_defaults */
    uint32_t rule;     /* its item of `queues` */
    bool has_stored_lease;
    bool has_stored_max_deliveries;
};

struct queue_rule {
    const char *group;
    const char *topic; /* NULL for every topic of the group */
    struct queue_start start;
    enum queue_ack_mode ack_mode;
    uint64_t lease_ms;
    uint64_t max_deliveries;
    uint64_t max_outage_ms; /* 0 when every failure counts */
    uint64_t backoff_first_ms;
    uint64_t backoff_max_ms;
    uint64_t prefetch;      /* records on one lane; 0 to adapt to the worker */
    uint64_t max_in_flight; /* records with all workers; 0 for any number */
    struct queue_rate rate_limit;
    uint64_t read_ahead_bytes;
    uint64_t delay_ms;
    uint64_t expire_after_ms; /* 0 for never */
    bool dead_letter_expired;
    const char *dead_letter_topic; /* NULL for TOPIC.dlq */
    uint64_t priority;             /* among the group's topics */
    enum queue_order order;
    uint64_t deduplicate_ms; /* 0 for off */

    /* Patterns that a record must all match. */
    const char *match_key;
    struct property *match_headers;
    size_t match_header_count;

    struct queue_rule_sources sources;
};

enum {
    QUEUE_COUNT_MAX = 10000 /* the most that queue_limits.count may be */
};

struct queue_settings {
    struct queue_rule defaults;
    struct queue_rule *rules; /* with the defaults filled in; the first match wins */
    size_t rule_count;
    uint64_t count_max;
    uint64_t abandon_after_ms; /* 0 for never */
    uint64_t memory_bytes;     /* of all queues together */
    uint64_t disk_cache_bytes; /* 0 for none */
    const char *lane_suffix;   /* NULL when lanes are off */
    uint64_t lane_count;
    enum share_mode share;
};

/* The first rule that names this group and topic, or else the defaults. */
const struct queue_rule *queue_rule_find(const struct queue_settings *settings, const char *group,
                                         const char *topic);
