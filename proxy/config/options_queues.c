/* The rows of the `queues:`, `queue_defaults:` and `lanes:` sections. */
#include <string.h>

#include "base/units.h"
#include "proxy/config/option.h"
#include "proxy/config/queue_setting.h"
#include "shadow/queue/header_value.h"

#define RULE(member) OPTION_FIELD(struct queue_rule, member)

enum {
    SECOND_MS = 1000,
    LEASE_MAX_MS = 12 * 60 * 60 * SECOND_MS,
};

#define BACKOFF_MAX_MS (UINT64_C(365) * 24 * 60 * 60 * SECOND_MS)

static bool parse_start(const char *text, void *field, struct arena *arena, struct failure *failure)
{
    (void)arena;
    struct queue_start start = {0};
    if (strcmp(text, "earliest") == 0) {
        start.kind = QUEUE_START_EARLIEST;
    } else if (strcmp(text, "latest") == 0) {
        start.kind = QUEUE_START_LATEST;
    } else if (header_value_time(slice_of(text), &start.unix_ms)) {
        start.kind = QUEUE_START_TIME;
    } else if (units_parse_duration(text, &start.ago_ms, failure)) {
        start.kind = QUEUE_START_AGO;
    } else {
        return failure_set(failure, "must be earliest, latest, a time such as "
                                    "2026-01-31T08:00:00Z, or a duration such as 2h");
    }
    *(struct queue_start *)field = start;
    return true;
}

static bool parse_rate(const char *text, void *field, struct arena *arena, struct failure *failure)
{
    (void)arena;
    struct queue_rate *rate = field;
    return units_parse_rate(text, &rate->records, &rate->period_ms, failure);
}

static const struct option behaviour_rows[] = {
    {"start", OPTION_CUSTOM, RULE(start), .parse = parse_start, .form = "earliest | latest | TIME",
     .help = "Where a new queue begins. TIME is an RFC 3339 time, Unix milliseconds, or a duration "
             "before the queue is made. A queue that exists keeps its position."},
    {"ack_mode", OPTION_CHOICE, RULE(ack_mode), .fallback = "implicit",
     .choices = OPTION_WORDS("implicit", "explicit"),
     .help = "With `explicit`, only a verb accepts a record, and a plain commit is refused."},
    {"lease", OPTION_DURATION, RULE(lease_ms), .fallback = "30m", .min = SECOND_MS,
     .max = LEASE_MAX_MS, .help = "How long a live worker may take over one record."},
    {"max_deliveries", OPTION_NUMBER, RULE(max_deliveries), .fallback = "5", .min = 1,
     .help = "Deliveries before a record is dead-lettered."},
    {"max_outage", OPTION_DURATION, RULE(max_outage_ms), .fallback = "15m", .none = "off",
     .min = SECOND_MS,
     .help = "While every record fails, the queue only probes, and for this long dead-letters "
             "nothing."},
    {"backoff.first", OPTION_DURATION, RULE(backoff_first_ms), .fallback = "1s",
     .help = "The wait before a record's first retry."},
    {"backoff.max", OPTION_DURATION, RULE(backoff_max_ms), .fallback = "5m", .max = BACKOFF_MAX_MS,
     .help = "The longest wait between retries."},
    {"prefetch", OPTION_NUMBER, RULE(prefetch), .fallback = "auto", .none = "auto", .min = 1,
     .max = 50000, .help = "Records that a worker may hold. `auto` follows its pace."},
    {"max_in_flight", OPTION_NUMBER, RULE(max_in_flight), .fallback = "off", .none = "off",
     .min = 1, .help = "Records that all of a queue's workers may hold together."},
    {"rate_limit", OPTION_CUSTOM, RULE(rate_limit), .parse = parse_rate, .fallback = "off",
     .none = "off", .form = "N/s | N/m | N/h",
     .help = "Deliveries to all of a queue's workers together, retries included."},
    {"read_ahead", OPTION_SIZE, RULE(read_ahead_bytes), .fallback = "8MiB", .min = 64 * 1024,
     .help = "Records kept ready in memory for workers."},
    {"delay", OPTION_DURATION, RULE(delay_ms), .fallback = "0",
     .help = "How long after its timestamp a record is first delivered, unless it has "
             "`holdfast-deliver-at`."},
    {"expire_after", OPTION_DURATION, RULE(expire_after_ms), .fallback = "never", .none = "never",
     .min = 1, .help = "How long after its timestamp a record is no longer delivered."},
    {"dead_letter_expired", OPTION_BOOL, RULE(dead_letter_expired), .fallback = "false",
     .help = "Whether expired records are dead-lettered as well as counted."},
    {"dead_letter_topic", OPTION_TEXT, RULE(dead_letter_topic), .form = "TOPIC",
     .help = "Where dead letters go, in place of `TOPIC.dlq`. Several queues may share it."},
    {"order", OPTION_CHOICE, RULE(order), .fallback = "none",
     .choices = OPTION_WORDS("none", "key"),
     .help = "With `key`, the records of a key are delivered one at a time, in log order."},
    {"deduplicate", OPTION_DURATION, RULE(deduplicate_ms), .fallback = "10m", .none = "off",
     .min = 1,
     .help =
         "A record is dropped when one with the same `holdfast-id` has a timestamp this close."},
};

