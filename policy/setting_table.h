/* setting_table: for each guarded setting, its names, its default and which way is weaker. */
#pragma once

#include "policy/action.h"
#include "policy/config.h"

enum setting_type {
    TYPE_COUNT,
    TYPE_MS,
    TYPE_BYTES,
    TYPE_FLAG,
    TYPE_RATIO,
    TYPE_CLEANUP,
    TYPE_TIMESTAMP,
};

enum weaker_when {
    WEAKER_LOWER,
    WEAKER_HIGHER,
    WEAKER_ADDED, /* a set that gains a member */
};

/* The topics on which a setting has any effect. */
enum setting_scope {
    SCOPE_ALL,
    SCOPE_DELETED,
    SCOPE_COMPACTED,
    SCOPE_TIERED,
    SCOPE_CREATE_TIME,
    SCOPE_WRITE_CACHING,
};

enum negative_means {
    NEGATIVE_ITSELF,
    NEGATIVE_UNLIMITED,
    MINUS_ONE_UNLIMITED,
    NEGATIVE_DISABLES, /* on Redpanda. Kafka refuses it, so "no limit" is never written that way */
};

enum {
    SYNONYMS_MAX = 3,
    TIMESTAMP_CREATE_TIME = 0,
    TIMESTAMP_LOG_APPEND_TIME = 1,
    LOCAL_AS_RETENTION = -2,
    RATIO_ONE = 1000000000,
};

struct setting_row {
    const char *key;
    const char *broker_keys[SYNONYMS_MAX]; /* the first wins, and only it can change at run time */
    enum setting_type type;
    enum weaker_when weaker;
    int64_t built_in;
    enum setting_scope scope;
    enum negative_means negative;
    bool replication; /* weaken-replication, not shrink-retention */
    bool minor;       /* moves deletion about within the retention: audited, never refused */
    bool universal;   /* every broker has it, so one that does not report it leaves it unknown */
    const char *cluster_property; /* Redpanda's name for the default, or NULL */
};

const struct setting_row *setting_row(enum setting s);

enum action setting_action(enum setting s);
bool setting_is_weaker(enum setting s, int64_t before, int64_t after);

/* A value that is no stronger than either. */
int64_t setting_weakest(enum setting s, int64_t a, int64_t b);

/* The settings whose change from one effective configuration to the other does harm. Those in
 * `explicit` were changed on the topic itself, where retention counts even if it lies idle. A
 * change from or to an unknown value is taken to do all the harm that it could. */
uint64_t config_weakened(const struct config *before, const struct config *after,
                         uint64_t explicit);
