/* The `policy:` section of the configuration. Zeroed, it is the default policy. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum policy_mode {
    MODE_UNSET, /* a rule follows `policy.mode`, and that enforces */
    MODE_ENFORCE,
    MODE_OBSERVE,
};

enum acks_rule {
    ACKS_RULE_FORCE,
    ACKS_RULE_REJECT,
    ACKS_RULE_KEEP,
};

/* Patterns in which `*` stands for any text and `?` for one byte. */
struct glob_list {
    const char **globs;
    size_t count;
};

struct policy_rule {
    /* An empty list does not narrow the rule. */
    struct glob_list topics;
    struct glob_list groups;
    struct glob_list principals;

    enum policy_mode mode;
    enum acks_rule acks;

    /* Disjoint sets of actions (policy/action.h). One that is in none keeps its default. */
    uint32_t allow;
    uint32_t audit;
    uint32_t refuse;

    /* Floors; 0 when unset. */
    uint64_t min_replicas;
    uint64_t min_in_sync;
    uint64_t min_retention_ms;
    bool refuse_writes_below_floor;

    /* Which queues a principal may begin. */
    uint64_t max_queues; /* 0 for any number */
    bool only_declared_queues;

    bool has_recovery_time; /* in place of the section's */
    uint64_t recovery_time_ms;
};

struct policy_settings {
    enum policy_mode mode;
    uint64_t approvers;                /* different names that a permit needs */
    uint64_t recovery_time_ms;         /* 0 when unset */
    struct glob_list transient_topics; /* `globs` is NULL for those of Kafka Streams */
    struct policy_rule *rules;         /* the first match wins */
    size_t rule_count;
};
