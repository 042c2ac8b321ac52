/* The rows of the `queues:`, `queue_defaults:` and `lanes:` sections. */
#include "proxy/cli/option.h"

#define RULE(member) OPTION_FIELD(struct queue_rule, member)

enum {
    SECOND_MS = 1000,
    LEASE_MAX_MS = 12 * 60 * 60 * SECOND_MS,
};

static const struct option behaviour_rows[] = {
    {"lease", OPTION_DURATION, RULE(lease_ms), .fallback = "30s", .min = SECOND_MS,
     .max = LEASE_MAX_MS, .help = "How long a worker may hold a record without a word."},
    {"max_deliveries", OPTION_NUMBER, RULE(max_deliveries), .fallback = "5", .min = 1,
     .help = "Deliveries before a record is dead-lettered."},
    {"backoff.first", OPTION_DURATION, RULE(backoff_first_ms), .fallback = "1s",
     .help = "The wait before a record's first retry."},
    {"backoff.max", OPTION_DURATION, RULE(backoff_max_ms), .fallback = "5m",
     .help = "The longest wait between retries."},
};

static void check_behaviour(void *target, struct option_scope *scope)
{
    const struct queue_rule *filled = target;
    if (filled->backoff_max_ms < filled->backoff_first_ms) {
        option_mistake(scope, "backoff.first", "must not be longer than backoff.max");
    }
}

static const struct option_table behaviour = {behaviour_rows, COUNT_OF(behaviour_rows),
                                              check_behaviour};

static const struct option rule_rows[] = {
    {"group", OPTION_TEXT, RULE(group), .required = true, .help = "The workers' group."},
    {"topic", OPTION_TEXT, RULE(topic), .help = "One topic. Without it, all of the group's."},
    {"", OPTION_GROUP, .table = &behaviour},
};

static const struct option_table rule = {.rows = rule_rows, .count = COUNT_OF(rule_rows)};

static const struct option rows[] = {
    {"queue_defaults", OPTION_GROUP, OPTION_FIELD(struct queue_settings, defaults),
     .table = &behaviour},
    {"queues", OPTION_LIST, OPTION_ARRAY(struct queue_settings, rules, rule_count),
     OPTION_INHERIT(struct queue_settings, defaults), .table = &rule,
     .help = "Settings for particular queues. The first match wins."},
    {"lanes.suffix", OPTION_TEXT, OPTION_FIELD(struct queue_settings, lane_suffix),
     .fallback = ".queue", .none = "off",
     .help = "A consumer that subscribes to a topic's name with this ending becomes a worker."},
};

const struct option_table queue_options = {.rows = rows, .count = COUNT_OF(rows)};
