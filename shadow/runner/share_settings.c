#include "shadow/runner/share_settings.h"

#include <strings.h>

#include "base/mem.h"

#define NUMBER(member) .is_number = true, .offset = offsetof(struct share_settings, member)

static const char no_assignor[] = "every member has every partition, so nothing is assigned";

static const struct share_setting_row {
    const char *name;
    bool is_number;
    size_t offset;
    const char *refusal; /* NULL if it is honoured */
    const char *except;  /* the value that says what holdfast does anyway */
} rows[] = {
    {.name = "share.auto.offset.reset"}, /* start_position.c reads it */
    {"share.record.lock.duration.ms", NUMBER(lease_ms)},
    {"share.delivery.count.limit", NUMBER(max_deliveries)},
    {"share.session.timeout.ms", NUMBER(session_timeout_ms)},
    {"share.heartbeat.interval.ms", NUMBER(heartbeat_interval_ms)},
    {"share.isolation.level", .refusal = "a queue delivers only committed records",
     .except = "read_committed"},
    {"share.renew.acknowledge.enable", .refusal = "a worker may always renew", .except = "true"},
    {"share.partition.max.record.locks",
     .refusal = "a partition has no such limit, and the queue's `prefetch` limits each worker"},
    {"share.assignment.interval.ms", .refusal = no_assignor, .except = "0"},
    {"share.assignor.offload.enable", .refusal = no_assignor},
    {"errors.deadletterqueue.topic.name",
     .refusal = "dead letters go to TOPIC.dlq, or to the queue's `dead_letter_topic`"},
    {"errors.deadletterqueue.copy.record.enable",
     .refusal = "a dead letter always has the whole record", .except = "true"},
};

static const struct share_setting_row *find_row(struct slice name)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (slice_is(name, rows[i].name)) {
            return &rows[i];
        }
    }
    return NULL;
}

struct share_settings share_settings_of(const struct property *values)
{
    struct share_settings settings = {0};
    for (const struct property *p = values; p != NULL && p->name != NULL; p++) {
        const struct share_setting_row *row = find_row(slice_of(p->name));
        int64_t number = 0;
        if (row != NULL && row->is_number && slice_to_int64(slice_of(p->value), &number) &&
            number > 0 && number <= INT32_MAX) {
            memcpy((char *)&settings + row->offset, &number, sizeof number);
        }
    }
    return settings;
}

static bool is_excepted(const struct share_setting_row *row, struct slice value)
{
    return row->except != NULL && value.size == strlen(row->except) &&
           strncasecmp((const char *)value.data, row->except, value.size) == 0;
}

bool share_setting_check(struct slice name, struct slice value, struct failure *failure)
{
    const struct share_setting_row *row = find_row(name);
    if (row == NULL ? !slice_starts_with(name, slice_of("share."))
                    : row->refusal == NULL || is_excepted(row, value)) {
        return true;
    }
    return failure_set(failure, "holdfast runs this share group, and cannot honour %.*s=%.*s: %s",
                       SLICE_ARGS(name), SLICE_ARGS(value),
                       row != NULL ? row->refusal : "it knows no such setting");
}
