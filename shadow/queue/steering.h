/*
 * steering: what a record's headers and its queue's rule say about when and whether it is served.
 *
 * Of several headers with one name the last counts, as in Kafka's own clients. A malformed value
 * is ignored, so that a producer's mistake cannot lose a record.
 */
#pragma once

#include "base/queue_settings.h"
#include "shadow/queue/record.h"

enum {
    PRIORITY_LEVELS = 10
};

#define STEERING_TIME_MAX INT64_C(253402300799999) /* the end of the year 9999 */

struct steering {
    int64_t deliver_at_ms; /* 0 for at once */
    int64_t expires_at_ms; /* INT64_MAX for never */
    uint8_t priority;      /* the highest goes first */
    struct slice id;       /* empty for none */
    unsigned malformed;
};

struct steering steering_of(const struct record *record, const struct queue_rule *rule);

/* Whether the rule's filter lets the record into the queue. */
bool steering_matches(const struct record *record, const struct queue_rule *rule);

/* Reads Unix milliseconds or RFC 3339, and rounds a finer time up. */
MUST_USE bool steering_parse_time(struct slice text, int64_t *unix_ms);