static void check_behaviour(void *target, struct option_scope *scope)
{
    struct queue_rule *filled = target;
    const char *name = NULL;
    struct failure failure;
    if (!queue_rule_check(filled, &name, &failure)) {
        option_error(scope, name, "%s", failure.cause);
    }
    uint32_t *given = filled->group != NULL ? &filled->sources.rule : &filled->sources.defaults;
    for (size_t i = 0; i < COUNT_OF(behaviour_rows); i++) {
        *given |= (uint32_t)option_given(scope, behaviour_rows[i].name) << i;
    }
}

const struct option_table queue_behaviour_options = {behaviour_rows, COUNT_OF(behaviour_rows),
                                                     check_behaviour};

static const struct option rule_rows[] = {
    {"group", OPTION_TEXT, RULE(group), .required = true, .help = "The workers' group."},
    {"topic", OPTION_TEXT, RULE(topic), .help = "One topic. Without it, all of the group's."},
    {"priority", OPTION_NUMBER, RULE(priority), .max = 9,
     .help = "Of a group's topics, those with the highest priority are served first."},
    {"match.key", OPTION_TEXT, RULE(match_key), .form = "PATTERN",
     .help = "Takes only records whose key fits. `*` stands for anything."},
    {"match.headers", OPTION_MAP,
     OPTION_ARRAY(struct queue_rule, match_headers, match_header_count),
     .help = "Takes only records that have all these headers, with values that fit."},
    {"", OPTION_GROUP, .table = &queue_behaviour_options},
};

static void check_rule(void *target, struct option_scope *scope)
{
    const struct queue_rule *filled = target;
    if (filled->topic != NULL && option_given(scope, "dead_letter_topic") &&
        strcmp(filled->topic, filled->dead_letter_topic) == 0) {
        option_error(scope, "dead_letter_topic", "must not be the queue's own topic");
    }
}

static const struct option_table rule = {rule_rows, COUNT_OF(rule_rows), check_rule};

static const struct option rows[] = {
    {"queue_defaults", OPTION_GROUP, OPTION_FIELD(struct queue_settings, defaults),
     .table = &queue_behaviour_options},
    {"queues", OPTION_LIST, OPTION_ARRAY(struct queue_settings, rules, rule_count),
     OPTION_INHERIT(struct queue_settings, defaults), .table = &rule,
     .help = "Settings for particular queues. The first match wins."},
    {"queue_limits.count", OPTION_NUMBER, OPTION_FIELD(struct queue_settings, count_max),
     .fallback = "10000", .min = 1, .max = QUEUE_COUNT_MAX,
     .help = "Queues that may be in use. A further one takes the place of one that has no workers, "
             "or is refused."},
    {"queue_limits.abandon_after", OPTION_DURATION,
     OPTION_FIELD(struct queue_settings, abandon_after_ms), .fallback = "10m",
     .help = "A queue that has had no worker for this long is unloaded, and keeps its state. "
             "0 keeps every queue loaded."},
    {"queue_limits.memory", OPTION_SIZE, OPTION_FIELD(struct queue_settings, memory_bytes),
     .fallback = "1GiB", .min = 1024 * 1024,
     .help = "Memory for the fetched and unfinished records of all queues. At the limit, "
             "reading waits."},
    {"queue_limits.disk_cache", OPTION_SIZE, OPTION_FIELD(struct queue_settings, disk_cache_bytes),
     .fallback = "4GiB", .none = "off", .min = 1024 * 1024, .max = PAYLOAD_CACHE_BYTES_MAX,
     .help = "Disk space in the state folder for the payloads of records that wait, which are "
             "otherwise read from the log again. It takes at most half of what is free."},
    {"lanes.suffix", OPTION_TEXT, OPTION_FIELD(struct queue_settings, lane_suffix),
     .fallback = ".queue", .none = "off", .needs_restart = true,
     .help = "A consumer that subscribes to a topic's name with this ending becomes a worker."},
    {"lanes.count", OPTION_NUMBER, OPTION_FIELD(struct queue_settings, lane_count),
     .fallback = "2048", .min = 1, .max = 16384, .needs_restart = true,
     .help = "Lanes of each queue topic. Each worker, of whichever group, takes one."},
    {"share", OPTION_CHOICE, OPTION_FIELD(struct queue_settings, share), .fallback = "auto",
     .choices = OPTION_WORDS("auto", "serve", "relay"),
     .help = "Who runs share groups. With `auto`, holdfast does if the cluster has none, or if the "
             "group is listed under `queues` or already has a queue here."},
};

const struct option_table queue_options = {.rows = rows, .count = COUNT_OF(rows)};
