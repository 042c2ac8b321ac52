/*
 * control_headers: what a record's headers and its queue's rule say about when and whether it is
 * served.
 *
 * Of several headers with one name the last counts, as in Kafka's own clients. A name may be in any
 * case, and have `_` for `-`. A record with a malformed time or priority is dead-lettered, so that
 * a producer's mistake neither loses it nor has it run early.
 *
 * A dead letter keeps its record's headers, but they were meant for the queue that it came from.
 * They steer no queue that reads the dead-letter topic.
 */
#pragma once

#include "base/queue_settings.h"
#include "base/wire/records/record.h"
#include "shadow/queue/header_value.h"

enum {
    PRIORITY_LEVELS = 10
};

/* Why a record is dead-lettered. Stored, so only append. */
enum queue_cause {
    QUEUE_CAUSE_NONE,
    QUEUE_CAUSE_REJECTED,
    QUEUE_CAUSE_RELEASED,
    QUEUE_CAUSE_WORKER_LEFT,
    QUEUE_CAUSE_WORKER_DIED,
    QUEUE_CAUSE_LEASE_EXPIRED,
    QUEUE_CAUSE_EXPIRED,
    QUEUE_CAUSE_MALFORMED_DELIVER_AT,
    QUEUE_CAUSE_MALFORMED_EXPIRES_AT,
    QUEUE_CAUSE_MALFORMED_PRIORITY,
    QUEUE_CAUSE_RETENTION, /* it is due only after the log may have deleted it */
    QUEUE_CAUSE_ABORTED,
    QUEUE_CAUSE_COUNT,
};

struct control_headers {
    int64_t deliver_at_ms;  /* 0 for at once */
    int64_t expires_at_ms;  /* INT64_MAX for never */
    uint8_t priority;       /* the highest goes first */
    struct slice id;        /* empty for none, and for a copy of a delivery or a dead letter */
    unsigned malformed;     /* headers */
    enum queue_cause cause; /* unless none, the record is to be dead-lettered undelivered */
};

struct control_headers control_headers_read(const struct record *record,
                                            const struct queue_rule *rule, int64_t unix_ms);

/* Whether any of its headers' names starts as those of holdfast's own do. */
static inline bool control_headers_may_have_any(const struct record *record)
{
    for (size_t i = 0; i < record->header_count; i++) {
        struct slice name = record->headers[i].name;
        if (name.size > sizeof "holdfast" && (name.data[0] == 'h' || name.data[0] == 'H')) {
            return true;
        }
    }
    return false;
}

/* `unix_ms` is the time now, and is not negative. It is inline because it runs several times for
 * each record, and most have none. */
static inline struct control_headers
control_headers_of(const struct record *record, const struct queue_rule *rule, int64_t unix_ms)
{
    if (rule->delay_ms == 0 && rule->expire_after_ms == 0 &&
        !control_headers_may_have_any(record)) {
        return (struct control_headers){.expires_at_ms = INT64_MAX};
    }
    return control_headers_read(record, rule, unix_ms);
}

/* Whether the rule's filter lets the record into the queue. */
bool control_headers_matches(const struct record *record, const struct queue_rule *rule);

bool control_headers_has_id(const struct record *record);
