/* The `queues:` and `lanes:` sections of the configuration. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct queue_rule {
    const char *group;
    const char *topic; /* NULL for every topic of the group */
    uint64_t lease_ms;
    uint64_t max_deliveries;
    uint64_t backoff_first_ms;
    uint64_t backoff_max_ms;
};

struct queue_settings {
    struct queue_rule defaults;
    struct queue_rule *rules; /* with the defaults filled in; the first match wins */
    size_t rule_count;
    const char *lane_suffix; /* NULL when the lanes door is off */
};
