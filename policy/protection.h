/* protection: how well a topic's records are really kept, in words for an operator. */
#pragma once

#include "base/arena.h"
#include "base/policy_settings.h"
#include "policy/facts.h"

/* In rising order of concern. */
enum protection_level {
    PROTECTION_SOUND,
    PROTECTION_WEAK,        /* one fault can lose acknowledged records */
    PROTECTION_BELOW_FLOOR, /* it breaks a floor of its rule, or `recovery_time` */
    PROTECTION_AT_RISK,     /* a partition has no leader, or the topic keeps next to nothing */
};

struct protection {
    enum protection_level level;
    unsigned rank;         /* sort by this, highest first; it orders the levels too */
    const char *summary;   /* "3 replicas, 2 must confirm, kept 7 d" */
    const char **concerns; /* worst first: "one replica: lost with its broker" */
    size_t concern_count;
};

/* "sound", "weak", "below-floor" or "at-risk". */
const char *protection_level_name(enum protection_level level);

struct protection protection_assess(const struct policy_settings *policy,
                                    const struct topic_facts *topic, struct arena *arena);
